"""The peer: our models and our step, written the usual way with DGL's own parts."""

import sys
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from quietgnn.config.schema import Config
from quietgnn.dgl_adapter import import_dgl
from quietgnn.graph.graph import Graph, Hop
from quietgnn.kernels.memory import as_tensor
from quietgnn.sampling.dgl import to_dgl
from quietgnn.sampling.schedule import Schedule

dgl = import_dgl()


class RGCNLayer(nn.Module):
    def __init__(self, hop: Hop, inputs: int, outputs: int) -> None:
        super().__init__()
        convolutions = {
            r.name: dgl.nn.GraphConv(
                inputs, outputs, "right", bias=False, allow_zero_in_degree=True
            )
            for r in hop.relations
        }
        self.hop = hop
        self.relations = dgl.nn.HeteroGraphConv(convolutions, aggregate="sum")
        self.own = nn.Linear(inputs, outputs)

    def forward(self, block: Any, rows: dict[str, Tensor]) -> dict[str, Tensor]:
        own = {name: rows[name][: block.num_dst_nodes(name)] for name in self.hop.targets}
        received = self.relations(block, (rows, own))
        return {name: self.own(values) + received.get(name, 0) for name, values in own.items()}


class RGATLayer(nn.Module):
    def __init__(self, hop: Hop, width: int, heads: int) -> None:
        super().__init__()
        convolutions = {
            r.name: dgl.nn.GATConv(width, width // heads, heads, allow_zero_in_degree=True)
            for r in hop.relations
        }
        self.hop = hop
        self.relations = dgl.nn.HeteroGraphConv(convolutions, aggregate="sum")

    def forward(self, block: Any, rows: dict[str, Tensor]) -> dict[str, Tensor]:
        own = {name: rows[name][: block.num_dst_nodes(name)] for name in self.hop.targets}
        return {name: x.flatten(1) for name, x in self.relations(block, (rows, own)).items()}


class Network(nn.Module):
    def __init__(self, graph: Graph, config: Config) -> None:
        super().__init__()
        hops, hidden = graph.hops(len(config.train.fanout)), config.model.hidden
        self.node_type = graph.target.node_type
        self.maps = nn.ModuleDict(
            {name: nn.Linear(rows.shape[1], hidden) for name, rows in graph.features.items()}
        )
        self.dropout = nn.Dropout(config.model.dropout)
        classes = len(graph.target.class_names)
        self.classifier: nn.Module = nn.Identity()
        if config.model.name == "rgcn":
            sizes = [hidden] * len(hops) + [classes]
            self.layers = nn.ModuleList(map(RGCNLayer, hops, sizes, sizes[1:]))
        elif config.model.name == "rgat":
            self.layers = nn.ModuleList(
                RGATLayer(hop, hidden, config.model.own["heads"]) for hop in hops
            )
            self.classifier = nn.Sequential(nn.ReLU(), self.dropout, nn.Linear(hidden, classes))
        else:
            sys.exit("The DGL arm has model=rgcn and model=rgat.")

    def forward(self, blocks: list[Any], rows: dict[str, Tensor]) -> Tensor:
        rows = {name: self.maps[name](x) if name in self.maps else x for name, x in rows.items()}
        for layer, block in zip(self.layers[:-1], blocks, strict=False):
            rows = {name: self.dropout(x.relu()) for name, x in layer(block, rows).items()}
        logits: Tensor = self.classifier(self.layers[-1](blocks[-1], rows)[self.node_type])
        return logits


def steps(graph: Graph, config: Config) -> Iterator[int]:
    """Train on the seeds that QuietGNN would take, yielding each step's number of edges."""
    train = config.train
    topology = to_dgl(graph)
    network = Network(graph, config)
    features = {name: as_tensor(rows[:]) for name, rows in graph.features.items()}
    labels = torch.tensor(graph.target.labels).long()
    embeddings = {
        name: dgl.nn.NodeEmbedding(
            graph.num_nodes[name], config.model.hidden, name, lambda x: x.uniform_(-0.1, 0.1)
        )
        for name in graph.featureless
    }
    optimizers = [torch.optim.Adam(network.parameters(), train.lr)]
    if embeddings:
        optimizers.append(dgl.optim.SparseAdam(list(embeddings.values()), train.sparse_lr))

    for step in Schedule(config.seed, 1, train.batch_size).training(graph.split.train, 0):
        seeds = torch.from_numpy(step.seeds[0])
        nodes = {network.node_type: seeds.to(topology.idtype)}
        # DGL's default, fused sampler returns broken blocks if it is used twice on 32-bit ids.
        sampler = dgl.dataloading.NeighborSampler(train.fanout)
        sources, _, blocks = sampler.sample_blocks(topology, nodes)
        rows = {
            name: features[name][ids.long()] if name in features else embeddings[name](ids.long())
            for name, ids in sources.items()
            if len(ids)
        }
        loss = functional.cross_entropy(network(blocks, rows), labels[seeds])
        for optimizer in optimizers:
            optimizer.zero_grad()
        loss.backward()
        for optimizer in optimizers:
            optimizer.step()
        yield sum(block.num_edges() for block in blocks)

"""The peer: our models and our step, written with PyG's own parts as its guides advise.

PyG's sampler needs pyg-lib, which may live in another environment. So this file imports nothing of
ours, and `step_time` runs it as a script on a description of the job.
"""

import json
import resource
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch_geometric.data import HeteroData
from torch_geometric.loader import NeighborLoader
from torch_geometric.nn import GATConv, SAGEConv

Relation = tuple[str, str, str]


class Hop(NamedTuple):
    """What one layer computes on."""

    edges: Mapping[Relation, Tensor]
    targets: Mapping[str, int]
    """How many of each type's first rows get an output."""


class Batch(NamedTuple):
    hops: Sequence[Hop]
    features: Mapping[str, Tensor]
    learned_ids: Mapping[str, Tensor]
    labels: Tensor


class Layer(nn.Module):
    def __init__(self, relations: Sequence[Relation], job: Mapping[str, Any], outputs: int) -> None:
        super().__init__()
        width, heads, attention = job["hidden"], job["heads"], job["model"] == "rgat"
        self.relations = relations
        self.convolutions = nn.ModuleList(
            GATConv(width, outputs // heads, heads, add_self_loops=False)
            if attention
            else SAGEConv(width, outputs, root_weight=False, bias=False)
            for _ in relations
        )
        self.own = None if attention else nn.Linear(width, outputs)

    def forward(self, hop: Hop, rows: Mapping[str, Tensor]) -> dict[str, Tensor]:
        kept = {name: rows[name][:count] for name, count in hop.targets.items()}
        out = {name: self.own(x) if self.own else torch.zeros_like(x) for name, x in kept.items()}
        for relation, convolution in zip(self.relations, self.convolutions, strict=True):
            source, _, target = relation
            if relation in hop.edges and hop.edges[relation].numel():
                pair = rows[source], kept[target]
                out[target] = out[target] + convolution(pair, hop.edges[relation])
        return out


class Network(nn.Module):
    def __init__(self, job: Mapping[str, Any]) -> None:
        super().__init__()
        if job["model"] not in ("rgcn", "rgat"):
            sys.exit("The PyG arm has model=rgcn and model=rgat.")
        hidden, classes, self.target = job["hidden"], job["classes"], job["target"]
        self.maps = nn.ModuleDict({t: nn.Linear(n, hidden) for t, n in job["widths"].items()})
        self.activation = nn.Sequential(nn.ReLU(), nn.Dropout(job["dropout"]))
        outputs = [hidden] * len(job["fanout"])
        self.classifier: nn.Module = nn.Sequential(self.activation, nn.Linear(hidden, classes))
        if job["model"] == "rgcn":
            outputs[-1], self.classifier = classes, nn.Identity()
        relations = list(map(tuple, job["relations"]))
        self.layers = nn.ModuleList(Layer(relations, job, width) for width in outputs)

    def forward(self, hops: Sequence[Hop], rows: Mapping[str, Tensor]) -> Tensor:
        rows = {name: self.maps[name](x) if name in self.maps else x for name, x in rows.items()}
        for layer, hop in zip(self.layers[:-1], hops, strict=False):
            rows = {name: self.activation(x) for name, x in layer(hop, rows).items()}
        return self.classifier(self.layers[-1](hops[-1], rows)[self.target])


class Learner:
    def __init__(self, job: Mapping[str, Any], device: torch.device, tables: torch.device) -> None:
        """The embeddings and their optimizer are on the device `tables`."""
        self.network, self.device, self.tables = Network(job).to(device), device, tables
        self.embeddings = {
            name: nn.Embedding(count, job["hidden"], sparse=True, device=tables)
            for name, count in job["nodes"].items()
            if name not in job["widths"]
        }
        weights = [nn.init.uniform_(own.weight, -0.1, 0.1) for own in self.embeddings.values()]
        self.optimizers: list[Any] = [torch.optim.Adam(self.network.parameters(), job["lr"])]
        if weights:
            self.optimizers.append(torch.optim.SparseAdam(weights, job["sparse_lr"]))

    def step(self, batch: Batch) -> Tensor:
        """Returns the loss."""
        rows = dict(batch.features)
        for name, ids in batch.learned_ids.items():
            rows[name] = self.embeddings[name](ids.to(self.tables)).to(self.device)
        loss = functional.cross_entropy(self.network(batch.hops, rows), batch.labels)
        for optimizer in self.optimizers:
            optimizer.zero_grad()
        loss.backward()
        for optimizer in self.optimizers:
            optimizer.step()
        return loss.detach()


def loader_batches(job: Mapping[str, Any]) -> Iterator[Batch]:
    """By PyG's `NeighborLoader`. A layer computes only the nodes that the next one reads."""
    data, target = HeteroData(), job["target"]
    arrays = {name: torch.from_numpy(array) for name, array in np.load(job["arrays"]).items()}
    for name, count in job["nodes"].items():
        data[name].num_nodes = count
        if name in job["widths"]:
            data[name].x = arrays.pop(f"x {name}")
    for number, relation in enumerate(job["relations"]):
        data[tuple(relation)].edge_index = arrays.pop(f"edges {number}").long()
    data[target].y = arrays["labels"].long()
    seeds, size = (target, arrays["seeds"].long()), job["batch_size"]
    for batch in NeighborLoader(data, job["fanout"][::-1], input_nodes=seeds, batch_size=size):
        hops = [
            Hop(
                {
                    r: batch[r].edge_index[:, : sum(counts[:reach])]
                    for r, counts in batch.num_sampled_edges_dict.items()
                },
                {t: sum(counts[:reach]) for t, counts in batch.num_sampled_nodes_dict.items()},
            )
            for reach in range(len(job["fanout"]), 0, -1)
        ]
        learned = {name: batch[name].n_id for name in job["nodes"] if name not in job["widths"]}
        yield Batch(hops, batch.x_dict, learned, batch[target].y[: batch[target].batch_size])


def serve(job: Mapping[str, Any], requests: Iterable[str]) -> None:
    """As `step_time.serve` does."""
    host = torch.device("cpu")
    learner, batches = Learner(job, host, host), loader_batches(job)
    for _ in requests:
        start = time.perf_counter()
        learner.step(batch := next(batches))
        record = {
            "seconds": time.perf_counter() - start,
            "edges": sum(own.shape[1] for hop in batch.hops for own in hop.edges.values()),
            "peak": 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,
            "phases": {},
        }
        print(json.dumps(record), flush=True)


if __name__ == "__main__":
    serve(json.loads(sys.argv[1]), sys.stdin)

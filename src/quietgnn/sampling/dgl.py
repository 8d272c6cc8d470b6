"""DGL's own neighbour sampler, behind our interface.

It is seeded for each batch, but its choices also depend on the thread count and on the rest
of the batch. So runs repeat, but do not match across rank counts.
"""

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from quietgnn.dgl_adapter import import_dgl
from quietgnn.graph.graph import Graph, Hop
from quietgnn.kernels.aggregate import Edges
from quietgnn.kernels.memory import as_tensor
from quietgnn.sampling.block import Block


def to_dgl(graph: Graph) -> Any:
    """The topology as a DGLGraph, over the same memory where all ids are 32-bit."""
    arrays = [array for adjacency in graph.adjacency.values() for array in adjacency]
    kind = torch.int32 if all(array.dtype == np.int32 for array in arrays) else torch.int64
    no_ids = torch.empty(0, dtype=kind)
    relations = {
        tuple(relation): ("csc", (*(as_tensor(array).to(kind) for array in adjacency), no_ids))
        for relation, adjacency in graph.adjacency.items()
    }
    return import_dgl().heterograph(relations, dict(graph.num_nodes), idtype=kind)


def sample_blocks(topology: Any, seeds: Any, fanout: Sequence[int]) -> tuple[Any, list[Any]]:
    """DGL's input nodes and blocks."""
    # A sampler that is used twice on 32-bit ids returns edges that point outside their block.
    sampler = import_dgl().dataloading.NeighborSampler(list(fanout))
    sources, _, blocks = sampler.sample_blocks(topology, seeds)
    return sources, blocks


class DGLSampler:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._topology = to_dgl(graph)
        self._seeded = threading.Lock()

    def sample(self, seeds: np.ndarray, fanout: Sequence[int], key: int) -> list[Block]:
        dgl = import_dgl()
        nodes = {self._graph.task.node_type: torch.tensor(seeds, dtype=self._topology.idtype)}
        with self._seeded:
            dgl.seed(key % 2**31)
            _, blocks = sample_blocks(self._topology, nodes, fanout)
        return list(map(_convert, blocks, self._graph.hops(len(fanout))))


def _convert(block: Any, hop: Hop) -> Block:
    ids = import_dgl().NID
    edges = {}
    for relation in hop.relations:
        offsets, sources, _ = block.adj_tensors("csc", etype=tuple(relation))
        edges[relation] = Edges(offsets.int(), sources.int())
    return Block(
        {name: block.srcnodes[name].data[ids].long().numpy() for name in hop.sources},
        {name: block.dstnodes[name].data[ids] for name in hop.targets},
        edges,
    )

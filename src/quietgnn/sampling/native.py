"""The deterministic sampler.

A node's neighbours are a pure function of the step's key, the hop, the relation and the node.
They do not depend on the rest of the batch, the rank, the threads or earlier calls.
"""

import threading
from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise

import numpy as np
import torch

from quietgnn.graph.graph import Graph, Hop
from quietgnn.kernels.aggregate import Edges
from quietgnn.kernels.ids import id_dtype, relabel
from quietgnn.kernels.neighbors import sample_neighbors
from quietgnn.kernels.random import derive_key
from quietgnn.sampling.block import Block

_NO_NODES = np.empty(0, np.int64)


class _Scratch(threading.local):
    def __init__(self, size: int) -> None:
        self.zeros = np.zeros(size, np.int32)


class NativeSampler:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._scratch = _Scratch(max(graph.num_nodes.values()))

    def sample(self, seeds: np.ndarray, fanout: Sequence[int], key: int) -> list[Block]:
        blocks: list[Block] = []
        frontier: Mapping[str, np.ndarray] = {self._graph.task.node_type: seeds.astype(np.int64)}
        layers = list(zip(self._graph.hops(len(fanout)), fanout, strict=True))
        for distance, (hop, limit) in enumerate(reversed(layers)):
            blocks.insert(0, self._expand(frontier, hop, limit, derive_key(key, distance)))
            frontier = blocks[0].sources
        return blocks

    def _expand(self, frontier: Mapping[str, np.ndarray], hop: Hop, limit: int, key: int) -> Block:
        offsets, neighbors = {}, {}
        for relation in hop.relations:
            indptr, indices = self._graph.adjacency[relation]
            offsets[relation], neighbors[relation] = sample_neighbors(
                indptr, indices, frontier[relation.target], limit, derive_key(key, *relation)
            )

        sources, positions = {}, {}
        for name in hop.sources:
            relations = [relation for relation in hop.relations if relation.source == name]
            parts = [frontier.get(name, _NO_NODES), *(neighbors.pop(r) for r in relations)]
            sources[name], numbered = relabel(np.concatenate(parts), self._scratch.zeros)
            bounds = pairwise(accumulate(map(len, parts)))
            for relation, (start, stop) in zip(relations, bounds, strict=True):
                positions[relation] = torch.from_numpy(numbered[start:stop])

        targets = {
            name: torch.from_numpy(ids.astype(id_dtype(self._graph.num_nodes[name])))
            for name, ids in frontier.items()
        }
        edges = {r: Edges(torch.from_numpy(offsets[r]).int(), positions[r]) for r in hop.relations}
        return Block(sources, targets, edges)

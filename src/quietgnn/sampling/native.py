"""The deterministic sampler.

A node's neighbours are a pure function of the step's key, the hop, the relation and the node.
They do not depend on the rest of the batch, the rank, the threads, the device or earlier calls.
"""

import threading
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from quietgnn.graph.graph import Graph, Hop, Relation
from quietgnn.kernels.backend import backend
from quietgnn.kernels.edges import Edges
from quietgnn.kernels.memory import as_tensor
from quietgnn.kernels.random import derive_key
from quietgnn.sampling.block import Block

_HOST = torch.device("cpu")


class _Scratch(threading.local):
    def __init__(self, size: int, device: torch.device) -> None:
        self.zeros = torch.from_numpy(np.zeros(size, np.int32)).to(device)


class NativeSampler:
    def __init__(self, graph: Graph, device: torch.device = _HOST) -> None:
        """It samples on `device`, which gets a copy of the topology unless it is the host."""
        self._graph, self._device = graph, device
        self._topology = {
            relation: [as_tensor(array).to(device) for array in adjacency]
            for relation, adjacency in graph.adjacency.items()
        }
        self._scratch = _Scratch(max(graph.num_nodes.values()), device)

    def sample(self, seeds: np.ndarray, fanout: Sequence[int], key: int) -> list[Block]:
        blocks: list[Block] = []
        ids = torch.from_numpy(seeds.astype(np.int64)).to(self._device)
        frontier = {self._graph.target.node_type: ids}
        layers = list(zip(self._graph.hops(len(fanout)), fanout, strict=True))
        for distance, (hop, limit) in enumerate(reversed(layers)):
            targets = {name: self._narrowed(name, ids) for name, ids in frontier.items()}
            frontier, edges = self._expand(frontier, hop, limit, derive_key(key, distance))
            sources = {name: ids.cpu().numpy() for name, ids in frontier.items()}
            blocks.insert(0, Block(sources, targets, edges))
        return blocks

    def _expand(
        self, frontier: Mapping[str, Tensor], hop: Hop, limit: int, key: int
    ) -> tuple[dict[str, Tensor], dict[Relation, Edges]]:
        """The next frontier, and the edges from it."""
        kernels, offsets, neighbors = backend(self._device), {}, {}
        for r in hop.relations:
            offsets[r], neighbors[r] = kernels.sample_neighbors(
                *self._topology[r], frontier[r.target], limit, derive_key(key, *r)
            )

        sources, positions = {}, dict[Relation, Tensor]()
        for name in hop.sources:
            relations = [relation for relation in hop.relations if relation.source == name]
            parts = [
                *([frontier[name]] if name in frontier else []),
                *map(neighbors.pop, relations),
            ]
            sources[name], numbered = kernels.relabel(torch.cat(parts), self._scratch.zeros)
            by_part = numbered.split(list(map(len, parts)))[name in frontier :]
            positions |= dict(zip(relations, by_part, strict=True))
        return sources, {r: Edges(offsets[r].int(), positions[r]) for r in hop.relations}

    def _narrowed(self, node_type: str, ids: Tensor) -> Tensor:
        return ids.int() if self._graph.num_nodes[node_type] < 2**31 else ids

"""The deterministic samplers.

A node's neighbours are a pure function of the step's key, the hop, the relation and the node.
They do not depend on the rest of the batch, the rank, the threads, the device or earlier calls.
"""

import threading
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from quietgnn.comm.bus import Bus
from quietgnn.graph.graph import Graph, Hop, Relation
from quietgnn.kernels.backend import backend
from quietgnn.kernels.edges import Edges, Frontier
from quietgnn.kernels.random import derive_key
from quietgnn.sampling.block import Block
from quietgnn.sampling.topology import Topology

Nodes = Mapping[str, Tensor]


class _Scratch(threading.local):
    def __init__(self, size: int, device: torch.device) -> None:
        self.zeros = torch.from_numpy(np.zeros(size, np.int32)).to(device)


class NativeSampler:
    """As DGL does, it samples every target's neighbours anew for each layer."""

    def __init__(self, graph: Graph, bus: Bus | None = None) -> None:
        """With a `bus`, it samples on that device where it can."""
        self._graph, self.topology = graph, Topology(graph, bus)
        self._scratch = _Scratch(sum(graph.num_nodes.values()), self.topology.device)

    def sample(self, seeds: np.ndarray, fanout: Sequence[int], key: int) -> list[Block]:
        blocks: list[Block] = []
        hops, seeded = self._graph.hops(len(fanout)), self._graph.target.node_type
        targets: Nodes = {
            name: self.topology.place(seeds if name == seeded else seeds[:0])
            for name in hops[-1].targets
        }
        for hop, limit in reversed(list(zip(hops, fanout, strict=True))):
            blocks.insert(0, self._block(targets, hop, limit, key, blocks))
            targets = blocks[0].sources
        return blocks

    def _block(self, targets: Nodes, hop: Hop, limit: int, key: int, later: list[Block]) -> Block:
        return self._expand(targets, targets, hop, limit, derive_key(key, len(later)))

    def _expand(self, targets: Nodes, frontier: Nodes, hop: Hop, limit: int, key: int) -> Block:
        """Its edges are those of `frontier` alone."""
        topology, kernels = self.topology, backend(self.topology.device)
        frontiers = [
            Frontier(*topology[r], frontier[r.target], derive_key(key, *r)) for r in hop.relations
        ]
        sampled = dict(zip(hop.relations, kernels.sample_neighbors(frontiers, limit), strict=True))

        # Each type's targets, and then what each of its relations has found.
        parts: dict[str, dict[Relation | None, Tensor]] = {name: {} for name in hop.sources}
        for name, ids in targets.items():
            parts[name][None] = ids
        for relation, (offsets, neighbors) in sampled.items():
            parts[relation.source][relation] = neighbors
            topology.charge(relation, len(offsets) - 1, len(neighbors))
        ids = torch.cat([part for own in parts.values() for part in own.values()])
        runs = [(sum(map(len, own.values())), self._graph.num_nodes[t]) for t, own in parts.items()]
        numbered = kernels.relabel(ids, runs, self._scratch.zeros)

        sources, positions = {}, dict[Relation | None, Tensor]()
        for (name, own), (distinct, places) in zip(parts.items(), numbered, strict=True):
            sources[name] = distinct
            positions |= zip(own, places.split(list(map(len, own.values()))), strict=True)
        return Block(sources, targets, {r: Edges(sampled[r][0], positions[r]) for r in sampled})


class SubgraphSampler(NativeSampler):
    """As PyG does, it samples a node's neighbours once, at the hop that first reaches it.

    So the first block is the whole subgraph, and each later one is a prefix of it. The hop bears
    only on how many neighbours are drawn: with one fan-out for all, batches change no output.
    """

    def _block(self, targets: Nodes, hop: Hop, limit: int, key: int, later: list[Block]) -> Block:
        if not later:
            return self._expand(targets, targets, hop, limit, key)
        known = later[0]
        frontier = {t: ids[len(known.targets.get(t, ())) :] for t, ids in targets.items()}
        block = self._expand(targets, frontier, hop, limit, key)
        edges = {
            r: _joined(known.edges[r], new) if r in known.edges else new
            for r, new in block.edges.items()
        }
        return Block(block.sources, targets, edges)


def _joined(first: Edges, second: Edges) -> Edges:
    """The targets of `second` follow those of `first`."""
    offsets = torch.cat([first.offsets[:-1], second.offsets + len(first.sources)])
    return Edges(offsets, torch.cat([first.sources, second.sources]))

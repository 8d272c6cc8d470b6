"""The uniform samplers, which run as kernels and read only the edges that they take.

A node's neighbours are a pure function of the step's key, the hop, the relation and the node.
They do not depend on the rest of the batch, the rank, the threads, the device or earlier calls.
Edges that a query hides are struck from them afterwards.
"""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from quietgnn.comm.bus import Bus
from quietgnn.graph.graph import Hop, Relation, TypedGraph
from quietgnn.kernels.backend import backend
from quietgnn.kernels.edges import Edges, Frontier
from quietgnn.kernels.jit import kernel
from quietgnn.sampling.sampler import Nodes, SampledLayer, Sampler
from quietgnn.sampling.topology import Topology
from quietgnn.storage import spill


class NativeSampler(Sampler):
    """A uniform sampler that, like DGL's, draws every target's neighbours anew for each layer."""

    def __init__(self, graph: TypedGraph, bus: Bus | None = None) -> None:
        """Sample on the device of `bus` where the edges can be placed there, or on the host."""
        self.graph = graph
        self.topology = Topology(graph, bus)

    def _draw(self, nodes: Nodes, layer: SampledLayer) -> dict[Relation, Edges]:
        relations, view = layer.hop.relations, layer.view
        frontiers = [view.frontier(r, nodes[r.target], self._key(layer, r)) for r in relations]
        results = self._run_kernel(frontiers, layer)
        edges = {}
        for relation, frontier, result in zip(relations, frontiers, results, strict=True):
            offsets, sampled = result
            edges[relation] = view.edges(relation, frontier, offsets, sampled)
        return edges

    def _run_kernel(
        self, frontiers: list[Frontier], layer: SampledLayer
    ) -> list[tuple[Tensor, Tensor]]:
        """Return each frontier's offsets and sampled neighbours, as `sample_neighbors` does."""
        return backend(self.topology.device).sample_neighbors(frontiers, layer.fanout)


class SubgraphSampler(NativeSampler):
    """A uniform sampler that, like PyG's, expands a node once, at the hop that first reaches it.

    The hop decides only how many neighbours are drawn. So with one fan-out for all hops, a node's
    output does not depend on its batch.
    """

    expands_once = True


class HopSampler(NativeSampler):
    """A sampler of the one given hop, which may be any layer of a model."""

    def __init__(self, topology: Topology, hop: Hop) -> None:
        self.graph = topology.graph
        self.topology = topology
        self._hop = hop

    def _hops(self, layers: int) -> list[Hop]:
        return [self._hop]


def in_degrees(graph: TypedGraph, relations: Sequence[Relation], nodes: np.ndarray) -> np.ndarray:
    """Return the number of edges into each of `nodes`, under `relations` that end at their type."""
    degrees = spill.zeros(len(nodes), np.int64)
    for relation in relations:
        indptr = graph.adjacency[relation].indptr
        for chunk in spill.chunks(len(nodes)):
            degrees[chunk] += indptr[nodes[chunk] + 1] - indptr[nodes[chunk]]
    return degrees


@kernel
def batch_bounds(degrees: np.ndarray, limit: int) -> list[int]:
    """Return the bounds of batches of at most `limit` nodes and edges together, or of one node."""
    bounds, size = [0], 0
    for i, degree in enumerate(degrees):
        if size and size + 1 + degree > limit:
            bounds.append(i)
            size = 0
        size += 1 + degree
    if size:
        bounds.append(len(degrees))
    return bounds

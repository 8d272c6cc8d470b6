"""The edges that one batch may see: those before its cutoff, and not those that it hides."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from quietgnn.graph.graph import Relation, TypedGraph
from quietgnn.kernels.backend import backend
from quietgnn.kernels.edges import Edges, Frontier
from quietgnn.sampling.seeding import Query
from quietgnn.sampling.topology import Topology


@dataclass(frozen=True)
class View:
    """A topology as one batch sees it: only the edges before the cutoff that are not hidden."""

    topology: Topology
    cutoff: float | None = None
    hidden: Mapping[Relation, Tensor] = field(default_factory=dict)
    """The query's hidden edges, as sorted keys (see `Hidden`) on the topology's device."""
    times: Mapping[str, Tensor] = field(default_factory=dict)
    """Each node's own cutoff, by type, where seeds have their own times.

    The `nodes` that a method is given are then these nodes, or the first of them.
    """
    _hidden_sums_cache: dict[Relation, tuple[Tensor, Tensor]] = field(default_factory=dict)
    _found_cache: dict[Relation, tuple[Tensor, Tensor, Tensor]] = field(default_factory=dict)

    @classmethod
    def of(cls, topology: Topology, query: Query) -> "View":
        """Return the view of a topology that has the query's cutoff and hidden edges."""
        hidden = {relation: topology.place(keys) for relation, keys in query.hidden.items()}
        return cls(topology, query.cutoff, hidden)

    @property
    def graph(self) -> TypedGraph:
        return self.topology.graph

    def cutoffs(self, node_type: str, nodes: Tensor) -> Tensor:
        """Return the float64 time before which each of `nodes` sees the graph."""
        if node_type in self.times:
            return self.times[node_type][: len(nodes)]
        _, present = self.graph.time_range
        cutoff = present if self.cutoff in (None, math.inf) else self.cutoff
        return nodes.new_full(nodes.shape, cutoff, dtype=torch.float64)

    def frontier(
        self, relation: Relation, nodes: Tensor, key: int, with_places: bool = False
    ) -> Frontier:
        """Return the sampling kernel's input for `nodes`, with the random `key`.

        If asked `with_places`, if edges have data to read, or if a cutoff applies, it carries each
        node's degree before the cutoff. The kernel then returns the edges' places in `indices`,
        and not their sources.
        """
        has_data = "weights" in self.topology.data(relation) or relation in self.graph.edge_inputs
        needs_places = with_places or has_data or self._is_cut(relation)
        degrees = self._degrees_before_cutoff(relation, nodes) if needs_places else None
        return Frontier(*self.topology[relation], nodes, key, degrees)

    def edges(
        self, relation: Relation, frontier: Frontier, offsets: Tensor, sampled: Tensor
    ) -> Edges:
        """Return the visible edges among those that the kernel has drawn from a `frontier`.

        `offsets` and `sampled` are the kernel's results. The edges' sources are still node ids.
        """
        edges = self._to_edges(relation, frontier, offsets, sampled)
        if relation not in self.hidden:
            return edges
        return edges.where(~self._is_hidden(relation, frontier.nodes, edges))

    def all_edges(self, relation: Relation, nodes: Tensor) -> Edges:
        """Return all visible edges into `nodes`, with their places in the relation's `indices`."""
        frontier = self.frontier(relation, nodes, 0, with_places=True)
        ((offsets, places),) = backend(nodes.device).sample_neighbors([frontier], -1)
        return self.edges(relation, frontier, offsets, places)

    def degrees(self, relation: Relation, nodes: Tensor) -> Tensor:
        """Return the number of visible edges into each of `nodes`."""
        degrees = self._degrees_before_cutoff(relation, nodes)
        if relation in self.hidden:
            degrees = (degrees - self._hidden_sums(relation, nodes)[0].long()).clamp(min=0)
        return degrees

    def strengths(self, relation: Relation, nodes: Tensor) -> Tensor:
        """Return the total weight of the visible edges into each node. Unweighted edges count 1."""
        prefix_sums = self.topology.data(relation).get("weight_sums")
        if prefix_sums is None:
            return self.degrees(relation, nodes)
        indptr, _ = self.topology[relation]
        starts = indptr.index_select(0, nodes)
        stops = starts + self._degrees_before_cutoff(relation, nodes)
        totals = prefix_sums[stops] - prefix_sums[starts]
        if relation in self.hidden:
            totals = (totals - self._hidden_sums(relation, nodes)[1]).clamp(min=0)
        return totals.float()

    def _is_cut(self, relation: Relation) -> bool:
        """Tell whether a cutoff applies to the relation's edges."""
        has_cutoff = self.cutoff is not None or bool(self.times)
        return has_cutoff and "times" in self.topology.data(relation)

    def _degrees_before_cutoff(self, relation: Relation, nodes: Tensor) -> Tensor:
        """Count the edges into each node before its cutoff, hidden ones included."""
        indptr, _ = self.topology[relation]
        if not self._is_cut(relation):
            return (indptr[1:].index_select(0, nodes) - indptr.index_select(0, nodes)).long()
        times, cutoffs = self.topology.data(relation)["times"], self.cutoffs(relation.target, nodes)
        return backend(nodes.device).count_before(indptr, times, nodes, cutoffs)

    def _to_edges(
        self, relation: Relation, frontier: Frontier, offsets: Tensor, sampled: Tensor
    ) -> Edges:
        """Return the sampling kernel's results as edges, with their weights if they have any.

        `sampled` holds source ids, or places in `indices` if the frontier has `degrees`.
        """
        if frontier.degrees is None:
            return Edges(offsets, sampled)
        sources = frontier.indices.index_select(0, sampled).long()
        is_weighted = "weights" in self.topology.data(relation)
        weights = self.topology.read(relation, "weights", sampled) if is_weighted else None
        return Edges(offsets, sources, weights, places=sampled)

    def _is_hidden(self, relation: Relation, nodes: Tensor, edges: Edges) -> Tensor:
        """Return a mask of the hidden ones among `edges`, whose targets are `nodes`."""
        hidden = self.hidden[relation]
        keys = nodes[edges.targets()] * self.graph.num_nodes[relation.source] + edges.sources
        return hidden[torch.searchsorted(hidden, keys).clamp_(max=len(hidden) - 1)] == keys

    def _hidden_sums(self, relation: Relation, nodes: Tensor) -> Tensor:
        """Return [2, nodes]: the number of hidden edges into each node, and their total weight."""
        if relation not in self._hidden_sums_cache:
            self._hidden_sums_cache[relation] = self._sum_hidden_edges(relation)
        targets, totals = self._hidden_sums_cache[relation]
        places = torch.searchsorted(targets, nodes).clamp_(max=len(targets) - 1)
        return totals[:, places] * (targets[places] == nodes)  # Other nodes have none.

    def _sum_hidden_edges(self, relation: Relation) -> tuple[Tensor, Tensor]:
        """Return the sorted targets of the hidden edges, and [2, targets] of counts and weights.

        The edges are looked for in the relation's reverse if that means reading fewer, since a
        popular item has far more edges than any of its users.
        """
        reverse = next((r for r in self.hidden if relation.is_reverse_of(r)), None)
        if reverse and self._edges_to_read(reverse) < self._edges_to_read(relation):
            targets, _, weights = self._find_hidden(reverse)
        else:
            _, targets, weights = self._find_hidden(relation)
        targets, order = targets.sort(stable=True)
        distinct = self._hidden_targets(relation)
        ends = torch.searchsorted(targets, distinct, right=True)
        offsets = torch.cat([ends.new_zeros(1), ends])
        totals = torch.segment_reduce(weights[order], "sum", offsets=offsets, unsafe=True)
        return distinct, torch.stack([offsets.diff().double(), totals])

    def _hidden_targets(self, relation: Relation) -> Tensor:
        """Return the distinct targets of a relation's hidden pairs, in ascending order."""
        return (self.hidden[relation] // self.graph.num_nodes[relation.source]).unique_consecutive()

    def _edges_to_read(self, relation: Relation) -> int:
        """Count all the edges into the targets of a relation's hidden pairs."""
        indptr, _ = self.topology[relation]
        targets = self._hidden_targets(relation)
        return int((indptr[targets + 1] - indptr[targets]).sum())

    def _find_hidden(self, relation: Relation) -> tuple[Tensor, Tensor, Tensor]:
        """Return the source, the target and the float64 weight of each edge that is hidden."""
        if relation not in self._found_cache:
            targets = self._hidden_targets(relation)
            uncut = replace(self, cutoff=None, times={})  # These are not the nodes that have times.
            frontier = uncut.frontier(relation, targets, 0)
            ((offsets, sampled),) = backend(targets.device).sample_neighbors([frontier], -1)
            edges = self._to_edges(relation, frontier, offsets, sampled)
            found = edges.where(self._is_hidden(relation, targets, edges))
            weights = torch.ones_like(found.sources) if found.weights is None else found.weights
            self._found_cache[relation] = found.sources, targets[found.targets()], weights.double()
        return self._found_cache[relation]

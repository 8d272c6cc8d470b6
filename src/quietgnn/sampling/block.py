"""One layer's share of a batch."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import torch
from torch import Tensor

from quietgnn.graph.graph import Relation
from quietgnn.kernels.backend import backend
from quietgnn.kernels.edges import Edges


def loops(node_type: str) -> Relation:
    """Return the relation from each node to itself. No relation of a user's has its name."""
    return Relation(node_type, "\0self", node_type)


class Moments(NamedTuple):
    """The times as of which a block's nodes see the graph, where each seed has its own."""

    times: Tensor
    """The float64 time of each moment. Two moments may have the same."""
    of_sources: Mapping[str, Tensor]
    """The moment of each of the block's sources, which is that of the seed that it serves."""

    def by_type(self) -> dict[str, Tensor]:
        """Return the time of each of the block's sources."""
        return {name: self.times[moments] for name, moments in self.of_sources.items()}

    def moved(self, move: Callable[[Tensor], Tensor]) -> "Moments":
        """Return the moments with `move` applied to each tensor."""
        return Moments(move(self.times), {name: move(x) for name, x in self.of_sources.items()})


class EdgeFacts(NamedTuple):
    """What the sampled edges of one relation tell their targets."""

    edges: Edges
    """The edges, with averaged weights. Edge i has the source i, which is its row in `values`."""
    values: Mapping[str, Tensor]
    """Any of `features`, `labels`, `reversed`, `ages` and `times`, with a row for each edge."""
    degrees: Tensor
    """The number of edges that each target could see, as float32."""

    def moved(self, move: Callable[[Tensor], Tensor]) -> "EdgeFacts":
        """Return the facts with `move` applied to each tensor."""
        values = {name: move(rows) for name, rows in self.values.items()}
        return EdgeFacts(self.edges.moved(move), values, move(self.degrees))


@dataclass(frozen=True)
class Block:
    """A bipartite graph from a layer's input nodes to its output nodes.

    It lists every type and relation of its `Hop`, empty or not, so all ranks take one path.
    """

    sources: Mapping[str, Tensor]
    """The input nodes of each type, as int64 ids. A node is listed once for each of its `moments`.

    A type's targets come first, and those targets are the next block's sources.
    """
    targets: Mapping[str, Tensor]
    edges: Mapping[Relation, Edges]
    """The edges, as positions in `sources` and `targets`.

    As they come from the sampler, any weights are the graph's.
    """
    picks: Mapping[Relation, Tensor] = field(default_factory=dict)
    """The sources that each relation reads, if a model asks. Its edges then index these."""
    moments: Moments | None = None
    """The sources' times, if the seeds have their own."""
    facts: Mapping[Relation, EdgeFacts] = field(default_factory=dict)
    """What the edges say, for the relations that are among the graph's `edge_inputs`."""
    degrees: Mapping[str, Tensor] = field(default_factory=dict)
    """Each target's degree in the whole graph, by type, if a model asks."""

    def distinct_sources(
        self, num_nodes: Mapping[str, int]
    ) -> tuple[Mapping[str, Tensor], dict[str, Tensor]]:
        """Return each type's distinct sources, and each source's position among those.

        Without `moments` the sources are distinct already, and no positions are returned.
        """
        if self.moments is None:
            return self.sources, {}
        ids = torch.cat(list(self.sources.values()))
        runs = [(len(nodes), num_nodes[name]) for name, nodes in self.sources.items()]
        distinct, positions = zip(*backend(ids.device).relabel(ids, runs), strict=True)
        return (
            dict(zip(self.sources, distinct, strict=True)),
            dict(zip(self.sources, positions, strict=True)),
        )

    def with_stored(self, types: Mapping[str, str]) -> "Block":
        """Return the block with a request for its targets' rows in each stored table.

        `types` has each table's node type.
        """
        ids = {table: self.targets[name] for table, name in types.items() if name in self.targets}
        if not ids:
            return self
        return replace(self, sources={**self.sources, **ids}, targets={**self.targets, **ids})

    def edges_of(self, relation: Relation) -> Edges:
        """Return a relation's edges. Every block has the self-`loops`, listed or not."""
        if relation in self.edges:
            return self.edges[relation]
        ids = self.targets[relation.target]
        return Edges.loops(len(ids), ids.device)

    def moved(self, move: Callable[[Tensor], Tensor], ids: Mapping[str, Tensor]) -> "Block":
        """Return the block with `move` applied to its tensors, such as a copy to a device.

        `ids` are the sources of this block or an earlier one, already moved. The block's nodes are
        a prefix of them, and so are not moved again.
        """
        return Block(
            {name: ids[name][: len(nodes)] for name, nodes in self.sources.items()},
            {name: ids[name][: len(nodes)] for name, nodes in self.targets.items()},
            {relation: edges.moved(move) for relation, edges in self.edges.items()},
            {relation: move(positions) for relation, positions in self.picks.items()},
            self.moments and self.moments.moved(move),
            {relation: facts.moved(move) for relation, facts in self.facts.items()},
            {name: move(degrees) for name, degrees in self.degrees.items()},
        )

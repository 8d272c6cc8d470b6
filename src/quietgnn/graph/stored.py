"""A graph with more tables of rows: sums over its edges, which are taken once and stored.

A stored table has a row for each node of one type, and stands in the graph as a node type without
edges. So caches, shards, codecs and the disk serve it as they do any features.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Literal, NamedTuple

import numpy as np

from quietgnn.graph.absent import AbsentRows
from quietgnn.graph.graph import Hop, Relation, TypedGraph


class SumPath(NamedTuple):
    """Some values of one node type, summed along edges for a number of hops."""

    start: str
    """The node type that has the values."""
    values: Literal["features", "labels", "ones"]
    """What is summed. Sums of `labels` have training labels alone, and not the node's own. Those
    of `ones` are the totals of the edges' weights."""
    hops: tuple[tuple[Relation, ...], ...] = ()
    """Each hop's relations, which join the same two types. Their sums are added up."""

    @property
    def end(self) -> str:
        """The node type that gets the sums."""
        return self.hops[-1][0].target if self.hops else self.start

    def prefix(self, length: int) -> "SumPath":
        """Return the path of the first `length` hops."""
        return self._replace(hops=self.hops[:length])

    def width(self, graph: TypedGraph) -> int:
        """Return the number of values in a row. An amount has a second, which marks it as known."""
        if self.values == "features":
            return int(graph.features[self.start].shape[1])
        return 1 if self.values == "ones" else len(graph.target.class_names) or 2


class StoredRows(NamedTuple):
    """The sums that a model wants stored, and what it reads besides."""

    tables: Mapping[str, Sequence[SumPath]]
    """By each table's name, the paths whose sums lie side by side in it. They end at one type,
    and have a hop or more."""
    features: Sequence[str] = ()
    """The node types whose own features are read too."""
    samples: bool = True
    """Whether the model reads any rows but its seeds'. If so, its first layer samples the types
    that have learned rows, and its other layers sample as usual."""


@dataclass(frozen=True)
class StoredGraph(TypedGraph):
    """A graph whose features are what a model with `StoredRows` reads."""

    base: TypedGraph = field(kw_only=True)
    stored: StoredRows = field(kw_only=True)
    lengths: Mapping[str, np.ndarray] = field(default_factory=dict)
    """By table, the root mean square length of each path's rows, if the model samples nothing.
    A type's own features count as one path."""

    @classmethod
    def of(cls, graph: TypedGraph, stored: StoredRows, dtype: str) -> "StoredGraph":
        """Return the graph with the shapes of the stored tables, and with no values in them yet.

        The tables have the number type `dtype`, but for those of totals, which stay float32.
        """
        features = {name: graph.features[name] for name in stored.features}
        num_nodes = dict(graph.num_nodes)
        for name, paths in stored.tables.items():
            num_nodes[name] = graph.num_nodes[paths[0].end]
            shape = num_nodes[name], sum(path.width(graph) for path in paths)
            is_totals = all(path.values == "ones" for path in paths)
            features[name] = AbsentRows(shape, np.dtype("float32" if is_totals else dtype))
        parts = {part.name: getattr(graph, part.name) for part in fields(TypedGraph)}
        parts |= {"num_nodes": num_nodes, "features": features}
        return cls(**parts, base=graph, stored=stored)

    @property
    def plain(self) -> TypedGraph:
        return self.base

    @property
    def stored_types(self) -> dict[str, str]:
        return {name: paths[0].end for name, paths in self.stored.tables.items()}

    @property
    def samples(self) -> bool:
        return self.stored.samples

    @property
    def learned_types(self) -> list[str]:
        return self.base.learned_types if self.samples else []

    def out_degrees(self, node_type: str) -> np.ndarray:
        return self.base.out_degrees(self.stored_types.get(node_type, node_type))

    def hops(self, layers: int) -> list[Hop]:
        if not self.samples:
            return [Hop(self.target.seed_types, (), self.target.seed_types)] * layers
        first, *others = self.base.hops(layers)
        relations = tuple(r for r in first.relations if r.source in self.learned_types)
        sources = tuple(dict.fromkeys([*first.targets, *(r.source for r in relations)]))
        return [Hop(first.targets, relations, sources), *others]


@dataclass(frozen=True, eq=False)
class ShardedRows(AbsentRows):
    """A stored table of which each rank has a shard."""

    shard: np.ndarray
    """This rank's rows, in order of id."""

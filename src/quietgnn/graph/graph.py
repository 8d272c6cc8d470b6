"""The graph as training sees it: read-only arrays, mapped from disk and shared by all ranks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from quietgnn.graph.encoding import Encoding
from quietgnn.graph.sparse import FeatureRows

UNLABELLED = -1


class Relation(NamedTuple):
    """An edge type, whose messages flow from `source` nodes to `target` nodes."""

    source: str
    name: str
    target: str

    def __str__(self) -> str:
        return f"{self.source} -{self.name}-> {self.target}"

    def reversed(self) -> "Relation":
        """Return the relation that holds the reverses of this one's edges."""
        return Relation(self.target, f"rev_{self.name}", self.source)

    def is_reverse_of(self, other: "Relation") -> bool:
        """Tell whether one of the two relations is named as the other's reverse."""
        return self == other.reversed() or other == self.reversed()


def beside_features(node_type: str) -> str:
    """Return the key of the learned rows of a type that has features too.

    The type's own name is the key of its features.
    """
    return f"{node_type}\0learned"


class Adjacency(NamedTuple):
    """A relation's edges as compressed sparse columns.

    The in-neighbours of node v are `indices[indptr[v]:indptr[v + 1]]`.
    """

    indptr: np.ndarray
    indices: np.ndarray


class Split(NamedTuple):
    """The ids of the labelled nodes or edges in each set.

    The sets are disjoint. Each is sorted, or is in order of time.
    """

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray


class Cut(NamedTuple):
    """Where the validation and test sets start, among the edges that one copy of a graph added."""

    validation: float
    test: float
    end: float
    """The last time that the copy has."""
    by_hash: bool = False
    """Whether the starts are shares of the pairs' hashes, and not times."""


@dataclass(frozen=True)
class TargetEdges:
    """The edges that a job predicts, those that are held out of the graph included."""

    relation: Relation
    pairs: np.ndarray
    """The edges' sources and targets, [2, edges]."""
    mirrors: tuple[Relation, ...]
    """The relations that hold the same edges again, either way round. `relation` may be one."""
    known: Adjacency
    """Each source's distinct targets, in ascending order."""
    times: np.ndarray | None = None
    """Each edge's time. It is None unless the split follows the times."""
    features: np.ndarray | None = None
    """The edges' features, [edges, width], if they have any."""
    cuts: Sequence[Cut] = ()
    """Where the split was cut, for each copy of the graph so far."""
    holders: tuple[Relation, ...] = ()
    """The relations between the same two types in which a pair is hidden while it is scored.

    If the split follows times, a relation with times of its own is left out, as a cutoff hides
    its edges.
    """
    asked: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    """The ascending numbers of the edges that have no label or no set, and yet carry messages."""
    given: bool = False
    """Whether the pairs come from outside the graph. If so, `asked` has those that it holds."""

    @property
    def undirected(self) -> bool:
        """Whether the relation holds the reverses of its own edges."""
        return self.relation in self.mirrors


class LabelRows(NamedTuple):
    """The node and the time of each label, where a node may have any number of labels."""

    nodes: np.ndarray
    times: np.ndarray
    """Infinity stands for a row that has neither time nor label, and so follows all events."""
    given_times: pd.Index
    """The times as the user gave them, for predictions to show."""


@dataclass(frozen=True)
class Target:
    """The labels of one node type, or of one relation's edges, and their split."""

    node_type: str
    """The predicted node type. For a task on edges, the source type."""
    labels: np.ndarray
    """Each node's or edge's class number, row of 0 and 1 for several classes, or amount.

    A missing class is UNLABELLED, and a missing amount is NaN.
    """
    class_names: tuple[str, ...]
    split: Split | None
    """The split, or None where the data ships none and none has been chosen yet."""
    split_name: str = "standard"
    edges: TargetEdges | None = None
    """The predicted edges, or None for a task on nodes."""
    scale: tuple[float, float] | None = None
    """The mean and the deviation by which amounts are standardised."""
    refusal: str | None = None
    """Why the data's labels cannot be read in this way, if they cannot."""
    warnings: Sequence[str] = ()
    """The graph's warnings that are about these labels."""
    checksum: str = ""
    """The checksum of the nodes' amounts, which the graph's `checksums` leave out."""
    rows: LabelRows | None = None
    """If the nodes' labels have times, their rows. `labels` and `split` then refer to those."""
    timed: bool = False
    """Whether the task follows times, so that its seeds see only what precedes them."""
    rolling: bool = False
    """Whether a held-out seed sees all that precedes it, and not only what precedes its set."""

    @classmethod
    def refused(cls, node_type: str, count: int, reason: str) -> "Target":
        """Return a target of `count` unlabelled nodes, with the `reason` why it cannot be used."""
        return cls(node_type, np.full(count, UNLABELLED, np.int32), (), None, refusal=reason)

    @property
    def multi_label(self) -> bool:
        """Whether a node or edge may have several classes."""
        return self.labels.ndim == 2

    @property
    def noun(self) -> str:
        """The word by which messages call what is predicted."""
        if self.rows:
            return "rows"
        return "edges" if self.edges else "nodes"

    @property
    def has_own_times(self) -> bool:
        """Whether each seed sees the graph as of a time of its own, and not as of its batch's."""
        return self.rolling or self.rows is not None

    @property
    def seed_types(self) -> tuple[str, ...]:
        """The node types that the last layer computes. For edges, these are their ends' types."""
        if not self.edges:
            return (self.node_type,)
        relation = self.edges.relation
        return tuple(dict.fromkeys([relation.source, relation.target]))

    def labelled(self) -> np.ndarray:
        """Return the ascending ids of the nodes or edges that have a label."""
        labels = self.labels[:, 0] if self.multi_label else self.labels
        has_label = ~np.isnan(labels) if labels.dtype.kind == "f" else labels != UNLABELLED
        return np.flatnonzero(has_label)

    def training_nodes(self) -> np.ndarray:
        """Return the sorted training nodes. For a task on edges, the training edges' sources."""
        assert self.split is not None
        if self.rows:
            return np.unique(self.rows.nodes[self.split.train])
        return np.unique(self.edges.pairs[0][self.split.train]) if self.edges else self.split.train


class EdgeList(NamedTuple):
    """A relation's edges in the user's order, with whatever is known about each."""

    pairs: np.ndarray
    """The edges' sources and targets, [2, edges]."""
    classes: Target | None = None
    amounts: Target | None = None
    sets: np.ndarray | None = None
    """Each edge's set: 0 for training, 1 for validation, 2 for the test, or -1 for none."""
    times: np.ndarray | None = None
    features: np.ndarray | None = None
    label_delay: float | None = None
    """How long after its time an edge's label is known. With None, it never is."""


class EdgeInputs(NamedTuple):
    """What a relation's edges tell the nodes that they lead to, besides how many they are."""

    widths: Mapping[str, int]
    """The width of each of `features`, `labels` and `reversed` that the relation's data has."""
    ages: bool
    """Whether they tell how long before the seed's time they were."""
    label_delay: float | None = None
    """How long after its time an edge's label may be told. With None, it may be told at once."""


class Hop(NamedTuple):
    """The part of the schema that one layer touches."""

    targets: tuple[str, ...]
    relations: tuple[Relation, ...]
    sources: tuple[str, ...]
    """The types that the layer reads. `targets` come first, as a node's own row is an input."""


class Decoding(NamedTuple):
    """How int8 features are decoded: as `row * scale + offset`. Both are float32, [width]."""

    scale: np.ndarray
    offset: np.ndarray


@dataclass(frozen=True)
class TypedGraph:
    """A graph with typed nodes and edges, with its features and what is to be predicted on it."""

    key: str
    """The prepared graph's name, before any split or reduction. It keys what is derived from it."""
    num_nodes: Mapping[str, int]
    adjacency: Mapping[Relation, Adjacency]
    features: Mapping[str, FeatureRows]
    """The [nodes, width] features of each type that has any. The other types have learned rows."""
    target: Target
    decodings: Mapping[str, Decoding] = field(default_factory=dict)
    """The decoding of each type whose features are int8."""
    checksums: Mapping[str, str] = field(default_factory=dict)
    """Each part's checksum as it was prepared. Unlike the key, they are equal on all machines."""
    user_ids: Mapping[str, pd.Index] = field(default_factory=dict)
    """The nodes' ids in the user's files, for the types whose ids are not their positions."""
    encoding: Encoding = field(default_factory=Encoding)
    """What the reader learned from these files, and needs to read a later copy alike."""
    notes: Sequence[str] = ()
    """Messages that tell the user how the reader understood the files."""
    warnings: Sequence[str] = ()
    """Messages about what the reader may have misunderstood."""
    amounts: Target | None = None
    """The nodes' labels as numbers, where they can be read so."""
    edge_data: Mapping[Relation, Mapping[str, np.ndarray]] = field(default_factory=dict)
    """Each relation's arrays of values for its edges, in the order of the adjacency's indices.

    They are any of `times`, which ascend for each node; `weights`; and `weight_sums`, which has
    the sum of the weights before each edge, and then the sum of all. A job adds the arrays that
    `edge_inputs` names.
    """
    edge_lists: Mapping[Relation, EdgeList] = field(default_factory=dict)
    """The relations that are also kept in the user's order, so that edges can be predicted."""
    also_learned: tuple[str, ...] = ()
    """The types that have a learned row beside their features."""
    whole: "TypedGraph | None" = None
    """The graph as it was prepared, if edges have been held out of this one."""
    node_times: Mapping[str, np.ndarray] = field(default_factory=dict)
    """When each node came to be, for the types that say. No edge is earlier than its ends."""
    edge_inputs: Mapping[Relation, EdgeInputs] = field(default_factory=dict)
    """The relations whose edges are inputs of a job's model."""
    num_strangers: Mapping[str, int] = field(default_factory=dict)
    """How many of a type's last nodes stand for ids that were asked about, and are unknown."""

    @property
    def plain(self) -> "TypedGraph":
        """The graph without any stored tables, which `graph/stored.py` adds."""
        return self

    @property
    def stored_types(self) -> dict[str, str]:
        """For each stored table, the node type whose nodes have its rows."""
        return {}

    @property
    def samples(self) -> bool:
        """Whether the job's model reads any rows but those of its seeds."""
        return True

    def input_tables(self, layers: int) -> list[str]:
        """Return the node types and the stored tables whose rows a batch may read."""
        return [*self.hops(layers)[0].sources, *self.stored_types]

    def num_known(self, node_type: str) -> int:
        """Return the number of a type's nodes, without the strangers."""
        return self.num_nodes[node_type] - self.num_strangers.get(node_type, 0)

    def ids(self, node_type: str) -> pd.Index:
        """Return each node's id in the user's files."""
        return self.user_ids.get(node_type, pd.RangeIndex(self.num_nodes[node_type]))

    def seed_ids(self, target: Target) -> pd.Index:
        """Return what tells a task's seeds in any copy of the graph: node ids, with any times."""
        ids = self.ids(target.node_type)
        if target.rows is None:
            return ids
        node_ids = pa.array(ids).take(target.rows.nodes).cast(pa.large_string())
        times = pa.array(target.rows.times).cast(pa.large_string())
        joined = pc.binary_join_element_wise(node_ids, times, pa.scalar(" at ", pa.large_string()))
        return pd.Index(pd.arrays.ArrowExtensionArray(joined))

    @property
    def timed_relations(self) -> list[Relation]:
        """The relations whose edges have times."""
        return [relation for relation, data in self.edge_data.items() if "times" in data]

    @cached_property
    def time_range(self) -> tuple[float, float]:
        """The time of the earliest edge, and the present, which is just after the latest edge."""
        times = [data["times"] for data in self.edge_data.values() if len(data.get("times", ()))]
        first = min((array.min() for array in times), default=0.0)
        last = max((array.max() for array in times), default=0.0)
        return float(first), float(np.nextafter(last, np.inf))

    @property
    def label(self) -> str:
        """The readable part of the key, without its digest."""
        return self.key.split("-")[0]

    @property
    def homogeneous(self) -> bool:
        """Whether the graph has one node type and one relation."""
        return len(self.num_nodes) == len(self.adjacency) == 1

    def input_widths(self, embedding_dim: int) -> dict[str, int]:
        """Return the width of each type's features and its learned row together."""
        widths = dict.fromkeys(self.num_nodes, 0)
        widths |= {name: rows.shape[1] for name, rows in self.features.items()}
        for name in self.learned_types:
            widths[name] += embedding_dim
        return widths

    @property
    def featureless(self) -> list[str]:
        """The node types that have no features."""
        return [name for name in self.num_nodes if name not in self.features]

    @property
    def learned_types(self) -> list[str]:
        """The node types that have learned rows, be it in place of features or beside them."""
        return [t for t in self.num_nodes if t not in self.features or t in self.also_learned]

    def learned_key(self, node_type: str) -> str:
        """Return the key of a type's learned rows among a batch's input rows."""
        return beside_features(node_type) if node_type in self.also_learned else node_type

    def with_held_out_edges(self) -> "TypedGraph":
        """Return the graph with the edges that were held out of it back in their relations."""
        whole = self.whole
        if whole is None:
            return self
        adjacency = {relation: whole.adjacency[relation] for relation in self.adjacency}
        edge_data = {
            relation: {name: whole.edge_data[relation][name] for name in data}
            for relation, data in self.edge_data.items()
            if data
        }
        return replace(self, adjacency=adjacency, edge_data=edge_data, whole=None)

    def with_rolling_history(self) -> "TypedGraph":
        """Return the graph in which each seed sees all timed edges before it, held out or not."""
        whole = self.whole or self
        holders = self.target.edges.holders if self.target.edges else ()
        timed = [r for r in self.adjacency if "times" in whole.edge_data.get(r, ())]
        timed = [relation for relation in timed if relation not in holders]
        return replace(
            self,
            adjacency={**self.adjacency, **{r: whole.adjacency[r] for r in timed}},
            edge_data={**self.edge_data, **{r: whole.edge_data[r] for r in timed}},
            target=replace(self.target, rolling=True),
            whole=None,
        )

    def without_weights(self) -> "TypedGraph":
        """Return the graph with every edge counting once, whatever weight it had."""
        unweighted = {
            relation: {name: data[name] for name in data if name not in ("weights", "weight_sums")}
            for relation, data in self.edge_data.items()
        }
        return replace(self, edge_data=unweighted)

    @property
    def weighted(self) -> bool:
        """Whether any relation has edge weights."""
        return any("weights" in data for data in self.edge_data.values())

    @property
    def num_edges(self) -> int:
        """The number of edges in all relations, reverses included."""
        return sum(len(adjacency.indices) for adjacency in self.adjacency.values())

    @property
    def split(self) -> Split:
        """The target's split, which must have been chosen."""
        if self.target.split is None:
            raise ValueError("no split has been chosen for this graph")
        return self.target.split

    def out_degrees(self, node_type: str) -> np.ndarray:
        """Return each node's out-degree, summed over all relations."""
        degrees = np.zeros(self.num_nodes[node_type], np.int64)
        for relation, (_, sources) in self.adjacency.items():
            if relation.source == node_type:
                np.add.at(degrees, sources, 1)
        return degrees

    def hops(self, layers: int) -> list[Hop]:
        """Return the types and relations that each layer touches, the input layer's first.

        A layer touches only what can still reach the predicted types.
        """
        hops: list[Hop] = []
        targets = self.target.seed_types
        for _ in range(layers):
            relations = tuple(r for r in self.adjacency if r.target in targets)
            sources = tuple(dict.fromkeys([*targets, *(r.source for r in relations)]))
            hops.insert(0, Hop(targets, relations, sources))
            targets = sources
        return hops

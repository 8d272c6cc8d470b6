"""What a cache policy is told, and what it answers. A policy moves nothing."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

import numpy as np

from quietgnn.errors import QuietGNNError
from quietgnn.graph.graph import TypedGraph
from quietgnn.kernels.adam import state_width
from quietgnn.sampling.batches import Sampling
from quietgnn.store.cache.index import index_bytes_per_row
from quietgnn.store.cache.profile import Profile


class RowClass(Enum):
    """A kind of row, and how it is held. The values are MeCache's letters."""

    FEATURES = "R"
    """Read-only feature rows, held on every rank."""
    OWNED_FEATURES = "R-owner"
    """Feature rows on their owner alone, which sends them to its peers. See `Problem.striped`."""
    EMBEDDINGS = "E"
    """Learned rows that are held on every rank, and kept current by their owner."""
    OWNED_EMBEDDINGS = "E-owner"
    """Learned rows on their owner alone, written through to the host: EMBEDDINGS' alternative."""
    OPTIMIZER = "O"
    """Adam's moments and step count, on the owner alone."""

    @property
    def replicated(self) -> bool:
        """Tell whether every rank holds a cached row of this class."""
        return self in (RowClass.FEATURES, RowClass.EMBEDDINGS)

    @property
    def purpose(self) -> str:
        """Return the ledger's name for these rows."""
        return {"R": "features", "E": "embeddings", "O": "optimizer"}[self.value[0]]


class Table(NamedTuple):
    """One class of rows of one node type."""

    row_class: RowClass
    node_type: str


Contents = Mapping[Table, np.ndarray]
"""The distinct node ids held of each table, over all ranks. Node v's owner is rank v mod ranks."""


def ids_by_type(contents: Contents, row_class: RowClass) -> dict[str, np.ndarray]:
    """Return the ids that are held in one class, for each node type that has any."""
    return {
        table.node_type: ids
        for table, ids in contents.items()
        if table.row_class is row_class and len(ids)
    }


class EmbeddingLayout(NamedTuple):
    """The learned tables that can be cached."""

    num_nodes: Mapping[str, int]
    width: int


NO_EMBEDDINGS = EmbeddingLayout({}, 0)


class LinkSpeeds(NamedTuple):
    """The speeds of the links that rows cross, in bytes a second."""

    host_read: float
    host_write: float
    peer: float


@dataclass(frozen=True)
class Problem:
    """All that a cache policy is told when it chooses its rows."""

    graph: TypedGraph
    layout: EmbeddingLayout
    ranks: int
    budget_bytes: int
    """The bytes that each rank may spend, the index included."""
    speeds: LinkSpeeds
    profile: Profile
    near: Mapping[str, np.ndarray] = field(default_factory=dict)
    """A mask, by type, of the rows that never cross the link, and so are not worth caching."""
    sampling: Sampling | None = None
    rank: int | None = None
    """The rank whose batches the cache serves. None stands for all ranks."""
    held: Mapping[str, np.ndarray] = field(default_factory=dict)
    """The ascending ids, by type, that an `EpochPolicy` holds now and can keep for free."""
    striped: bool = False
    """Whether features are cached as OWNED_FEATURES, and not on every rank."""
    on_device: Collection[str] = ()
    """The types whose features need no cache, such as those that all lie on the device."""

    def tables(self) -> list[Table]:
        """Return the tables that could be cached, of the node types that the model reads."""
        feature_class = RowClass.OWNED_FEATURES if self.striped else RowClass.FEATURES
        learnable = [c for c in RowClass if c.purpose != "features"]
        featured = [name for name in self.graph.features if name not in self.on_device]
        tables = [Table(feature_class, name) for name in featured]
        for name in self.layout.num_nodes:
            tables += [Table(row_class, name) for row_class in learnable]
        return [table for table in tables if table.node_type in self.profile.reads]

    def row_bytes(self, table: Table) -> int:
        """Return the bytes of one row of a table. Embeddings and their state are float32."""
        if table.row_class.purpose == "features":
            rows = self.graph.features[table.node_type]
            return int(rows.shape[1] * rows.itemsize)
        width = self.layout.width
        return 4 * (state_width(width) if table.row_class is RowClass.OPTIMIZER else width)

    def slot_bytes(self, table: Table) -> int:
        """Return the bytes that one row takes from the budget of each rank that holds it."""
        return self.row_bytes(table) + index_bytes_per_row(self.graph.num_nodes[table.node_type])

    def bytes_by_rank(self, contents: Contents) -> np.ndarray:
        """Return the bytes that `contents` take from each rank's budget."""
        used = np.zeros(self.ranks, np.int64)
        for table, ids in contents.items():
            owned = np.bincount(ids % self.ranks, minlength=self.ranks)
            used += self.slot_bytes(table) * (len(ids) if table.row_class.replicated else owned)
        return used

    def check(self, contents: Contents) -> None:
        """Refuse an answer that would overrun the budget, or hold a row twice or an unknown one."""
        used = self.bytes_by_rank(contents).max()
        if used > self.budget_bytes:
            raise QuietGNNError(
                f"The cache policy chose {used} bytes for a budget of {self.budget_bytes}."
            )
        for (row_class, name), ids in contents.items():
            if len(ids) and not 0 <= ids.min() <= ids.max() < self.graph.num_nodes[name]:
                raise QuietGNNError(f"The cache policy chose a row that '{name}' does not have.")
            if row_class is RowClass.OWNED_FEATURES and not self.striped:
                raise QuietGNNError("Only cache=striped holds OWNED_FEATURES. Choose FEATURES.")
            if row_class is RowClass.EMBEDDINGS:
                ids = np.append(ids, contents.get(Table(RowClass.OWNED_EMBEDDINGS, name), []))
            if (np.diff(np.sort(ids)) == 0).any():
                raise QuietGNNError(f"The cache policy chose a row of '{name}' twice.")


class FixedPolicy(ABC):
    """A cache policy that chooses its rows once. Any class with such a `choose` serves as one.

    Example:
        class MostRead(FixedPolicy):
            def choose(self, problem):
                table = Table(RowClass.FEATURES, "paper")
                reads = problem.profile.reads["paper"]
                return fill(problem, [Candidates(table, np.arange(len(reads)), reads)])
    """

    @abstractmethod
    def choose(self, problem: Problem) -> Contents:
        """Return the ids to hold of each table, within the budget that `problem` gives."""

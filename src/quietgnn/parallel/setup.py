"""The interface of a parallel strategy, and the setup that a strategy builds itself from."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np

from quietgnn.comm.runtime import Runtime
from quietgnn.graph.graph import TypedGraph
from quietgnn.graph.partition import NamedPartitioner
from quietgnn.graph.shards import Shard
from quietgnn.kernels.adam import state_width
from quietgnn.models.network import Network, Shape
from quietgnn.options import Choices
from quietgnn.parallel.algorithm import Algorithm
from quietgnn.parallel.residence import NO_RESIDENTS, Residents
from quietgnn.sampling.batches import Sampling
from quietgnn.storage import spill
from quietgnn.store.cache.budget import Budget
from quietgnn.store.cache.future import ScheduledPolicy
from quietgnn.store.cache.policy import EmbeddingLayout, FixedPolicy
from quietgnn.store.cache.speeds import TypedSpeeds
from quietgnn.store.cache.striped import Striped
from quietgnn.store.initial import InitialRows
from quietgnn.tasks.base import Task


@dataclass(frozen=True)
class Caching:
    """The job's cache settings."""

    policy: FixedPolicy | ScheduledPolicy
    budget: Budget
    profile_epochs: int | None
    """How many epochs of reads to profile, or None for the default."""
    speeds: TypedSpeeds


@dataclass(frozen=True)
class Setup:
    """The parts and settings of a job that a strategy needs, before any rows are loaded."""

    graph: TypedGraph
    task: Task
    shape: Shape
    sampling: Sampling
    caching: Caching | None
    sparse_lr: float
    """The learning rate of the embeddings."""
    epochs: int
    """The number of epochs to train, which is 0 in a job that only predicts."""
    prefetch: int
    runtime: Runtime
    find_partitioner: Callable[[str], NamedPartitioner]
    """Returns the partitioner of a name that `parallel.partitioner` may have."""
    rows_on: str
    """The value of `train.rows_on`."""
    disk_budget: Budget
    sync_every: int = 1
    """The value of `train.sync_every`."""
    mix_classes: bool = True
    """The value of `train.mix_classes`."""
    residents: Residents = NO_RESIDENTS
    """The tables that live on the device, once the strategy has chosen them."""
    memory_cache: Caching | None = None
    """A rank's cache in host memory, once the strategy has found that features stay on disk."""

    @property
    def ranks(self) -> int:
        """The job's number of ranks. While preparing, one process stands in for them all."""
        return self.sampling.schedule.ranks

    @property
    def exchange_period(self) -> int:
        """The most steps that the ranks take alone. With 1, they sum their gradients instead.

        They do so on a single rank, and if an epoch has a single step, where waiting saves nothing.
        """
        return min(self.sync_every, self.sampling.steps_per_epoch) if self.ranks > 1 else 1

    def read_types(self, featured: bool) -> list[str]:
        """Return the model's input types that have features if `featured`, or else learned rows."""
        wanted = self.graph.features if featured else self.graph.learned_types
        return [name for name in self.graph.input_tables(self.shape.layers) if name in wanted]

    @property
    def plain(self) -> "Setup":
        """The setup without stored tables, and with the features that they are made from."""
        return replace(self, graph=self.graph.plain)

    @property
    def embedding_layout(self) -> EmbeddingLayout:
        """The sizes of the embedding tables that the model reads."""
        counts = {name: self.graph.num_nodes[name] for name in self.read_types(featured=False)}
        return EmbeddingLayout(counts, self.shape.embedding_dim)

    def initial_rows(self) -> InitialRows:
        """Return the learned rows' first values. An edge's end without training edges has zeros."""
        target, unseen = self.graph.target, {}
        if target.edges and target.split:
            unseen = {name: np.ones(self.graph.num_nodes[name], bool) for name in target.seed_types}
            for chunk in spill.chunks(len(target.split.train)):
                sources, targets = target.edges.pairs[:, target.split.train[chunk]]
                unseen[target.edges.relation.source][sources] = False
                unseen[target.edges.relation.target][targets] = False
        return InitialRows(self.sampling.schedule.seed, unseen)

    @property
    def learned_bytes(self) -> int:
        """The size of the embeddings that the model reads, with their optimizer state."""
        return self._embedding_bytes(self.read_types(featured=False))

    @property
    def learned_bytes_per_rank(self) -> int:
        """A rank's share of `learned_bytes`, and a third more for its copy of the best epoch."""
        return 4 * self.learned_bytes // 3 // self.ranks

    @property
    def topology_bytes(self) -> int:
        """The size of the graph's edges, which a machine's ranks share."""
        return sum(array.nbytes for arrays in self.graph.adjacency.values() for array in arrays)

    @property
    def stored_bytes(self) -> int:
        """The size of all row tables, which is what a cache budget's share refers to."""
        return self._feature_bytes + self._embedding_bytes(self.graph.learned_types)

    @property
    def striped(self) -> bool:
        """Whether the cache spreads its features over several ranks."""
        policy = self.caching.policy if self.caching else None
        return isinstance(policy, Striped) and self.ranks > 1

    @property
    def cacheable_bytes(self) -> int:
        """The size of all rows that one rank's cache could hold, however large its budget."""
        return self._feature_bytes // self.ranks if self.striped else self.stored_bytes

    @property
    def _feature_bytes(self) -> int:
        return sum(table.nbytes for table in self.graph.features.values())

    def _embedding_bytes(self, types: Sequence[str]) -> int:
        """Return the size of these types' float32 embeddings, with their optimizer state."""
        width = self.shape.embedding_dim
        return 4 * (width + state_width(width)) * sum(self.graph.num_nodes[t] for t in types)


class Footprint(NamedTuple):
    """The bytes that a rank holds throughout, by what they are. Mapped files are left out."""

    host: dict[str, int]
    device: dict[str, int]


class Strategy(ABC):
    """An option of the `parallel` group."""

    default_ranks: ClassVar[int] = 1
    """How many ranks to start when neither the user nor a launcher gives a number."""
    full_graph: ClassVar[bool] = False
    """Whether each step trains on the whole graph, and not on a sampled batch."""

    @property
    def samples_on_device(self) -> bool:
        """Whether batches may be sampled on the device."""
        return False

    def refusals(self, choices: Choices) -> Iterator[str]:
        """Yield a message for each of the job's other options that this strategy cannot go with."""
        return iter(())

    def check(self, ranks: int) -> None:  # noqa: B027
        """Raise, before any work, if these settings cannot run on that many ranks."""

    def partitioning(self, ranks: int) -> tuple[int, str] | None:
        """Return the number of parts and the partitioner's name, or None for no partition."""
        return None

    def shards(self, setup: Setup, rank: int) -> list[Shard]:
        """Return all the feature rows that `rank` reads. Strategies that partition define this."""
        raise NotImplementedError

    def footprint(self, setup: Setup, dense_bytes: int) -> Footprint:
        """Estimate a rank's memory without allocating it. `dense_bytes` is the model's size."""
        # The parameters, their gradients, and Adam's two moments.
        device = {"the model and its optimizer": 4 * dense_bytes}
        if setup.caching:
            free_bytes = setup.runtime.bus.free_bytes()
            budget = setup.caching.budget.resolve(setup.stored_bytes, free_bytes)
            device["the cache"] = min(budget, setup.cacheable_bytes)
        host = {"embeddings and their optimizer": setup.learned_bytes_per_rank}
        return Footprint(host, device)

    @abstractmethod
    def prepare(self, setup: Setup) -> None:
        """Make, in one process, all that any rank would make once and keep in `work_dir`."""

    @abstractmethod
    def build(self, setup: Setup, model: Network) -> Algorithm:
        """Load this rank's rows, and return the algorithm that trains `model`. Collective."""

"""A way to train, and what it is given to build itself from."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from quietgnn.cache.budget import Budget
from quietgnn.cache.future import ScheduledPolicy
from quietgnn.cache.policy import Policy
from quietgnn.graph.graph import Graph
from quietgnn.models.base import Model
from quietgnn.parallel.algorithm import Algorithm, Runtime
from quietgnn.sampling.block import Sampler
from quietgnn.sampling.schedule import Schedule


@dataclass(frozen=True)
class Sampling:
    sampler: Sampler
    schedule: Schedule
    fanout: Sequence[int]
    eval_fanout: Sequence[int]
    prefetch: int


@dataclass(frozen=True)
class Caching:
    policy: Policy | ScheduledPolicy
    budget: Budget
    profile_epochs: int | None
    host_speed: float | None
    peer_speed: float | None
    """Both in bytes a second. None leaves a speed to `link_speeds`."""


@dataclass(frozen=True)
class Setup:
    graph: Graph
    model: Model
    sampling: Sampling
    caching: Caching | None
    sparse_lr: float
    epochs: int
    runtime: Runtime

    @property
    def ranks(self) -> int:
        """The job's. While preparing, one process stands in for them all."""
        return self.sampling.schedule.ranks

    def read_types(self, featured: bool) -> list[str]:
        """The types with or without features whose rows the model reads."""
        types = self.graph.hops(self.model.shape.layers)[0].sources
        return [name for name in types if (name in self.graph.features) == featured]


class Strategy(ABC):
    """An option of the `parallel` group."""

    default_ranks: ClassVar[int] = 1
    """How many to start when neither the user nor a launcher has said."""
    full_graph: ClassVar[bool] = False

    def check(self, ranks: int) -> None:  # noqa: B027
        """Raise, before any work, if these settings cannot run on that many ranks."""

    @abstractmethod
    def prepare(self, setup: Setup) -> None:
        """In one process, make all that any rank would make once and keep in `work_dir`."""

    @abstractmethod
    def build(self, setup: Setup) -> Algorithm:
        """Collective."""

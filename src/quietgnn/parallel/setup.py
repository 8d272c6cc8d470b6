"""What a way to train is given to build itself from."""

from collections.abc import Sequence
from dataclasses import dataclass

from quietgnn.cache.budget import Budget
from quietgnn.cache.future import ScheduledPolicy
from quietgnn.cache.policy import Policy
from quietgnn.graph.graph import Graph
from quietgnn.models.base import Model
from quietgnn.parallel.algorithm import Runtime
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

"""The rows that a rank will need, known because sampling is a pure function."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np

from quietgnn.comm.peers import Peers
from quietgnn.sampling.block import Sampler
from quietgnn.sampling.schedule import Schedule
from quietgnn.store.cache.fixed import Shelves
from quietgnn.store.features import FeatureCache
from quietgnn.tracking.timers import Timers

Needs = dict[str, np.ndarray]
"""By type, the distinct rows of one step that lie beyond the link."""


@dataclass(frozen=True)
class Future:
    """It samples each step anew and keeps nothing, so its memory is that of one batch."""

    shelves: Shelves
    sampler: Sampler
    schedule: Schedule
    fanout: Sequence[int]
    nodes: np.ndarray
    epochs: int
    rank: int
    timers: Timers

    @property
    def steps_per_epoch(self) -> int:
        return self.schedule.training_steps(self.nodes)

    def needs(self, epoch: int) -> Iterator[Needs]:
        holders = self.shelves.home.holders
        for step in self.schedule.training(self.nodes, epoch):
            with self.timers.phase("enumerate"):
                ids = self.sampler.sample(step.seeds[self.rank], self.fanout, step.key)[0].sources
                far = {t: ids[t].compress(holders(t, ids[t]) >= 0) for t in self.shelves.tables}
            yield far


@runtime_checkable
class ScheduledPolicy(Protocol):
    """A policy whose contents follow the schedule. It holds features only."""

    def open(self, future: Future, peers: Peers) -> FeatureCache:
        """Collective."""

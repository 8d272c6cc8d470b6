"""The rows that a rank will need, known because sampling is a pure function."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np

from quietgnn.comm.peers import Peers
from quietgnn.sampling.batches import Sampling
from quietgnn.store.base import Store
from quietgnn.tracking.timers import Timers

Needs = dict[str, np.ndarray]
"""By type, the distinct rows of one step that lie beyond the link."""


@dataclass(frozen=True)
class Future:
    """It samples each step anew and keeps nothing, so its memory is that of one batch."""

    home: Store
    sampling: Sampling
    epochs: int
    rank: int
    timers: Timers

    def needs(self, epoch: int) -> Iterator[Needs]:
        home = self.home
        for step in self.sampling.steps(epoch):
            with self.timers.phase("enumerate"):
                ids = self.sampling.inputs(step, self.rank)
                far = {t: ids[t].compress(home.holders(t, ids[t]) >= 0) for t in home.shapes}
            yield far


@runtime_checkable
class ScheduledPolicy(Protocol):
    """A policy whose contents follow the schedule. It holds features only."""

    def open(self, future: Future, budget_bytes: int, peers: Peers) -> Store:
        """A cache around `future.home`. Collective."""

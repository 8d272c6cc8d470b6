"""All that decides a job's batches."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from quietgnn.sampling.block import Sampler
from quietgnn.sampling.schedule import Schedule, Step


@dataclass(frozen=True)
class Sampling:
    seeds: np.ndarray
    """Those of training."""
    schedule: Schedule
    sampler: Sampler
    fanout: Sequence[int]
    eval_fanout: Sequence[int]

    @property
    def steps_per_epoch(self) -> int:
        return self.schedule.training_steps(self.seeds)

    def steps(self, epoch: int) -> list[Step]:
        return self.schedule.training(self.seeds, epoch)

    def inputs(self, step: Step, rank: int) -> dict[str, np.ndarray]:
        """By type, the nodes whose rows a rank reads in a step of training."""
        sources = self.sampler.sample(step.seeds[rank], self.fanout, step.key)[0].sources
        return {name: self.sampler.topology.read_back(ids) for name, ids in sources.items()}

    def rescheduled(self, **changes: Any) -> "Sampling":
        return replace(self, schedule=replace(self.schedule, **changes))

"""All that decides a job's batches."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from quietgnn.sampling.block import Block
from quietgnn.sampling.sampler import Sampler
from quietgnn.sampling.schedule import Schedule, Step, Steps
from quietgnn.sampling.seeding import Query, Seeding


@dataclass(frozen=True)
class Sampling:
    """Everything that decides a job's batches: its seeds, schedule, sampler and fan-outs."""

    seeds: np.ndarray
    """The training seeds."""
    seeding: Seeding
    """The rule that turns training seeds into queries."""
    schedule: Schedule
    sampler: Sampler
    fanout: Sequence[int]
    eval_fanout: Sequence[int]
    owners: Mapping[str, np.ndarray] | None = None
    """The owning rank of each node, by type, if seeds go to their owners."""
    sampler_version: Sequence[object] = ()
    """The class, the parameters and the source of a user's sampler, for whatever is cached."""

    @cached_property
    def steps_per_epoch(self) -> int:
        return self.schedule.training_steps(self.seeds)

    def steps(self, epoch: int) -> Steps:
        """Return the training steps of an epoch."""
        return self.schedule.training(self.seeds, epoch)

    def evaluation(self, seeds: np.ndarray, seeding: Seeding) -> Steps:
        """Return the steps that evaluate `seeds`, which `seeding` interprets."""
        owners = None if self.owners is None else seeding.owners(self.owners)
        return replace(self.schedule, owners=owners, **seeding.order._asdict()).evaluation(seeds)

    def query(self, step: Step, rank: int, seeding: Seeding | None = None) -> Query:
        """Return a rank's query for a step. `seeding` is by default that of training."""
        return replace((seeding or self.seeding).query(step, rank), drift=step.drift)

    def blocks(self, step: Step, rank: int) -> list[Block]:
        """Sample a rank's blocks for a training step."""
        first, *others = self.sampler.sample(self.query(step, rank), self.fanout, step.key)
        return [first.with_stored(self.sampler.graph.stored_types), *others]

    def inputs(self, step: Step, rank: int) -> dict[str, np.ndarray]:
        """Return, by type, the nodes whose rows a rank reads in a training step."""
        sources, _ = self.blocks(step, rank)[0].distinct_sources(self.sampler.graph.num_nodes)
        return {name: self.sampler.topology.read_back(ids) for name, ids in sources.items()}

    def seed_chances(self, rank: int | None = None) -> dict[str, np.ndarray]:
        """Return, by type, the share of the first epoch's batches that compute each node.

        The batches are those of one `rank`, or by default those of all.
        """
        ranks = range(self.schedule.ranks) if rank is None else [rank]
        batches = list(product(self.steps(0), ranks))
        num_nodes = self.sampler.topology.graph.num_nodes
        counts = {name: np.zeros(size) for name, size in num_nodes.items()}
        for step, batch_rank in batches:
            for name, ids in self.query(step, batch_rank).nodes.items():
                counts[name][ids] += 1
        return {name: node_counts / len(batches) for name, node_counts in counts.items()}

    def rescheduled(self, **changes: Any) -> "Sampling":
        """Return a copy whose schedule has these fields changed."""
        return replace(self, schedule=replace(self.schedule, **changes))

    def partitioned(self, owners: Mapping[str, np.ndarray]) -> "Sampling":
        """Return a copy in which each seed goes to its owner, given each type's nodes' owners."""
        return replace(self.rescheduled(owners=self.seeding.owners(owners)), owners=owners)

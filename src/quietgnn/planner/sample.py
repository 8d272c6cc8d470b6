"""Which ranks and steps of a mini-batch job are walked through."""

from dataclasses import dataclass, replace

import numpy as np

from quietgnn.parallel.caching import profile_epochs
from quietgnn.parallel.setup import Setup
from quietgnn.sampling.batches import Sampling
from quietgnn.sampling.schedule import Step
from quietgnn.store.cache.future import ScheduledPolicy

EDGE_BUDGET = 3e8
"""About how many sampled edges a plan looks at."""
_MOST_BATCHES = 2000
"""The most batches that a plan takes at the whole `EDGE_BUDGET`, however small they are."""
_LEAST_BATCHES = 24
_LEAST_SCHEDULED_STEPS = 8
"""The fewest steps to which an epoch is cut under a scheduled cache."""
_MOST_EPOCHS = 3
"""How many epochs are walked. A cache has settled by then, and the last stands for the rest."""
_MOST_PROFILED_RANKS = 8
"""The most ranks of a large job that are walked if each needs a profile for its cache."""
_PROFILED_PER_WALKED = 4
"""How many batches a profile may take, for each that the plan can afford to walk."""
_COUNTED_EDGES = 4e7
"""About how many sampled edges a count looks at, unless its cache is scheduled."""
_COUNTED_BATCHES = 600
"""The most batches that such a count takes of an epoch, however small they are."""


@dataclass(frozen=True)
class Sample:
    """The ranks, epochs and steps of a job that are walked, and that stand for all of it."""

    setup: Setup
    """The job, whose epochs may have been cut to fewer steps."""
    ranks: list[int]
    epochs: int
    """How many of the first epochs are walked."""
    step_weights: dict[int, float]
    """Each step that is taken in each of those epochs, and how many steps it stands for."""
    affordable_batches: int
    """How many batches the plan can afford, over all ranks and epochs."""
    validation_steps: int = 2
    """How many steps of a validation are walked."""

    @classmethod
    def choose(cls, setup: Setup, edge_budget: float, all_ranks: bool) -> "Sample":
        """Return a plan's sample, which has about `edge_budget` sampled edges.

        With `all_ranks`, no rank is left out, as where one's traffic depends on the others'.
        """
        sampling = setup.sampling
        most_batches = _MOST_BATCHES * (edge_budget / EDGE_BUDGET) ** 0.5
        batches = int(np.clip(edge_budget / _batch_edges(sampling), _LEAST_BATCHES, most_batches))
        steps = sampling.steps_per_epoch
        num_ranks = setup.ranks
        epochs = min(_MOST_EPOCHS, setup.epochs)

        if _has_scheduled_cache(setup):
            # It goes through consecutive steps, and samples each twice.
            batches_per_epoch = batches // (2 * epochs)
            if not all_ranks:
                num_ranks = int(np.clip(batches_per_epoch // steps, min(2, num_ranks), num_ranks))
            taken = min(steps, max(_LEAST_SCHEDULED_STEPS, batches_per_epoch // num_ranks))
            if taken < steps:
                setup = replace(setup, sampling=sampling.rescheduled(steps_per_epoch=taken))
            weights = dict.fromkeys(range(taken), steps / taken)
        else:
            if num_ranks * steps * epochs > batches:
                epochs = 1
                if not all_ranks:
                    most_ranks = _MOST_PROFILED_RANKS if setup.caching else batches // 2
                    num_ranks = min(num_ranks, most_ranks)
            weights = _weighted_steps(steps, batches // (num_ranks * epochs))
        return cls(setup, evenly_spaced(setup.ranks, num_ranks), epochs, weights, batches)

    @classmethod
    def for_counting(cls, setup: Setup) -> "Sample":
        """Return a count's sample: all ranks, with the caches that training would have.

        A scheduled cache takes every step. A fixed one has the run's whole profile, and takes a
        few steps of the profiled epochs, and of one that it has not seen.
        """
        steps, ranks = setup.sampling.steps_per_epoch, setup.ranks
        if _has_scheduled_cache(setup):
            epochs = min(_MOST_EPOCHS, setup.epochs)
            taken = steps
        else:
            batches = int(_COUNTED_EDGES / _batch_edges(setup.sampling))
            epochs = min(setup.epochs, 1 + profile_epochs(setup) if setup.caching else _MOST_EPOCHS)
            if not setup.caching and ranks * steps > min(batches // epochs, _COUNTED_BATCHES):
                epochs = 1  # All epochs are alike, so a sample of one serves as well.
            taken = min(batches // epochs, _COUNTED_BATCHES) // ranks
        all_batches = ranks * steps * max(setup.epochs, profile_epochs(setup))
        weights = _weighted_steps(steps, taken)
        return cls(setup, list(range(ranks)), epochs, weights, all_batches, validation_steps=0)

    @property
    def represented_steps(self) -> float:
        """The number of steps that the walked ones stand for, which is that of a real epoch."""
        return sum(self.step_weights.values())

    def profiling_setup(self, num_ranks: int) -> Setup:
        """Return the setup, with its cache's profile cut to what is affordable for `num_ranks`."""
        setup, sampling = self.setup, self.setup.sampling
        assert setup.caching is not None
        steps = sampling.steps_per_epoch
        affordable_steps = max(1, _PROFILED_PER_WALKED * self.affordable_batches // num_ranks)
        epochs = int(np.clip(affordable_steps // steps, 1, profile_epochs(setup)))
        if affordable_steps < steps:
            sampling = sampling.rescheduled(steps_per_epoch=affordable_steps)
        caching = replace(setup.caching, profile_epochs=epochs)
        return replace(setup, sampling=sampling, caching=caching)

    def __str__(self) -> str:
        return (
            f"{len(self.step_weights)} of {round(self.represented_steps)} steps in {self.epochs} "
            f"of {self.setup.epochs} epochs, on {len(self.ranks)} of {self.setup.ranks} ranks"
        )


def _has_scheduled_cache(setup: Setup) -> bool:
    caches = filter(None, (setup.caching, setup.memory_cache))
    return any(isinstance(caching.policy, ScheduledPolicy) for caching in caches)


def _batch_edges(sampling: Sampling) -> int:
    """Return the number of edges in a typical batch, plus one so that it is never 0."""
    step = typical_step(sampling)
    blocks = sampling.blocks(step, step.busiest)
    return 1 + sum(len(edges.sources) for block in blocks for edges in block.edges.values())


def _weighted_steps(steps: int, taken: int) -> dict[int, float]:
    """Choose about `taken` of an epoch's `steps`, and return how many each stands for.

    The last step is smaller than the others, so it is always chosen, and stands for itself.
    """
    full_steps = evenly_spaced(steps - 1, max(1, taken - 1))
    weights = {step: (steps - 1) / len(full_steps) for step in full_steps}
    weights[steps - 1] = 1.0
    return weights


def typical_step(sampling: Sampling) -> Step:
    """Return a full step of the first epoch: the first, or the middle one if seeds are in order.

    In order of time, the first would see no edges.
    """
    steps = sampling.steps(0)
    number = (len(steps) - 1) // 2 if sampling.seeding.order.in_order else 0
    return steps[number]


def evenly_spaced(count: int, wanted: int) -> list[int]:
    """Return up to `wanted` numbers in `range(count)`, each in the middle of an equal share."""
    wanted = min(count, wanted)
    return [(2 * n + 1) * count // (2 * wanted) for n in range(wanted)]

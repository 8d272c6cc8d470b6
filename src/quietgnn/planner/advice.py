"""Which of the planned settings to advise, and what to type."""

import math
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from quietgnn.comm.peers import Peers
from quietgnn.launch.runner import Runner
from quietgnn.planner.candidates import Candidate
from quietgnn.planner.forecast import Cluster
from quietgnn.planner.plan import Forecast
from quietgnn.planner.trial import TOLERATED_POINTS, Score, run_trial, trial_settings
from quietgnn.tracking.console import Console

MODEL_ERROR = 0.05
"""Predicted times that are closer than this cannot be told apart."""
_SIMILAR_BYTES = 1.5
"""A setting that sends at most this many times the fewest bytes counts as equally sparing."""
_MOST_TRIALS = 3
"""How many of a family's best settings may be tried."""


class Planned(NamedTuple):
    """A candidate setting, with its forecast."""

    candidate: Candidate
    forecast: Forecast


def best_first(family: Sequence[Planned]) -> list[Planned]:
    """Return the settings in order of preference, as `_best_of` picks them one after another."""
    remaining = sorted(family, key=lambda planned: planned.forecast.run_seconds)
    ranking = []
    while remaining:
        best = _best_of(remaining)
        ranking.append(best)
        remaining = [planned for planned in remaining if planned is not best]
    return ranking


def _best_of(fastest_first: Sequence[Planned]) -> Planned:
    """Return the simplest of the settings that are about as fast as any, and about as sparing."""
    most_seconds = (1 + MODEL_ERROR) * fastest_first[0].forecast.run_seconds
    fast = [planned for planned in fastest_first if planned.forecast.run_seconds <= most_seconds]
    most_bytes = _SIMILAR_BYTES * min(planned.forecast.run_bytes for planned in fast)
    sparing = [planned for planned in fast if planned.forecast.run_bytes <= most_bytes]
    return min(sparing, key=lambda planned: planned.candidate.num_mechanisms)


def advised_setting(
    family: Sequence[Planned], references: Sequence[Planned], console: Console
) -> Planned | None:
    """Return the first setting that adds no loss, or whose trial comes close to the reference's.

    Args:
        family: The settings to choose from, the best first.
        references: Settings that add no loss, of which the best is the trials' reference. If there
            are none, nothing is tried.
        console: Where each trial's score is shown.
    """
    first_lossless = next((planned for planned in family if not planned.candidate.adds_loss), None)
    best = family[0]
    if best is first_lossless or not references or not best.candidate.config.train.evaluate:
        return first_lossless
    reference = best_first(references)[0]
    settings = trial_settings(reference.candidate.config, reference.forecast)
    with Runner(Peers()) as runner:

        def trial(candidate: Candidate) -> Score | str:
            score = run_trial(runner, candidate.config.updated(settings))
            console.say(f"Trial of {candidate.setting}: {score}")
            return score

        reference_score = trial(reference.candidate)
        if isinstance(reference_score, str):  # It failed, so there is nothing to compare with.
            return first_lossless
        for planned in family[:_MOST_TRIALS]:
            if planned is first_lossless:
                break
            score = trial(planned.candidate)
            if isinstance(score, str):
                continue
            # Rounded, so that a gap of exactly the tolerance passes.
            if round(score.points_below(reference_score), 6) <= TOLERATED_POINTS:
                return planned
    return first_lossless


class Payback(NamedTuple):
    """After how many epochs a one-off pass has saved what it cost. None stands for never."""

    beside: str
    """The setting without a pass that it is compared with."""
    epochs_by_time: int | None
    epochs_by_bytes: int | None


def payback(planned: Planned, others: Sequence[Planned]) -> Payback | None:
    """Compare a setting that stores sums with the most similar of the `others` that does not.

    That is the one which shares most options, and of those has fewest others. Returns None if the
    setting has no pass, or if all have one.
    """
    rivals = [x for x in others if not (x.forecast.load.one_off or x.candidate.full_graph)]
    if planned.forecast.load.one_off is None or not rivals:
        return None
    words = set(planned.candidate.setting.split())

    def likeness(rival: Planned) -> tuple[bool, int, int]:
        rival_words = set(rival.candidate.setting.split())
        same_way = rival.candidate.config.parallel.name == planned.candidate.config.parallel.name
        further = {word for word in rival_words - words if not word.endswith("=none")}
        return same_way, -len(further), len(rival_words & words)

    rival = max(rivals, key=likeness)
    costs = planned.forecast.one_off, planned.forecast.further_epoch, rival.forecast.further_epoch
    epochs = (
        max(1, math.ceil(once / (theirs - ours))) if theirs > ours else None
        for once, ours, theirs in zip(*costs, strict=True)
    )
    return Payback(rival.candidate.setting, *epochs)


def train_commands(candidate: Candidate, cluster: Cluster, config_dir: Path | None) -> list[str]:
    """Return the command that trains a candidate, for each machine.

    The commands have no `run_dir`, and no `link`, which in training would slow the loopback down.
    """
    config_flag = ["--config-dir", str(config_dir)] if config_dir else []
    overrides = [word for word in candidate.overrides if not word.startswith(("link=", "run_dir="))]
    train = shlex.join(["quietgnn", "train", *config_flag, *overrides])
    if cluster.machines == 1:
        return [train]
    return [
        f"torchrun --nnodes {cluster.machines} --node-rank {machine} --nproc-per-node {len(ranks)} "
        f"--master-addr FIRST_MACHINE -m {train}"
        for machine, ranks in enumerate(cluster.ranks_by_machine)
    ]

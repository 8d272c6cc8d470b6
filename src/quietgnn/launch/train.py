"""The `train` command, under any launcher."""

import os
from collections.abc import Callable, Sequence
from itertools import groupby
from pathlib import Path

from quietgnn.comm.peers import PeerLostError, Peers, join_world, launched
from quietgnn.config.components import build
from quietgnn.config.compose import Job
from quietgnn.config.schema import TrainConfig
from quietgnn.errors import QuietGNNError
from quietgnn.launch.agreement import agree_on_jobs
from quietgnn.launch.folders import choose_folders, remove_if_unused
from quietgnn.launch.slurm import adopt_slurm
from quietgnn.launch.sweep import attempt, together
from quietgnn.launch.workers import run_on_workers
from quietgnn.tracking.console import Console


def train(compose: Callable[[], list[Job]]) -> int:
    """Run the jobs that `compose` returns, and return the exit status."""
    # The ranks meet even if the config is bad: torchrun kills all as soon as one exits, and
    # rank 0 must have had its say by then.
    jobs, refusal = [], None
    try:
        jobs = compose()
    except QuietGNNError as error:
        refusal = error
    timeout = max(
        (job.config.train.timeout_seconds for job in jobs), default=TrainConfig.timeout_seconds
    )

    adopt_slurm(os.environ)
    with join_world(timeout) as world:
        console = Console(world.rank == 0)
        try:
            own = together(world, lambda: _check(jobs, refusal, world))
            agree_on_jobs(world, jobs)
            outcomes = _run(jobs, list(map(Path, world.share(own)[0])), world)
        except PeerLostError:
            raise
        except QuietGNNError as error:
            console.error(str(error))
            outcomes = [False]
        else:
            _report(jobs, outcomes, console)
        world.barrier()
    return 0 if all(outcomes) else 1


def _check(jobs: Sequence[Job], refusal: QuietGNNError | None, world: Peers) -> list[str]:
    """Settles each job's ranks. Returns, on rank 0, the jobs' folders."""
    if refusal:
        raise refusal
    for job in jobs:
        strategy = build(job.config.parallel)
        if job.config.ranks is None:
            job.config.ranks = world.size if launched() else strategy.default_ranks
            strategy.check(job.config.ranks)
        elif launched() and job.config.ranks != world.size:
            raise QuietGNNError(
                f"ranks={job.config.ranks}, but the launcher started {world.size}. "
                "Remove ranks, or start with python, which launches its own workers."
            )
    return list(map(str, choose_folders(jobs))) if world.rank == 0 else []


def _run(jobs: Sequence[Job], folders: Sequence[Path], world: Peers) -> list[bool]:
    outcomes = []
    work = zip(jobs, folders, strict=True)
    for ranks, batch in groupby(work, key=lambda item: item[0].config.ranks or world.size):
        if ranks == world.size:
            outcomes += [attempt(job, folder, world) for job, folder in batch]
        else:
            outcomes += run_on_workers(list(batch), ranks)
    if world.rank == 0:
        remove_if_unused(jobs, folders)
    return outcomes


def _report(jobs: Sequence[Job], outcomes: Sequence[bool], console: Console) -> None:
    if jobs[0].number is not None:
        console.say(f"\n{sum(outcomes)} of {len(jobs)} jobs finished.")
        for job, succeeded in zip(jobs, outcomes, strict=True):
            if not succeeded:
                console.error(f"Job {job.number} failed: {job.label}")

"""The `train` command, under any launcher."""

import os
from collections.abc import Callable, Sequence
from itertools import groupby
from pathlib import Path

from quietgnn.comm.failures import PeerLostError
from quietgnn.comm.peers import Peers
from quietgnn.comm.world import join_world, launched
from quietgnn.config.components import build
from quietgnn.config.compose import Job
from quietgnn.config.schema import TrainConfig
from quietgnn.errors import QuietGNNError
from quietgnn.job.agreement import agree_on_jobs
from quietgnn.job.folders import (
    choose_folders,
    earlier_folders,
    remember_folders,
    remove_if_unused,
)
from quietgnn.kernels.memory import share_one_heap
from quietgnn.launch.slurm import adopt_slurm
from quietgnn.launch.sweep import attempt, together
from quietgnn.launch.workers import Work, run_on_workers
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
    share_one_heap()
    with join_world(timeout) as world:
        console = Console(world.rank == 0)
        try:
            together(world, lambda: settle_ranks(jobs, world, refusal))
            agree_on_jobs(world, jobs)
            folders = _settle_folders(jobs, world)
        except PeerLostError:
            raise
        except QuietGNNError as error:
            console.error(str(error))
            failures: list[str | None] = [str(error)]
        else:
            failures = run_jobs(list(zip(jobs, folders, strict=True)), world)
            _report(jobs, failures, console)
            if world.rank == 0:
                remove_if_unused(jobs, folders)
        world.barrier()
    return int(any(failures))


def settle_ranks(jobs: Sequence[Job], world: Peers, refusal: QuietGNNError | None = None) -> None:
    if refusal:
        raise refusal
    if launched() and any(job.config.link for job in jobs):
        Console(world.rank == 0).warn("Under a launcher the link is the real one, and not shaped.")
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


def _settle_folders(jobs: Sequence[Job], world: Peers) -> list[Path]:
    """After a restart by torchrun, the jobs resume where they were."""
    if names := next(filter(None, world.share(earlier_folders())), None):
        for job in jobs:
            job.config.resume = True
    else:
        own = together(world, lambda: choose_folders(jobs) if world.rank == 0 else [])
        names = world.share(list(map(str, own)))[0]
    remember_folders(names)
    return list(map(Path, names))


def run_jobs(work: Work, world: Peers) -> list[str | None]:
    """Why each job failed, or None."""
    failures = []
    for (ranks, link), batch in groupby(
        work, lambda own: (own[0].config.ranks, own[0].config.link)
    ):
        if ranks == world.size:
            failures += [attempt(job, folder, world) for job, folder in batch]
        else:
            failures += run_on_workers(list(batch), ranks or 1, link)
    return failures


def _report(jobs: Sequence[Job], failures: Sequence[str | None], console: Console) -> None:
    if jobs[0].number is not None:
        console.say(f"\n{failures.count(None)} of {len(jobs)} jobs finished.")
    for job, failure in zip(jobs, failures, strict=True):
        if failure:
            console.error(
                failure if job.number is None else f"Job {job.number} failed: {job.label}"
            )

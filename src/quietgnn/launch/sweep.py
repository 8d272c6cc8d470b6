"""Runs jobs one after another on a group of ranks. One job's failure does not stop the next."""

import traceback
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from quietgnn.comm.agreement import agree
from quietgnn.comm.peers import PeerLostError, Peers
from quietgnn.config.compose import Job
from quietgnn.errors import QuietGNNError
from quietgnn.launch.assemble import select_device
from quietgnn.launch.job import run_job
from quietgnn.tracking.console import Console

Result = TypeVar("Result")


def attempt(job: Job, folder: Path, world: Peers) -> bool:
    """Whether the job succeeded on all ranks. If not, rank 0 has said why. Collective."""
    console = Console(world.rank == 0)
    if job.number is not None:
        console.say(f"\nJob {job.number}: {job.label}")
    try:
        device = together(world, lambda: select_device(job.config.device))
        agree(world, {"the device": device.type}, "Type device=cpu or device=cuda.")
    except QuietGNNError as error:
        console.error(str(error))
        return False

    try:
        with world.channel(device, job.config.train.timeout_seconds) as peers:
            run_job(job.config, folder, peers, device)
            peers.barrier()  # Nobody hangs up while another is still receiving.
        failure = None
    except Exception as error:
        failure = {"text": _describe(error), "secondary": isinstance(error, PeerLostError)}
    try:
        failures = [found for found in world.share(failure) if found]
    except PeerLostError as error:
        raise PeerLostError(failure["text"] if failure else str(error)) from None
    if failures:
        console.error(min(failures, key=lambda found: found["secondary"])["text"])
    return not failures


def together(world: Peers, action: Callable[[], Result]) -> Result:
    """Do something on each rank by itself, and fail on all if it fails on any."""
    try:
        result = action()
    except (QuietGNNError, OSError) as error:
        world.share(_describe(error))
        raise QuietGNNError(_describe(error)) from error
    if problem := next(filter(None, world.share(None)), None):
        raise QuietGNNError(problem)
    return result


def _describe(error: Exception) -> str:
    """A traceback is shown only for what may be a bug."""
    if isinstance(error, QuietGNNError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    if isinstance(error, MemoryError):
        return f"Out of memory. {error}"
    return "".join(traceback.format_exception(error)).rstrip()

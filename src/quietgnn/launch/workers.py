"""`ranks=N`: starts N workers through torch's elastic launcher, as torchrun would."""

import json
import logging
import math
import os
import pickle
import signal
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import torch
from torch.distributed.elastic.multiprocessing import DefaultLogsSpecs, SignalException
from torch.distributed.elastic.multiprocessing.errors import ChildFailedError
from torch.distributed.launcher.api import LaunchConfig, elastic_launch

from quietgnn.background import repeating
from quietgnn.capacity import OUT_OF_MEMORY, memory_kills
from quietgnn.config.compose import Job
from quietgnn.errors import Interrupted
from quietgnn.launch.shaping import shaped_link
from quietgnn.tracking.console import Console
from quietgnn.units import parse_rate

Work = Sequence[tuple[Job, Path]]

_WATCH_SECONDS, _GRACE_SECONDS = 0.2, 2.0
_ELASTIC_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT)
"""The launcher takes these over, and does not give them back."""


def run_on_workers(work: Work, ranks: int, link: str | None) -> list[str | None]:
    """Why each job failed, or None. If a worker dies, new ones take the jobs that are left."""
    failures: list[str | None] = []
    timeout = max(job.config.train.timeout_seconds for job, _ in work)
    while len(failures) < len(work):
        with tempfile.TemporaryDirectory(prefix="quietgnn-") as name, _link(link, ranks) as prefix:
            mailbox = Path(name)
            (mailbox / "work").write_bytes(pickle.dumps((timeout, work[len(failures) :])))
            (mailbox / "outcomes").touch()
            cause = _launch(mailbox, ranks, timeout, prefix)
            failures += map(json.loads, (mailbox / "outcomes").read_text().splitlines())
        if len(failures) < len(work):
            Console(work[len(failures)][0].number is not None).error(cause)
            failures.append(cause)
    return failures


@contextmanager
def _link(link: str | None, ranks: int) -> Iterator[list[str]]:
    if link is None or ranks == 1:
        yield []
        return
    with shaped_link(parse_rate(link) or 0) as prefix:
        if not prefix:
            Console().warn(f"The link is not shaped to {link}: that needs unshare, ip and tc.")
        yield prefix


def _launch(mailbox: Path, ranks: int, timeout_seconds: float, prefix: list[str]) -> str:
    """Returns why the workers stopped, for the case that they stopped early."""
    configure = partial(
        LaunchConfig,
        min_nodes=1,
        max_nodes=1,
        nproc_per_node=ranks,
        run_id=uuid.uuid4().hex,
        rdzv_backend="c10d",
        rdzv_endpoint="localhost:0",
        local_addr="localhost",
        max_restarts=0,
        logs_specs=DefaultLogsSpecs(log_dir=str(mailbox / "logs")),
    )
    kills = memory_kills()
    for name in logging.root.manager.loggerDict:  # Each has a level of its own.
        if name.startswith("torch.distributed.elastic"):
            logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        with _worker_environment(ranks, timeout_seconds), _ending_stragglers(mailbox) as ended:
            command = [*prefix, sys.executable, "-m", "quietgnn.launch.worker"]
            elastic_launch(configure(), command[0])(*command[1:], str(mailbox), str(os.getpid()))
    except ChildFailedError as error:
        for rank, failure in sorted(error.failures.items()):
            if failure.exitcode not in (-signal.SIGTERM, *range(256)) and failure.pid not in ended:
                cause = f"Rank {rank} was killed by {failure.signal_name()}."
                return f"{OUT_OF_MEMORY} {cause}" if memory_kills() > kills else cause
        if said := sorted(mailbox.glob("lost-*"), key=lambda path: path.stat().st_mtime_ns):
            return said[0].read_text()
        rank, failure = error.get_first_failure()
        return f"Rank {rank} ended with status {failure.exitcode}."
    except SignalException as error:
        raise Interrupted(error.sigval) from error
    return "The workers stopped early."


@contextmanager
def _ending_stragglers(mailbox: Path) -> Iterator[set[int]]:
    """Once a worker has given up on the rest, kills them: a stuck one would ignore SIGTERM."""
    ended = set[int]()

    def watch() -> None:
        if any(
            time.time() - own.stat().st_mtime > _GRACE_SECONDS for own in mailbox.glob("lost-*")
        ):
            for pid in (int(path.suffix[1:]) for path in mailbox.glob("worker.*")):
                # It may be no child of ours any more. Its status is left for the launcher.
                with suppress(OSError, AttributeError):
                    if os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None:
                        ended.add(pid)
                        os.kill(pid, signal.SIGKILL)

    with repeating(watch, _WATCH_SECONDS):
        yield ended


@contextmanager
def _worker_environment(ranks: int, timeout_seconds: float) -> Iterator[None]:
    """Workers share the cores, and import what this process would."""
    before = dict(os.environ)
    handlers = {n: signal.getsignal(n) for n in _ELASTIC_SIGNALS}
    paths = [str(Path(__file__).parents[2]), *filter(None, sys.path)]
    os.environ["PYTHONPATH"] = os.pathsep.join(paths)
    # A large checkpoint takes a while. Older versions of torch always wait 30 seconds.
    os.environ["TORCH_ELASTIC_SHUTDOWN_TIMEOUT"] = str(math.ceil(timeout_seconds))
    os.environ.setdefault("MALLOC_ARENA_MAX", "1")  # As `share_one_heap` does.
    os.environ.setdefault("OMP_NUM_THREADS", str(max(1, torch.get_num_threads() // ranks)))
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)
        for number, handler in handlers.items():
            with suppress(ValueError, TypeError):  # Only the main thread has any.
                signal.signal(number, handler)

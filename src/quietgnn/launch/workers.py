"""`ranks=N`: has a fork server start N workers, with the variables that torchrun would set."""

import os
import signal
import subprocess
import sys
import weakref
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.reduction import send_handle
from pathlib import Path
from typing import NamedTuple

import torch
import torch.distributed as dist

from quietgnn.config.compose import Job
from quietgnn.errors import Interrupted
from quietgnn.launch.shaping import shaped_link
from quietgnn.launch.signals import Signals
from quietgnn.tracking.console import Console
from quietgnn.units import parse_rate

Work = Sequence[tuple[Job, Path]]

STREAMS = (1, 2)
"""Standard output and error, which workers get as the launcher has them at the time."""
_SHAPED_PORT = 29500
"""Nothing else listens in a namespace of our own."""


class Request(NamedTuple):
    """What a fork server is sent, before the `STREAMS`."""

    work: Work
    ranks: int
    timeout_seconds: float
    directory: Path
    environment: dict[str, str]
    """Added to the server's own."""


class Ending(NamedTuple):
    """The last answer. Each earlier one is why a job failed, or None."""

    cause: str


def run_on_workers(work: Work, ranks: int, link: str | None) -> list[str | None]:
    """Why each job failed, or None. If a worker dies, new ones take the jobs that are left."""
    failures: list[str | None] = []
    prefix = shaped_link(parse_rate(link) or 0) if link and ranks > 1 else []
    if link and ranks > 1 and not prefix:
        Console().warn(f"The link is not shaped to {link}: that needs unshare, ip and tc.")
    while len(failures) < len(work):
        outcomes, cause = _launch(work[len(failures) :], ranks, prefix)
        failures += outcomes
        if len(failures) < len(work):
            Console(work[len(failures)][0].number is not None).error(cause)
            failures.append(cause)
    return failures


def describe_exit(who: str, status: int | None) -> str:
    if status and status < 0:
        return f"{who} was killed by {signal.Signals(-status).name}."
    return f"{who} ended with status {status}."


def _launch(work: Work, ranks: int, prefix: list[str]) -> tuple[list[str | None], str]:
    """The outcomes, and why the workers stopped, for the case that they stopped early."""
    # The store outlives any rank, so the others can tell which is gone. A shaped link's ranks
    # cannot reach it, and their rank 0 hosts one.
    store = dist.TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)  # type: ignore[attr-defined]
    environment = {
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(_SHAPED_PORT if prefix else store.port),
        "TORCHELASTIC_USE_AGENT_STORE": str(not prefix),
        "WORLD_SIZE": str(ranks),
        "LOCAL_WORLD_SIZE": str(ranks),
        "GROUP_RANK": "0",
    }
    timeout = max(job.config.train.timeout_seconds for job, _ in work)
    server = _Server.take(prefix, _server_environment(ranks))
    return server.run(Request(work, ranks, timeout, Path.cwd(), environment))


def _server_environment(ranks: int) -> dict[str, str]:
    """Workers share the cores, and import what this process would."""
    paths = [str(Path(__file__).parents[2]), *sys.path]
    return {
        "MALLOC_ARENA_MAX": "1",  # As `share_one_heap` does.
        "TORCH_NCCL_ASYNC_ERROR_HANDLING": "1",  # As torchrun does.
        "OMP_NUM_THREADS": str(max(1, torch.get_num_threads() // ranks)),
        **os.environ,
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, paths)),
    }


class _Server(Signals):
    """A fork server, and its workers. Signals are passed on to them."""

    def __init__(self, prefix: list[str], environment: dict[str, str]) -> None:
        super().__init__()
        self._origin = os.getpid(), prefix, environment
        self._connection, theirs = Pipe()
        with theirs:
            module = ["-P", "-m", "quietgnn.launch.worker", str(theirs.fileno()), str(os.getpid())]
            self._process = subprocess.Popen(
                [*prefix, sys.executable, *module],
                env=environment,
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self._end = weakref.finalize(self, _kill, self._process)

    @classmethod
    def take(cls, prefix: list[str], environment: dict[str, str]) -> "_Server":
        """Libraries read variables as they are imported, so other values need another server."""
        with suppress(IndexError):
            server = _idle.pop()
            same = server._origin == (os.getpid(), prefix, environment)
            if same and server._process.poll() is None:
                return server
            server._end()
        return cls(prefix, environment)

    def run(self, request: Request) -> tuple[list[str | None], str]:
        outcomes, answer = [], None
        try:
            self._connection.send(request)
            for descriptor in STREAMS:
                send_handle(self._connection, descriptor, self._process.pid)
            self._connection.recv()  # The workers have started.
            self.defer()
            while not isinstance(answer := self._connection.recv(), Ending):
                outcomes.append(answer)
            cause = answer.cause
        except (EOFError, ConnectionError):
            cause = describe_exit("The workers' parent process", self._process.wait())
        finally:
            self.release()
            if isinstance(answer, Ending) and not self.received:
                _idle.append(self)
            else:
                self._end()
        if self.received:
            raise Interrupted(self.received)
        return outcomes, cause

    def _note(self, number: int, frame: object) -> None:
        super()._note(number, frame)
        self._connection.send(number)


_idle: list[_Server] = []
"""Kept for the next launch, until this process ends."""


def _kill(process: subprocess.Popen[bytes]) -> None:
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()

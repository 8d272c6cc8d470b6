"""`ranks=N`: starts N workers through torch's elastic launcher, as torchrun would."""

import logging
import os
import pickle
import sys
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import torch
from torch.distributed.elastic.multiprocessing import DefaultLogsSpecs, SignalException
from torch.distributed.elastic.multiprocessing.errors import ChildFailedError
from torch.distributed.launcher.api import LaunchConfig, elastic_launch

import quietgnn
from quietgnn.comm.peers import PeerLostError, join_world
from quietgnn.config.compose import Job
from quietgnn.launch.sweep import attempt
from quietgnn.tracking.console import Console

Work = Sequence[tuple[Job, Path]]


def run_on_workers(work: Work, ranks: int) -> list[bool]:
    """Whether each job succeeded. If a worker dies, new ones take the jobs that are left."""
    outcomes: list[bool] = []
    while len(outcomes) < len(work):
        with tempfile.TemporaryDirectory(prefix="quietgnn-") as name:
            mailbox = Path(name)
            (mailbox / "work").write_bytes(pickle.dumps(work[len(outcomes) :]))
            (mailbox / "outcomes").touch()
            cause = _launch(mailbox, ranks)
            outcomes += [mark == "1" for mark in (mailbox / "outcomes").read_text()]
        if len(outcomes) < len(work):
            Console().error(cause)
            outcomes.append(False)
    return outcomes


def _launch(mailbox: Path, ranks: int) -> str:
    """Returns why the workers stopped, for the case that they stopped early."""
    config = LaunchConfig(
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
    logging.getLogger("torch.distributed.elastic").setLevel(logging.CRITICAL)
    try:
        with _worker_environment(ranks):
            elastic_launch(config, sys.executable)("-m", __name__, str(mailbox))
    except ChildFailedError as error:
        rank, failure = error.get_first_failure()
        if failure.exitcode < 0:
            return f"Rank {rank} was killed by {failure.signal_name()}."
        return f"Rank {rank} exited with status {failure.exitcode}."
    except SignalException as error:
        raise KeyboardInterrupt from error
    return "The workers stopped early."


@contextmanager
def _worker_environment(ranks: int) -> Iterator[None]:
    """Workers share the cores, and import this very copy of the package."""
    before = dict(os.environ)
    paths = [str(Path(quietgnn.__file__).parents[1]), *filter(None, [before.get("PYTHONPATH")])]
    os.environ["PYTHONPATH"] = os.pathsep.join(paths)
    os.environ.setdefault("OMP_NUM_THREADS", str(max(1, torch.get_num_threads() // ranks)))
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


def _serve(mailbox: Path) -> int:
    work: Work = pickle.loads((mailbox / "work").read_bytes())  # Our parent's, in a private folder.
    try:
        with join_world(max(job.config.train.timeout_seconds for job, _ in work)) as world:
            for job, folder in work:
                succeeded = attempt(job, folder, world)
                if world.rank == 0:
                    with (mailbox / "outcomes").open("a") as outcomes:
                        outcomes.write(str(int(succeeded)))
            world.barrier()
    except PeerLostError as error:
        Console().error(str(error))
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(_serve(Path(sys.argv[1])))

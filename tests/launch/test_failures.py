"""Real signals, to real commands."""

import json
import os
import signal
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from quietgnn.cli import main
from quietgnn.tracking.wandb_reader import read_epochs
from tests.support.commands import ENVIRONMENT, PYTHON, TINY, survivors, under_torchrun
from tests.support.marks import exhaustive

ENDLESS = [*TINY, "train.epochs=100000", "train.prefetch=4", "run_dir=out"]


def shared_memory():
    """Return the names in /dev/shm, but for those that tests on other workers create."""
    names = {path.name for path in Path("/dev/shm").glob("*")}
    return {name for name in names if not name.startswith(("sem.loky-", "joblib_", "test_"))}


@contextmanager
def training(command, folder, epochs=1):
    """The process once it has trained that long. On leaving, nothing of it may be left."""
    shared, pipe = shared_memory(), subprocess.PIPE
    with subprocess.Popen(
        command,
        cwd=folder,
        env=ENVIRONMENT,
        stdout=pipe,
        stderr=pipe,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A shell's & ignores it.
    ) as process:
        started = (line for line in process.stdout if line.startswith("Epoch"))
        assert all(next(started, None) for _ in range(epochs)), process.stderr.read()
        family = psutil.Process(process.pid).children(recursive=True)
        try:
            yield process
            assert not survivors(family, 10)
        finally:
            process.kill()
    assert shared_memory() <= shared


def workers(process):
    """By rank."""
    family = psutil.Process(process.pid).children()
    (server,) = (own for own in family if "quietgnn.launch.worker" in own.cmdline())
    return sorted(server.children(), key=psutil.Process.name)


def resumed_losses(train, folder, size):
    """Those of the run taken one epoch further, and those of an uninterrupted one."""
    last = max(folder.glob("checkpoints/*/manifest.json"))
    options = *TINY, f"train.epochs={len(json.loads(last.read_text())['progress']['epochs']) + 1}"
    resumed = train(*options, "resume=true", size=size, dataset="as typed", folder=folder)
    assert resumed["resumes"] == 1
    return resumed["losses"], train(*options, size=size, dataset="as typed")["losses"]


@pytest.mark.parametrize(("size", "number"), [(1, signal.SIGTERM), exhaustive(2, signal.SIGINT)])
def test_a_signal_while_prefetching_leaves_a_checkpoint_and_nothing_else(
    train, tmp_path, size, number
):
    command = [*PYTHON, *ENDLESS, f"ranks={size}", "train.checkpoint_every=0", "cache=rapid"]
    with training(command, tmp_path) as process:
        os.killpg(process.pid, number)
        _, errors = process.communicate(timeout=60)
    assert (process.returncode, errors) == (128 + number, "Interrupted.\n")
    resumed, whole = resumed_losses(train, tmp_path / "out", size)
    assert resumed == whole


@pytest.mark.exhaustive
def test_after_sigkill_no_worker_is_left_and_the_epochs_can_be_plotted(train, tmp_path, capsys):
    with training([*PYTHON, *ENDLESS, "ranks=2"], tmp_path, epochs=2) as process:
        assert main(["train", *TINY, f"run_dir={tmp_path / 'out'}", "resume=true"]) == 1
        assert "Another command is running" in capsys.readouterr().err
        for own in psutil.Process(process.pid).children(recursive=True):
            if "wandb" in own.name():
                own.kill()
        process.kill()
    log = read_epochs(tmp_path / "out")
    assert log["epoch"].tolist()[:2] == [0, 1] and not log["finished"].any()
    assert main(["report", str(tmp_path / "out")]) == 0
    assert "unfinished" in (tmp_path / "out/tables/curves.csv").read_text()
    resumed, whole = resumed_losses(train, tmp_path / "out", 2)
    assert resumed == whole


@pytest.mark.exhaustive
def test_a_killed_and_a_stuck_rank_are_named_first_and_fail_only_their_jobs(tmp_path):
    sweep = ["-m", *ENDLESS, "ranks=2", "train.timeout_seconds=10", "seed=0,1,2"]
    with training([*PYTHON, *sweep, "wandb.mode=disabled"], tmp_path) as process:
        workers(process)[1].kill()
        assert any(line.startswith("Job 1") for line in process.stdout)
        assert any(line.startswith("Epoch") for line in process.stdout)
        workers(process)[1].suspend()
        start = time.monotonic()
        assert any(line.startswith("Job 2") for line in process.stdout)
        assert time.monotonic() - start < 36
        workers(process)[0].parent().kill()
        _, errors = process.communicate(timeout=10)  # The workers hold its pipes till they end.
    killed, stuck, orphaned, *_ = errors.splitlines()
    assert orphaned == "Error: The workers' parent process was killed by SIGKILL."
    assert process.returncode == 1 and killed.endswith("Rank 1 was killed by SIGKILL.")
    assert stuck.startswith("Error: Lost contact with rank 1, which did not answer")


DIE_ONCE = """
from quietgnn.training.loop import Trainer
step = Trainer.step
def dying(self, batch, epoch, *more):
    if rank == 1 and epoch == 1 and os.environ["TORCHELASTIC_RESTART_COUNT"] == "0":
        os.kill(os.getpid(), 9)
    return step(self, batch, epoch, *more)
Trainer.step = dying
"""


@pytest.mark.exhaustive
def test_under_max_restarts_the_job_resumes_by_itself(train, tmp_path):
    done = under_torchrun(2, tmp_path, DIE_ONCE, *TINY, options=["--max-restarts=1"])
    assert done.returncode == 0, done.stderr
    (path,) = tmp_path.glob("runs/*/summary.json")
    summary, whole = json.loads(path.read_text()), train(*TINY, size=2, dataset="as typed")
    assert summary["resumes"] == 1 and [e["loss"] for e in summary["epochs"]] == whole["losses"]


STUCK_IN_NCCL = """
from quietgnn.errors import QuietGNNError
from quietgnn.launch import attempt
def train_job(config, peers, *more):
    peers.nccl = True
    if rank == 1:
        raise QuietGNNError("the cause")
    time.sleep(1000)
attempt.train_job, attempt._NCCL_GRACE_SECONDS = train_job, 0.5
"""


@pytest.mark.exhaustive
def test_under_nccl_a_failed_rank_gives_its_cause_and_does_not_wait_for_the_stuck(tmp_path):
    done = under_torchrun(2, tmp_path, STUCK_IN_NCCL, *TINY)
    errors = [line for line in done.stderr.splitlines() if line.startswith("Error")]
    assert done.returncode == 1 and errors[0] == "Error: Rank 1: the cause"

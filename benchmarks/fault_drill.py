"""Make seeded faults at random moments, and check that resuming gives the clean run's results.

    python -m benchmarks.fault_drill --faults 50

Linux only. The full disk and the cut link are made in namespaces of their own.
"""

import argparse
import io
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing, redirect_stdout, suppress
from dataclasses import replace
from pathlib import Path

import pandas as pd
import psutil

from benchmarks import QUIETGNN
from quietgnn.config.compose import compose_jobs
from quietgnn.job.prepare import prepare
from quietgnn.launch.workers import Workers
from quietgnn.training.checkpoint_files import Checkpoint, read_finished

_SHIPPED = "ranks=2 parallel=partitioned cache=lookahead reduction=meta_32_8 dataset.scale=0.3"
"""This job trains from a folder that `prepare --machines` has written."""
_SOCIAL = "dataset=synthetic_social dataset.scale=0.02 model=gcn"
_ON_DISK = [
    "ranks=1 disk.budget=20% dataset.scale=0.3",
    "ranks=2 disk.budget=20% parallel=partitioned cache=degree cache.budget=1% dataset.scale=0.3",
]
JOBS = [
    "ranks=1 cache=miss_penalty dataset.scale=0.3",
    "ranks=2 cache=miss_penalty dataset.scale=0.3",
    "ranks=2 parallel=partitioned cache=lookahead parallel.pushdown=true dataset.scale=0.3",
    f"ranks=2 parallel=cagnet_1d {_SOCIAL} train.epochs=20",
    "ranks=2 parallel=partitioned parallel.partitioner=kaminpar cache=rapid dataset.scale=0.3",
    "ranks=2 parallel=partitioned parallel.partitioner=stream cache=lru dataset.scale=0.3 "
    "train.output_format=parquet",
    _SHIPPED,
    *_ON_DISK,
]
_TIMEOUT_SECONDS, _PATIENCE_SECONDS = 10, 90
_COMMON = [
    "train.epochs=6",
    f"train.timeout_seconds={_TIMEOUT_SECONDS}",
    "run_dir=run",
    "resume=true",
]
_MOMENTS = {
    "preparing": "work/graphs/*.draft",
    "partitioning": "work/partitions/*.draft",
    "training": "run/checkpoints/*/manifest.json",
    "checkpointing": "run/checkpoints/epoch-000003",
    "predicting": "run/checkpoints/epoch-000006/manifest.json",
}
"""For each moment of a job, the files that show that it has come."""
_SIGNALS = ("kill a rank", "kill the launcher", "kill all", "SIGTERM", "Ctrl-C", "pause", "freeze")
_OF_FILES = ("features cut short", "features replaced", "features gone")
_FAULTS = (*_SIGNALS, "full disk", "cut link", *_OF_FILES)

# The run's folder is a small file system, which a ballast fills once there is a checkpoint.
_FULL_DISK = """
mkdir run; mount -t tmpfs -o size=64m none run || exit
(until ls run/checkpoints/*/manifest.json; do sleep 0.01; done; sleep $DELAY
 while :; do cat /dev/zero >> run/ballast; done) >/dev/null 2>&1 &
"$@"; status=$?; kill $!; wait $!; rm run/ballast; cp -r run kept; exit $status
"""
# Two ranks are joined by a pair of veth devices, which goes down once there is a checkpoint.
_CUT_LINK = """
ip link set lo up
export MASTER_ADDR=10.9.0.1 MASTER_PORT=29500 WORLD_SIZE=2 GLOO_SOCKET_IFNAME=eth0
RANK=1 GROUP_RANK=1 unshare -n sh -c 'touch ready; until ip link set eth0 up
    do sleep 0.1; done 2>&-
    ip link set lo up; ip addr add 10.9.0.2/24 dev eth0; exec "$@"' sh "$@" &
second=$!; until [ -e ready ]; do sleep 0.1; done
ip link add eth0 type veth peer name eth0 netns $second
ip addr add 10.9.0.1/24 dev eth0; ip link set eth0 up
RANK=0 GROUP_RANK=0 "$@" & first=$!
until ls run/checkpoints/*/manifest.json; do sleep 0.01; done >/dev/null 2>&1
sleep $DELAY; ip link set eth0 down; wait $second; wait $first
"""


class Drill:
    """One job in a folder of its own, and the problems that have been found with it."""

    def __init__(self, folder: Path, job: str) -> None:
        folder.mkdir()
        self.folder, self.job = folder, job
        self.problems: list[str] = []
        if job == _SHIPPED:
            jobs = compose_jobs([*job.split(), f"work_dir={folder}/whole"])
            with redirect_stdout(io.StringIO()):
                prepare(jobs, 1, folder)
            (folder / "machine-0").rename(folder / "work")

    def run(
        self,
        prefix: Sequence[str] = (),
        meddle: Callable[[psutil.Process], None] | None = None,
        delay: float = 0,
    ) -> tuple[int, str]:
        """Train, note a hang and anything left behind, and return the exit status and the errors.

        Args:
            prefix: A command that runs the job's.
            meddle: Is given the job's first process as soon as that has started.
            delay: The seconds that the prefix waits after the first checkpoint, before its fault.
        """
        shared_files = set(Path("/dev/shm").iterdir())
        with tempfile.TemporaryFile("w+") as errors:
            process = subprocess.Popen(
                [*prefix, *QUIETGNN, "train", *_COMMON, *self.job.split()],
                cwd=self.folder,
                env={**os.environ, "DRILL": str(self.folder), "DELAY": f"{delay:.3f}"},
                stdout=subprocess.DEVNULL,
                stderr=errors,
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )
            if meddle:
                with suppress(psutil.NoSuchProcess):
                    meddle(psutil.Process(process.pid))
            try:
                process.wait(_PATIENCE_SECONDS)
            except subprocess.TimeoutExpired:
                self.problems.append("a hang")
            self._kill_survivors()
            if set(Path("/dev/shm").iterdir()) - shared_files:
                self.problems.append("a shared-memory file was left")
            errors.seek(0)
            return process.wait(), errors.read()

    def _kill_survivors(self) -> None:
        """Give the job's processes ten seconds to end, and then note and kill the rest."""
        deadline = time.monotonic() + 10
        while self._processes() and time.monotonic() < deadline:
            time.sleep(0.1)
        for process in self._processes():
            self.problems.append(f"{process.name()} was left running")
            process.kill()

    def _processes(self) -> list[psutil.Process]:
        """Return the live processes of this drill, which are known by the variable DRILL."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                is_ours = process.environ().get("DRILL") == str(self.folder)
                if is_ours and process.status() != psutil.STATUS_ZOMBIE:
                    found.append(process)
        return found

    def verified_checkpoints(self) -> list[str]:
        """Return the names of the checkpoints that have a manifest, or raise if one is damaged."""
        folders = sorted(path.parent for path in self.folder.glob(_MOMENTS["training"]))
        for folder in folders:
            manifest = read_finished(folder) or {}
            all_rows = {entry["type"]: None for entry in manifest["rows"]}
            Checkpoint(folder, manifest).verify(all_rows, 0)
        return [folder.name for folder in folders]

    def predictions(self) -> pd.DataFrame:
        (path,) = self.folder.glob("run/predictions.*")
        return pd.read_csv(path) if path.is_file() else pd.read_parquet(path)

    def losses(self) -> list[float]:
        summary = json.loads((self.folder / "run/summary.json").read_text())
        return [epoch["loss"] for epoch in summary["epochs"]]


def _strike(fault: str, launcher: psutil.Process, rng: random.Random) -> None:
    """Send the signal of one of `_SIGNALS` to the launcher, to one of its ranks, or to all."""
    family = launcher.children(recursive=True)
    ranks = [process for process in family if process.name().startswith("quietgnn-")]
    victim = rng.choice(ranks or [launcher])
    if fault in ("SIGTERM", "Ctrl-C"):
        launcher.send_signal(signal.SIGTERM if fault == "SIGTERM" else signal.SIGINT)
    elif fault in ("pause", "freeze"):
        victim.suspend()
        if fault == "pause" or victim == launcher:
            time.sleep(rng.uniform(0.5, 3))
            victim.resume()
    else:
        victims = {
            "kill a rank": [victim],
            "kill the launcher": [launcher],
            "kill all": [launcher, *family],
        }
        for process in victims[fault]:
            with suppress(psutil.NoSuchProcess):
                process.kill()


def _spoil(fault: str, path: Path, spare: Path) -> None:
    """Make one of `_OF_FILES` in a file of features, of which `spare` gets a copy."""
    shutil.copyfile(path, spare)
    if fault == "features cut short":
        os.truncate(path, path.stat().st_size // 2)
    elif fault == "features replaced":
        shutil.copyfile(spare, spare.with_name("new"))
        spare.with_name("new").replace(path)
    else:
        path.unlink()


def inject(drill: Drill, fault: str, moment: str, rng: random.Random) -> str:
    """Run a drill's job with one fault, and return its status and the first line of its errors."""
    finished_before: list[str] = []
    spoiled: list[Path] = []

    def meddle(launcher: psutil.Process) -> None:
        while not any(drill.folder.glob(_MOMENTS[moment])):
            if launcher.status() == psutil.STATUS_ZOMBIE:
                break
            time.sleep(0.001)
        time.sleep(rng.uniform(0, 0.25 if moment in ("training", "predicting") else 0.01))
        finished_before.extend(path.parent.name for path in drill.folder.glob(_MOMENTS["training"]))
        if fault in _OF_FILES:
            shards = sorted(drill.folder.glob("work/shards/*/rows.npy"))
            tables = shards or sorted(drill.folder.glob("work/graphs/*/features_*.npy"))
            spoiled.append(rng.choice(tables))
            _spoil(fault, spoiled[0], drill.folder / "spare")
        else:
            _strike(fault, launcher, rng)

    if fault == "full disk":
        prefix = ["unshare", "-rm", "sh", "-c", _FULL_DISK, "sh"]
        status, errors = drill.run(prefix, delay=rng.uniform(0, 0.1))
        (drill.folder / "run").rmdir()
        (drill.folder / "kept").rename(drill.folder / "run")
    elif fault == "cut link":
        prefix = ["unshare", "-rn", "sh", "-c", _CUT_LINK, "sh"]
        status, errors = drill.run(prefix, delay=rng.uniform(0, 0.1))
    else:
        status, errors = drill.run(meddle=meddle)

    for path in spoiled:
        (drill.folder / "spare").replace(path)
        if status != 1 or str(path.relative_to(drill.folder)) not in errors:
            drill.problems.append("the job did not end with the file's name")

    kept = drill.verified_checkpoints()
    lost_the_latest = max(kept, default="") < max(finished_before, default="")
    if lost_the_latest or (moment == "training" and not kept):
        drill.problems.append("a finished checkpoint was lost")
    has_summary = (drill.folder / "run/summary.json").exists()
    if fault not in _SIGNALS and has_summary != (status == 0):
        drill.problems.append(f"the status was {status}")
    if fault == "pause" and status:
        drill.problems.append("a short pause ended the job")
    first_line = errors.partition("\n")[0]
    return f"status {status}, {first_line[:110]}"


def draw_job_and_moment(fault: str, rng: random.Random) -> tuple[str, str]:
    """Return a job and a moment of it at which that fault can happen."""
    jobs = _ON_DISK if fault in _OF_FILES else JOBS
    if fault in ("cut link", "freeze"):
        jobs = [job for job in jobs if job.startswith("ranks=2")]
    job = rng.choice(jobs)
    if fault not in _SIGNALS:
        return job, "training"
    moments = list(_MOMENTS)
    if job == _SHIPPED:
        moments = [moment for moment in moments if moment not in ("preparing", "partitioning")]
    return job, rng.choice(moments)


def resume_all(drills: Sequence[Drill]) -> None:
    """Finish every drill's job. Those with the same ranks share workers, which saves most time."""
    with closing(Workers()) as workers:
        for drill in sorted(drills, key=lambda drill: drill.job):  # Each job begins with its ranks.
            places = f"work_dir={drill.folder}/work", f"run_dir={drill.folder}/run"
            (job,) = compose_jobs([*_COMMON, *drill.job.split(), *places])
            failure = workers.run(replace(job, quiet=True))
            if (
                not failure
                and f"Warning: {drill.folder}" in (job.folder / "output.txt").read_text()
            ):
                failure = "a file was damaged"
            if failure:
                drill.problems.append(f"resuming went wrong: {failure}")


def compare_results(drill: Drill, clean: Drill) -> None:
    """Note it if a resumed drill has not ended as the run without a fault has."""
    if drill.losses() != clean.losses():
        drill.problems.append("the losses differ")
    elif not drill.predictions().equals(clean.predictions()):
        drill.problems.append("the predictions differ")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--faults", type=int, default=50)
    parser.add_argument("--only", default="", help="the start of the faults' names, as in features")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng = random.Random(options.seed)
    faults = [fault for fault in _FAULTS if fault.startswith(options.only)]
    os.environ.update(OMP_NUM_THREADS="1", TORCH_CPP_LOG_LEVEL="ERROR")
    with tempfile.TemporaryDirectory() as name:
        drills = []
        for number in range(options.faults):
            fault = faults[number % len(faults)]
            job, moment = draw_job_and_moment(fault, rng)
            drill = Drill(Path(name, str(number)), job)
            ending = inject(drill, fault, moment, rng)
            drills.append(drill)
            line = f"{number + 1}. {fault} while {moment}, job {JOBS.index(job)}: {ending}"
            print(line, *drill.problems, flush=True)
        drawn = {drill.job for drill in drills}
        clean = {job: Drill(Path(name, f"clean-{JOBS.index(job)}"), job) for job in drawn}
        resume_all([*clean.values(), *drills])
        for drill in drills:
            if not drill.problems:
                compare_results(drill, clean[drill.job])
    outcomes = Counter("; ".join(drill.problems) or "clean" for drill in drills)
    print(dict(outcomes))
    return 0 if set(outcomes) == {"clean"} else 1


if __name__ == "__main__":
    sys.exit(main())

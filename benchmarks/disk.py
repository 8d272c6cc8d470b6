"""Measure features that are larger than memory, while another process holds most of the memory.

    python -m benchmarks.disk speed [--release DIR]   # A step, beside mapping and beside memory.
    python -m benchmarks.disk policies                # The figure of time and bytes by budget.
    python -m benchmarks.disk layouts                 # Whether another order of rows would pay.
    python -m benchmarks.disk commands                # Every command, in that little memory.

Linux only, and on a machine that does nothing else. DIR holds a checkout of commit 46051c4.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from benchmarks import QUIETGNN
from quietgnn.comm.peers import Peers
from quietgnn.config.compose import compose_jobs
from quietgnn.graph.partition import load_partition
from quietgnn.graph.row_files import RowFile, mapped_file
from quietgnn.job.assembly import assemble
from quietgnn.job.rank import make_runtime
from quietgnn.job.resolve import resolve
from quietgnn.store.cache.belady import NEVER, Belady
from quietgnn.store.cache.budget import Budget
from quietgnn.store.cache.future import Needs
from quietgnn.store.cache.window import Window

_JOB = "dataset=synthetic_igbh", "model.hidden=64", "train.batch_size=256", "train.fanout=[10,10]"
_TIMING = "train.epochs=2", "train.evaluate=false", "wandb.mode=disabled"
_SHORT, _LONG = "train.steps_per_epoch=20", "train.steps_per_epoch=150"
_WINDOW_STEPS, _PARTS, _CACHED_SHARE = 100, 64, 0.2

# If memory runs out all the same, the kernel ends this process and no other.
_BALLOON = """
import numpy, pathlib, sys
from quietgnn.storage.capacity import available_memory
pathlib.Path("/proc/self/oom_score_adj").write_text("1000")
held = []
while (excess := available_memory() - int(sys.argv[1])) > 1 << 24:
    held.append(numpy.ones(min(excess, 1 << 30), numpy.uint8))
print("full", flush=True)
sys.stdin.read()
"""
_LOADER = """
import itertools, sys, quietgnn
with quietgnn.Loader("synthetic_igbh", *sys.argv[1:]) as loader:
    print(sum(1 for batch in loader.batches("train")), "batches")
"""


@contextmanager
def leaving(size: int) -> Iterator[None]:
    """Have another process hold all of the available memory but `size` bytes."""
    command = [sys.executable, "-c", _BALLOON, str(size)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as balloon:
        assert balloon.stdout is not None
        balloon.stdout.readline()
        yield
        if balloon.poll() is not None:
            raise SystemExit("Memory ran out, and the process that held it was ended.")


def run(command: Sequence[str], release: Path | None = None) -> tuple[float, int]:
    """Run a command, and return its seconds and the bytes that the disk delivered to it."""
    environment = os.environ | ({"PYTHONPATH": str(release / "src")} if release else {})
    start = time.perf_counter()
    process = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"This failed: {' '.join(command)}")
    return time.perf_counter() - start, 512 * usage.ru_inblock


def time_steps(name: str, overrides: Sequence[str], release: Path | None = None) -> None:
    """Train two epochs, and print the second's time and bytes for each step, and its loss."""
    with tempfile.TemporaryDirectory() as folder:
        command = [*QUIETGNN, "train", *overrides, *_TIMING, f"run_dir={folder}/run"]
        _, read_bytes = run(command, release)
        summary = json.loads(Path(folder, "run/summary.json").read_text())
    epoch = summary["epochs"][-1]
    steps = epoch["steps"]
    # The release does not count by epoch, so its start is included.
    kernel = read_bytes / 2 if release else epoch["system"]["read_bytes"]
    ledger = epoch["bytes"].get("disk", {}).get("features", 0)
    missed = epoch["fetches"].get("disk/row_bytes", 0)
    budget = summary.get("disk", {}).get("budget_bytes", 0)
    sizes = "".join(f"{size / steps / 1e6:10.1f}" for size in (kernel, ledger, missed))
    milliseconds = 1e3 * epoch["seconds"] / steps
    print(f"{name:44}{milliseconds:8.0f}{sizes}{budget / 1e6:10.0f}  {epoch['loss']!r}", flush=True)


def speed(job: list[str], work: Path, left: int, release: Path | None) -> None:
    """Time a step with all the memory and with little, here and in the release."""
    ours, theirs = [*job, f"work_dir={work}"], [*job, f"work_dir={work}/release"]
    run([*QUIETGNN, "prepare", *ours])
    if release:
        run([*QUIETGNN, "prepare", *theirs], release)
    print(f"{'':44}ms a step kernel MB ledger MB missed MB budget MB  loss")
    for _ in range(2):  # The first run also fills the page cache.
        time_steps("In memory, long epochs", [*ours, _LONG])
        if release:
            time_steps("In memory, long epochs, the release", [*theirs, _LONG], release)
    time_steps("In memory", [*ours, _SHORT])
    with leaving(left):
        time_steps("Short of memory", [*ours, _SHORT])
        time_steps("Short of memory, long epochs", [*ours, _LONG])
        if release:
            (graph,) = (work / "release/graphs").glob("*/")  # Its files are not aligned.
            unaligned = [word for word in ours if not word.startswith("dataset")]
            unaligned += ["dataset=prepared", f"dataset.path={graph}", _SHORT]
            time_steps("Short of memory, files not aligned", unaligned)
            time_steps("Short of memory, the release", [*theirs, _SHORT], release)


def policies(scale: str, work: Path, left: int, output: Path) -> None:
    """Run the study of policies and budgets, and draw its figure in `output`.

    Memory is short during the first job alone, which maps the files. The others read past the page
    cache, so only their budgets matter, and the largest would not fit.
    """
    run([*QUIETGNN, "prepare", *_JOB, scale, f"work_dir={work}", "reduction.dtype=int8"])
    places = f"work_dir={work}", f"run_dir={output}"
    with leaving(left):
        study = subprocess.Popen([*QUIETGNN, "reproduce", "mecache_fig10_disk", scale, *places])
        while study.poll() is None and not any(output.glob("jobs/*/summary.json")):
            time.sleep(0.1)
    raise SystemExit(study.wait())


def layouts(job: list[str], work: Path) -> None:
    """Time the reads of a window's misses: as they lie, as if ordered by part, and if packed."""
    config, source = resolve(compose_jobs([*job, f"work_dir={work}"])[0].config, Peers())
    setup = assemble(config, source, make_runtime(config)).setup
    graph, sampling = setup.graph, setup.sampling
    name = max(graph.features, key=lambda name: graph.features[name].nbytes)
    mapped = mapped_file(graph.features[name])
    assert mapped is not None
    file, count = RowFile(mapped), len(mapped)
    steps = sampling.steps(0)[: 3 * _WINDOW_STEPS]
    needs = ({name: sampling.inputs(step, 0)[name]} for step in steps)
    misses = _misses(needs, name, count, 2 * _WINDOW_STEPS)[_WINDOW_STEPS:]

    partitioner = setup.find_partitioner("stream")
    owners = load_partition(graph, _PARTS, partitioner, work, setup.runtime.console).owners[name]
    place_by_part = np.argsort(np.argsort(owners, kind="stable"))
    print(f"The misses of '{name}' in {len(misses)} steps, with a fifth of its rows in memory")
    _time_reads("As they lie", file, misses)
    _time_reads(f"Ordered by {_PARTS} parts", file, [place_by_part[ids] for ids in misses])

    # Packing reads the table once, writes each step's misses side by side, and reads them back.
    start, ends = time.perf_counter(), np.cumsum([len(ids) for ids in misses])
    packed = np.lib.format.open_memmap(
        work / "packed.npy", "w+", file.dtype, (int(ends[-1]), file.shape[1])
    )
    wanted = np.concatenate(misses)
    for first in range(0, count, 1 << 15):
        places = np.flatnonzero((first <= wanted) & (wanted < first + (1 << 15)))
        ids, positions = np.unique(wanted[places], return_inverse=True)
        packed[places] = file.read(file.reads(ids))[positions]
    packed.flush()
    print(f"{'Packing':24}{1e3 * (time.perf_counter() - start) / len(misses):8.1f} ms a step")
    _time_reads("Reading the packed", RowFile(packed), np.split(np.arange(ends[-1]), ends[:-1]))
    (work / "packed.npy").unlink()


def _misses(needs: Iterator[Needs], name: str, count: int, steps: int) -> list[np.ndarray]:
    """Return the ids that a cache which looks ahead misses in each of the first `steps`."""
    rule = Belady(int(_CACHED_SHARE * count), count)
    window = Window(needs, {name: count}, _WINDOW_STEPS, lambda _, *use: rule.foresee(*use))
    misses = []
    for _ in range(steps):
        ids, following = (np.array(part, np.int64) for part in window.advance()[name])
        slots, following = rule.slots(ids), following.clip(max=NEVER).astype(np.int32)
        rule.expect(slots[slots >= 0], following[slots >= 0])
        rule.admit(ids[slots < 0], following[slots < 0])
        misses.append(ids[slots < 0])
    return misses


def _time_reads(title: str, file: RowFile, batches: Sequence[np.ndarray]) -> None:
    start, requests = time.perf_counter(), 0
    for ids in batches:
        reads = file.reads(ids)
        file.read(reads)
        requests += len(reads.starts)
    milliseconds = 1e3 * (time.perf_counter() - start) / len(batches)
    print(f"{title:24}{milliseconds:8.1f} ms a step, in {requests / len(batches):,.0f} reads")


def commands(job: list[str], work: Path, left: int) -> None:
    """Run every command from nothing, and print its time and what the disk delivered."""
    work.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=work) as folder, leaving(left):
        job = [*job, f"work_dir={folder}"]
        once = "train.epochs=1", _SHORT, "wandb.mode=disabled"
        sharded = "ranks=2", "parallel=partitioned", "parallel.partitioner=stream"
        halved = "train.batch_size=128", "train.evaluate=false", f"run_dir={folder}/sharded"
        listed = {
            "prepare": ["prepare", *job],
            "prepare, reduction=pca": ["prepare", *job, "reduction=pca"],
            "prepare, two shards": ["prepare", *job, *sharded],
            "plan": ["plan", *job],
            "train and infer": ["train", *job, *once, f"run_dir={folder}/run"],
            "predict": ["predict", f"{folder}/run", "--output", f"{folder}/predicted"],
            "train on two shards": ["train", *job, *once, *sharded, *halved],
        }
        started = {name: [*QUIETGNN, *words] for name, words in listed.items()}
        started["the loader"] = [sys.executable, "-c", _LOADER, *job[1:], _SHORT]
        for name, command in started.items():
            seconds, read_bytes = run(command)
            print(f"{name:24}{seconds:6.0f} s{read_bytes / 1e9:8.1f} GB from the disk", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("measure", choices=["speed", "policies", "layouts", "commands"])
    parser.add_argument("--scale", default="0.4", help="of synthetic_igbh, which has 12.9 GB at 1")
    parser.add_argument("--leave", default="2.5GB", help="the memory to leave available")
    parser.add_argument("--work", type=Path, default=Path("work"))
    parser.add_argument("--output", type=Path, default=Path("runs/disk"))
    parser.add_argument("--release", type=Path)
    options = parser.parse_args()
    scale, work = f"dataset.scale={options.scale}", options.work.absolute()
    job, left = [*_JOB, scale], Budget.parse(options.leave, "--leave").resolve(0)
    match options.measure:
        case "speed":
            speed(job, work, left, options.release)
        case "policies":
            policies(scale, work, left, options.output)
        case "layouts":
            layouts(job, work)
        case "commands":
            commands(job, work, left)


if __name__ == "__main__":
    main()

"""Time a training step beside stock DGL and PyG, on the same graph, model and seeds.

    python -m benchmarks.step_time train.fanout=[25,25]
    python -m benchmarks.step_time --arms pyg_loader,quietgnn_loader
    python -m benchmarks.step_time --arms main,quietgnn

Each arm runs in a process of its own, with no prefetching. The arms take turns step by step,
so that a drift in the machine's speed reaches all alike.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

from benchmarks import ROOT
from quietgnn.comm.peers import Peers
from quietgnn.config.compose import compose_jobs
from quietgnn.config.schema import Config
from quietgnn.graph.graph import TypedGraph
from quietgnn.job.assembly import Assembly, assemble
from quietgnn.job.rank import make_runtime, select_kernels
from quietgnn.job.resolve import resolve
from quietgnn.job.sources.fresh import Fresh
from quietgnn.kernels.memory import HOST, KEEP_FREED_MEMORY
from quietgnn.loader.loader import SampledBatch
from quietgnn.sampling.schedule import Schedule
from quietgnn.tracking.console import Console
from quietgnn.training.summary import peak_resident_bytes
from quietgnn.units import format_bytes

_SETTING = [
    "dataset=synthetic_mag",
    "train.prefetch=0",
    "train.epochs=1",
    "train.steps_per_epoch=64",
]
"""The allocator setting that QuietGNN makes for itself, and that the peers do not."""
_WARM_UP_STEPS = 3

Record = dict[str, Any]
"""What an arm answers for one step: its `seconds`, `edges`, `peak` memory and `phases`."""


class Arm(NamedTuple):
    system: str
    overrides: Sequence[str] = ()
    environment: Mapping[str, str] = {}


class ArmProcess(NamedTuple):
    """How to start the process that takes an arm's steps."""

    command: list[str]
    environment: Mapping[str, str]
    folder: Path = ROOT


ARMS = {
    "dgl": Arm("dgl"),
    "dgl_keep_memory": Arm("dgl", environment=KEEP_FREED_MEMORY),
    "pyg": Arm("pyg"),
    "pyg_keep_memory": Arm("pyg", environment=KEEP_FREED_MEMORY),
    "quietgnn": Arm("quietgnn"),
    "quietgnn_default_allocator": Arm("quietgnn_default_allocator"),
    "quietgnn_bfloat16": Arm("quietgnn", ["train.precision=bfloat16"]),
    "quietgnn_cache": Arm("quietgnn", ["cache=miss_penalty"]),
    # These two feed PyG's stock GraphSAGE, so that only the loaders differ.
    "pyg_loader": Arm("pyg_loader"),
    "quietgnn_loader": Arm("quietgnn_loader"),
}


def compose_like_peers(overrides: Sequence[str]) -> Config:
    """Return a job's config. Unless it is typed, R-GAT has no self term, like the peers'."""
    config = compose_jobs(overrides)[0].config
    if config.model.name == "rgat":
        return compose_jobs(["model.self_term=false", *overrides])[0].config
    return config


def describe_job(config: Config, graph: TypedGraph) -> dict[str, Any]:
    """Return a job in plain values, for a peer that cannot import QuietGNN."""
    model, train = config.model, config.train
    return {
        "dataset": config.dataset.name,
        "model": model.name,
        "hidden": model.hidden,
        "heads": model.extras.get("heads"),
        "dropout": model.dropout,
        **{key: getattr(train, key) for key in ("fanout", "batch_size", "lr", "sparse_lr")},
        "nodes": dict(graph.num_nodes),
        "widths": {name: rows.shape[1] for name, rows in graph.features.items()},
        "relations": list(graph.adjacency),
        "target": graph.target.node_type,
        "classes": len(graph.target.class_names),
    }


def save_arrays(config: Config, graph: TypedGraph, path: Path) -> None:
    """Write the graph for such a peer, with the seeds in the order of our first epoch."""
    arrays: dict[str, Any] = {f"x {name}": rows for name, rows in graph.features.items()}
    for number, (indptr, sources) in enumerate(graph.adjacency.values()):
        targets = np.repeat(np.arange(len(indptr) - 1, dtype=sources.dtype), np.diff(indptr))
        arrays[f"edges {number}"] = np.stack([sources, targets])
    seeds = np.concatenate(_first_epochs_seeds(config, graph))
    np.savez(path, labels=graph.target.labels, seeds=seeds, **arrays)


def _first_epochs_seeds(config: Config, graph: TypedGraph) -> list[np.ndarray]:
    steps = Schedule(config.seed, 1, config.train.batch_size).training(graph.split.train, 0)
    return [step.seeds[0] for step in steps]


def arm_process(name: str, typed: list[str], pyg_python: str, scratch: Path) -> ArmProcess | None:
    """Return how to start an arm, or None for a peer that is not installed."""
    config = compose_like_peers([*_SETTING, *typed])
    work_dir, data_root = Path(config.work_dir).absolute(), Path(config.data_root).absolute()
    overrides = [*typed, f"work_dir={work_dir}", f"data_root={data_root}"]
    serving = [sys.executable, "-m", "benchmarks.step_time", *overrides]
    if name not in ARMS:
        folder = _checkout(name, scratch)
        # Another version may not read the graphs that this one has prepared.
        words = f"work_dir={work_dir / 'checkouts' / Path(name).name}", "--serve", "quietgnn"
        return ArmProcess([*serving, *words], {"PYTHONPATH": str(folder / "src")}, folder)

    system, _, environment = ARMS[name]
    is_pyg = system.startswith("pyg")
    python, package = (pyg_python, "pyg_lib") if is_pyg else (sys.executable, "dgl")
    if (is_pyg or system == "dgl") and not _has_package(python, package):
        Console().warn(f"{python} has no {package}, so the arm {name} is left out.")
        return None
    if not is_pyg and system != "quietgnn_loader":
        return ArmProcess([*serving, "--serve", name], environment)

    graph = Fresh().graph(config, make_runtime(config, Peers(), HOST))
    arrays = scratch / "graph.npz"
    if is_pyg and not arrays.exists():
        save_arrays(config, graph, arrays)
    job = describe_job(config, graph)
    job |= {"arrays": str(arrays), "overrides": ["train.prefetch=0", "device=cpu", *overrides]}
    script = ROOT / "benchmarks" / "stock_pyg.py"
    return ArmProcess([python, str(script), system, json.dumps(job)], environment, Path.cwd())


def _checkout(name: str, scratch: Path) -> Path:
    """Return the checkout of QuietGNN at that path, or else unpack that git revision."""
    if Path(name, "benchmarks", "step_time.py").is_file():
        return Path(name).absolute()
    archive = subprocess.run(["git", "archive", name], cwd=ROOT, stdout=subprocess.PIPE)
    if archive.returncode:
        sys.exit(f"{name} is not an arm, a checkout or a git revision.")
    folder = Path(tempfile.mkdtemp(dir=scratch))
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)
    return folder


def _has_package(python: str, package: str) -> bool:
    search = f"import importlib.util; exit(not importlib.util.find_spec('{package}'))"
    return subprocess.run([python, "-c", search]).returncode == 0


def race(processes: Mapping[str, ArmProcess], steps: int, threads: int) -> dict[str, list[Record]]:
    """Have the arms take their steps in turn, and return the records after the warm-up."""
    results: dict[str, list[Record]] = {arm: [] for arm in processes}
    with ExitStack() as stack:
        workers = {}
        for arm, process in processes.items():
            worker = subprocess.Popen(
                process.command,
                cwd=process.folder,
                env={**os.environ, "OMP_NUM_THREADS": str(threads), **process.environment},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
            workers[arm] = stack.enter_context(worker)
        for _ in range(_WARM_UP_STEPS + steps):
            for arm, worker in workers.items():
                assert worker.stdin and worker.stdout
                print(file=worker.stdin, flush=True)
                answer = next((line for line in worker.stdout if line.startswith("{")), None)
                if answer is None:
                    sys.exit(f"The arm {arm} stopped early.")
                results[arm].append(json.loads(answer))
    return {arm: records[_WARM_UP_STEPS:] for arm, records in results.items()}


def report(results: Mapping[str, list[Record]], title: str = "A training step") -> None:
    """Print each arm's step beside the first arm's, and then its mean time by phase."""
    times = {arm: [1000 * step["seconds"] for step in steps] for arm, steps in results.items()}
    baseline = statistics.median(next(iter(times.values())))
    rows = [
        [
            arm,
            f"{statistics.median(times[arm]):.0f}",
            f"{min(times[arm]):.0f} to {max(times[arm]):.0f}",
            f"{baseline / statistics.median(times[arm]):.2f}x",
            format_bytes(steps[-1]["peak"]),
            f"{statistics.mean(step['edges'] for step in steps):,.0f}",
        ]
        for arm, steps in results.items()
    ]
    header = ["arm", "median ms", "range", "speed-up", "peak memory", "edges a step"]
    Console().table(title, header, rows)
    for arm, steps in results.items():
        means = [
            f"{phase} {1000 * statistics.mean(step['phases'][phase] for step in steps):.0f}"
            for phase in steps[0]["phases"]
        ]
        if means:
            print(f"{arm}, mean ms: {', '.join(means)}")


def serve(arm: Arm, overrides: Sequence[str]) -> None:
    """Take one step for each line of standard input, and answer with its record."""
    config, source = resolve(compose_like_peers([*_SETTING, *overrides, *arm.overrides]), Peers())
    runtime = make_runtime(config, Peers(), HOST)
    if arm.system == "quietgnn_default_allocator":
        mock.patch("quietgnn.job.assembly.keep_freed_memory").start()
    if arm.system == "dgl":
        steps = _dgl_steps(config, source.graph(config, runtime))
    else:
        steps = _our_steps(assemble(config, source, runtime))
    for _ in sys.stdin:
        start = time.perf_counter()
        edges = next(steps)
        seconds = time.perf_counter() - start
        record = {"seconds": seconds, "edges": edges, "peak": peak_resident_bytes()}
        print(json.dumps({**record, "phases": runtime.timers.take()}), flush=True)


def _dgl_steps(config: Config, graph: TypedGraph) -> Iterator[int]:
    """Take DGL's steps on our seeds, and yield the number of edges of each."""
    from quietgnn.reproduce.baselines.stock_dgl import StockTrainer

    trainer = StockTrainer(graph, config)
    for seeds in _first_epochs_seeds(config, graph):
        yield int(trainer.step(seeds)["edges"])


def _our_steps(job: Assembly) -> Iterator[int]:
    """Take our steps, and yield the number of edges of each."""
    trainer = job.make_trainer()
    with select_kernels(job.config, HOST).active(), trainer.loader.training(0) as batches:
        for number, batch in enumerate(batches.items):
            assert isinstance(batch, SampledBatch)
            trainer.step(batch, 0, number)
            yield sum(len(e.sources) for block in batch.blocks for e in block.edges.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("overrides", nargs="*", help="config overrides, for all arms")
    parser.add_argument(
        "--steps", type=int, default=15, help="timed steps; at most 60, in one epoch"
    )
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument(
        "--arms",
        default="dgl,pyg,quietgnn,quietgnn_bfloat16",
        help=f"any of {', '.join(ARMS)}, or checkouts or git revisions; the first is the baseline",
    )
    parser.add_argument("--pyg-python", default=sys.executable, help="one with PyG and pyg-lib")
    parser.add_argument("--serve", help=argparse.SUPPRESS)
    options = parser.parse_intermixed_args()
    if options.serve:
        serve(ARMS[options.serve], options.overrides)
        return
    with tempfile.TemporaryDirectory() as scratch:
        processes = {}
        for arm in options.arms.split(","):
            if process := arm_process(arm, options.overrides, options.pyg_python, Path(scratch)):
                processes[arm] = process
        if not processes:
            sys.exit("No arm is left to time.")
        report(race(processes, options.steps, options.threads))


if __name__ == "__main__":
    main()

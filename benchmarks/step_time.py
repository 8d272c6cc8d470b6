"""Time a training step beside stock DGL, on the same graph, model and seeds.

    python -m benchmarks.step_time train.fanout=[25,25]

Each arm runs in a process of its own, with no prefetching. The arms take turns step by step,
so that a drift in the machine's speed reaches all alike.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any, NamedTuple

import torch

from quietgnn.comm.peers import Peers
from quietgnn.config.compose import compose_jobs
from quietgnn.launch.assemble import make_graph, make_reduced, make_runtime, make_trainer
from quietgnn.parallel.minibatch.algorithm import SampledBatch
from quietgnn.tracking.console import Console
from quietgnn.training.loop import Trainer
from quietgnn.training.summary import peak_resident_bytes
from quietgnn.units import format_bytes

_SETTING = [
    "dataset=synthetic_mag",
    "train.prefetch=0",
    "train.epochs=1",
    "train.steps_per_epoch=64",
]
_KEEP_FREED_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**40)}
_WARM_UP_STEPS = 3


class Arm(NamedTuple):
    overrides: list[str]
    environment: dict[str, str]


ARMS = {
    "dgl": Arm([], {}),
    "dgl_keep_memory": Arm([], _KEEP_FREED_MEMORY),
    "quietgnn": Arm([], {}),
    "quietgnn_cache": Arm(["cache=miss_penalty"], {}),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("overrides", nargs="*", help="config overrides, for all arms")
    parser.add_argument("--steps", type=int, default=15, help="timed steps, at most 60")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--arms", default=",".join(ARMS), help="the first is the baseline")
    parser.add_argument("--serve", help=argparse.SUPPRESS)
    options = parser.parse_intermixed_args()
    if options.serve:
        serve(options.serve, [*_SETTING, *options.overrides, *ARMS[options.serve].overrides])
    else:
        report(race(options.arms.split(","), options.overrides, options.steps, options.threads))


def race(arms: list[str], overrides: list[str], steps: int, threads: int) -> dict[str, list[Any]]:
    results: dict[str, list[Any]] = {arm: [] for arm in arms}
    with ExitStack() as stack:
        workers = {
            arm: stack.enter_context(
                subprocess.Popen(
                    [sys.executable, "-m", "benchmarks.step_time", "--serve", arm, *overrides],
                    env={**os.environ, "OMP_NUM_THREADS": str(threads), **ARMS[arm].environment},
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    text=True,
                )
            )
            for arm in arms
        }
        for _ in range(_WARM_UP_STEPS + steps):
            for arm, worker in workers.items():
                assert worker.stdin and worker.stdout
                print(file=worker.stdin, flush=True)
                answer = next((line for line in worker.stdout if line.startswith("{")), None)
                if answer is None:
                    sys.exit(f"The arm {arm} stopped early.")
                results[arm].append(json.loads(answer))
    return {arm: records[_WARM_UP_STEPS:] for arm, records in results.items()}


def report(results: dict[str, list[Any]]) -> None:
    medians = {arm: statistics.median(r["seconds"] for r in own) for arm, own in results.items()}
    rows = [
        [
            arm,
            f"{1000 * medians[arm]:.0f}",
            "{:.0f} to {:.0f}".format(*(1000 * f(r["seconds"] for r in own) for f in (min, max))),
            f"{next(iter(medians.values())) / medians[arm]:.2f}x",
            format_bytes(own[-1]["peak"]),
            f"{statistics.mean(r['edges'] for r in own):,.0f}",
        ]
        for arm, own in results.items()
    ]
    header = ["arm", "median ms", "range", "speed-up", "peak memory", "edges a step"]
    Console().table("A training step", header, rows)
    for arm, own in results.items():
        if phases := own[0]["phases"]:
            means = {
                name: 1000 * statistics.mean(r["phases"][name] for r in own) for name in phases
            }
            print(f"{arm}, mean ms: " + ", ".join(f"{k} {v:.0f}" for k, v in means.items()))


def serve(arm: str, overrides: list[str]) -> None:
    """Take one step for each line of standard input, and answer with its measurements."""
    config = compose_jobs(overrides)[0].config
    runtime = make_runtime(config, Peers(), torch.device("cpu"))
    graph = make_graph(config, runtime)
    if arm.startswith("dgl"):
        from benchmarks import stock_dgl

        steps = stock_dgl.steps(graph, config)
    else:
        graph, _ = make_reduced(config, graph, 1, runtime)
        steps = _our_steps(make_trainer(config, graph, runtime))
    for _ in sys.stdin:
        start = time.perf_counter()
        edges = next(steps)
        seconds = time.perf_counter() - start
        record = {"seconds": seconds, "edges": edges, "peak": peak_resident_bytes()}
        print(json.dumps({**record, "phases": runtime.timers.take()}), flush=True)


def _our_steps(trainer: Trainer) -> Iterator[int]:
    with trainer.algorithm.training_batches(0) as batches:
        for number, batch in enumerate(batches.items):
            assert isinstance(batch, SampledBatch)
            trainer.step(batch, 0, number)
            yield sum(len(e.sources) for block in batch.blocks for e in block.edges.values())


if __name__ == "__main__":
    main()

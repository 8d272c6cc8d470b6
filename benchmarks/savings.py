"""Checks on the savings that `quietgnn reproduce frontier_savings` draws, on WordNet.

python -m benchmarks.savings bytes [overrides]
python -m benchmarks.savings time --rate 1gbit [overrides]
python -m benchmarks.savings baselines [overrides]

`bytes` runs each arm alone in a network namespace, where the kernel checks its ledger.
"""

import argparse
from itertools import accumulate
from typing import Any

import numpy as np

from benchmarks.kernel_bytes import run_alone
from benchmarks.sweep import run_each
from quietgnn.config.compose import compose_jobs
from quietgnn.tracking.console import Console

SETTING = [
    *("dataset=wordnet", "ranks=4", "parallel=partitioned", "cache.budget=5%"),
    *("train.predict=false", "train.checkpoint_every=0", "wandb.mode=disabled"),
]
_RACE = {
    "On demand": [],
    "Reduced, and a fixed cache": [
        "cache=degree",
        "wire=int4",
        "reduction=auto",
        "reduction.dtype=int8",
        "reduction.ratio=128",
    ],
}
"""Reduced features fit in the budget, so looking ahead would only take time."""
_DRIFTING = "train.sampler=labor train.sampler_period=64"
_WHOLE_GRAPH = "dataset=pubmed parallel=bns"
BASELINES = [
    *(f"cache={name}" for name in ("none", "lru", "vip", "lookahead")),
    *("train.sampler=labor", f"cache=lru {_DRIFTING}", f"cache=lookahead {_DRIFTING}"),
    *(f"{_WHOLE_GRAPH} parallel.rate={rate}" for rate in (1, 0.1)),
]


def kernel_counts(overrides: list[str]) -> None:
    rows = []
    for job in compose_jobs(["experiment=frontier_savings", "seed=0", *overrides]):
        run, carried = run_alone([*job.overrides, "wandb.mode=disabled"])
        ratio = carried / run["bytes"]["peer"]
        rows.append([str(job.config.tag.arm), f"{carried / 1e6:,.1f}", f"{ratio:.3f}"])
    Console().table("In the whole run", ["", "the kernel's MB", "over the ledger's"], rows)


def seconds_until(run: dict[str, Any], level: float) -> float:
    """Of training, until an epoch validates at `level`."""
    spent = accumulate(epoch["seconds"] for epoch in run["epochs"])
    pairs = zip(spent, run["epochs"], strict=True)
    return next((seconds for seconds, own in pairs if own["val_accuracy"] >= level), np.inf)


def race(overrides: list[str], rate: str) -> None:
    runs = {arm: run_alone([*SETTING, *own, *overrides], rate)[0] for arm, own in _RACE.items()}
    level = runs["On demand"]["val_accuracy"]
    rows = [
        [arm, f"{seconds_until(run, level):.1f}", f"{run['val_accuracy']:.2%}"]
        for arm, run in runs.items()
    ]
    Console().table(
        f"At {rate}, to a validation accuracy of {level:.2%}", ["", "seconds", "its best"], rows
    )


def baselines(overrides: list[str]) -> None:
    rows, jobs = [], [[*SETTING, *own.split(), *overrides] for own in BASELINES]
    for name, run in zip(BASELINES, run_each(jobs), strict=True):
        sent = run["epochs"][-1]["bytes"]["peer"]
        size = sent["features"] + sent.get("activations", 0)
        rows.append([name, f"{size / 1e6:.4g}", f"{run['test_accuracy']:.1%}"])
    Console().table("In the last epoch", ["", "MB of features or activations", "test"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("what", choices=["bytes", "time", "baselines"])
    parser.add_argument("overrides", nargs="*", help="config overrides, for all arms")
    parser.add_argument("--rate", default="1gbit")
    options = parser.parse_intermixed_args()
    if options.what == "time":
        race(options.overrides, options.rate)
    elif options.what == "baselines":
        baselines(options.overrides)
    else:
        kernel_counts(options.overrides)


if __name__ == "__main__":
    main()

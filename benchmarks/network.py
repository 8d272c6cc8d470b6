"""Count a job's bytes by the kernel, with the job alone in a network namespace.

python -m benchmarks.network ledger ranks=3 cache=miss_penalty
python -m benchmarks.network ledger experiment=frontier_savings seed=0
python -m benchmarks.network distdgl --rate 1gbit
"""

import argparse
import statistics
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks import CONF
from quietgnn.config.compose import compose_jobs
from quietgnn.config.jobs import Job
from quietgnn.reproduce.baselines.launch import run_baseline
from quietgnn.tracking.console import Console
from quietgnn.units import format_bytes
from tests.support.namespaces import compare, run_alone

_RACE = ["experiment=beside_distdgl", "seed=0", "train.evaluate=false", "wandb.mode=disabled"]


class TypicalEpoch(NamedTuple):
    """An arm's median time and mean traffic. DistDGL does not tell its rows or its loss."""

    seconds: float
    kernel_bytes: float
    remote_rows: float | None = None
    last_loss: float | None = None


def check_ledger(overrides: Sequence[str]) -> None:
    """Print the ledger's peer bytes beside the kernel's, for a job or each of an experiment's."""
    rows = []
    for job in compose_jobs(overrides, config_dir=CONF):
        counts = compare([*job.overrides, "wandb.mode=disabled"])
        rows.append(
            [
                job.config.tag.arm or job.label,
                job.config.dataset.name,
                str(job.config.seed),
                f"{counts.ledger / 1e6:,.1f}",
                f"{counts.kernel / 1e6:,.1f}",
                f"{counts.kernel / counts.ledger:.3f}",
                "yes" if counts.agrees else "no",
            ]
        )
    header = ["", "graph", "seed", "the ledger's MB", "the kernel's", "ratio", "they agree"]
    Console().table("In the whole run", header, rows)


def measure_distdgl(job: Job, rate: str | None) -> TypicalEpoch:
    """Train DistDGL with a job's settings, and measure the epochs after the first."""
    config = job.config.updated({"tag.runner": "distdgl", "link": rate})
    with tempfile.TemporaryDirectory() as folder:
        epochs = run_baseline(config, Path(folder))["epochs"][1:]
    return TypicalEpoch(
        statistics.median(epoch["seconds"] for epoch in epochs),
        statistics.mean(epoch["bytes"]["peer"]["all"] for epoch in epochs),
    )


def measure_ours(job: Job, rate: str | None) -> TypicalEpoch:
    """Train a job, and measure all its epochs. The bytes include start-up."""
    summary, carried = run_alone(job.overrides, rate)
    epochs = summary["epochs"]
    return TypicalEpoch(
        statistics.median(epoch["seconds"] for epoch in epochs),
        carried / len(epochs),
        statistics.mean(epoch["fetches"].get("features/rows", 0) for epoch in epochs),
        epochs[-1]["loss"],
    )


def race_distdgl(overrides: Sequence[str], rate: str | None, arms: Sequence[str] | None) -> None:
    """Print the arms of experiment=beside_distdgl beside DistDGL, on a link that ranks share."""
    composed = compose_jobs([*_RACE, *overrides], config_dir=CONF)
    jobs = {str(job.config.tag.arm): job for job in composed}
    results = {}
    for arm in arms or ["distdgl", *jobs]:
        if arm == "distdgl":
            results[arm] = measure_distdgl(jobs["on_demand"], rate)  # It has no sampler processes.
        else:
            results[arm] = measure_ours(jobs[arm], rate)
    baseline = next(iter(results.values()))
    rows = [
        [
            arm,
            f"{epoch.seconds:.3f}",
            f"{baseline.seconds / epoch.seconds:.2f}x",
            format_bytes(epoch.kernel_bytes),
            f"{baseline.kernel_bytes / epoch.kernel_bytes:.1f}x",
            "" if epoch.remote_rows is None else f"{epoch.remote_rows:,.0f}",
            "" if epoch.last_loss is None else repr(epoch.last_loss),
        ]
        for arm, epoch in results.items()
    ]
    header = ["arm", "seconds", "speed-up", "bytes", "fewer", "remote rows", "last loss"]
    Console().table(f"An epoch, on a link of {rate or 'no limit'}", header, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("what", choices=["ledger", "distdgl"])
    parser.add_argument("overrides", nargs="*", help="config overrides, for all jobs")
    parser.add_argument("--rate", help="distdgl's link, as in 1gbit; by default it is not shaped")
    parser.add_argument(
        "--arms",
        type=lambda text: text.split(","),
        help="distdgl, and arms of experiment=beside_distdgl; the first is the baseline",
    )
    options = parser.parse_intermixed_args()
    if options.what == "ledger":
        check_ledger(options.overrides)
    else:
        race_distdgl(options.overrides, options.rate, options.arms)


if __name__ == "__main__":
    main()

"""Hold the planner against real runs: its bytes against the ledger, its choice against the best.

python -m benchmarks.planner bytes
python -m benchmarks.planner choice link=100mbit
"""

import argparse
import json
import shlex
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from benchmarks import QUIETGNN
from quietgnn.tracking.console import Console
from quietgnn.units import format_bytes

_SAMPLED = "dataset.split=random train.batch_size=128 train.fanout=[10,25] cache.budget=5%"
_PUBMED, _PHOTO = (f"dataset={name} model=sage {_SAMPLED}" for name in ("pubmed", "amazon_photo"))
_DBLP = "dataset=hgb_dblp train.batch_size=64 cache.budget=5%"
SETTINGS = [
    f"{_DBLP} parallel=data cache=miss_penalty",
    "dataset=hgb_imdb train.batch_size=64 parallel=data cache=heta",
    "dataset=hgb_acm train.batch_size=64 parallel=data cache=lookahead reduction=meta_32_8",
    f"{_DBLP} parallel=partitioned cache=rapid reduction=meta_128_8",
    "dataset=hgb_imdb train.batch_size=64 parallel=partitioned parallel.pushdown=true",
    f"{_PUBMED} parallel=partitioned",
    f"{_PUBMED} parallel=partitioned cache=rapid",
    f"{_PUBMED} parallel=partitioned cache=lookahead parallel.pushdown=true",
    f"{_PHOTO} parallel=partitioned cache=miss_penalty reduction.dtype=int8",
    f"{_PHOTO} parallel=coded parallel.scheme=designed",
    f"{_PUBMED} parallel=coded parallel.partitioner=random cache=degree",
    f"{_PUBMED} parallel=partitioned cache=lookahead parallel.pushdown=true wire=lossless",
    f"{_PUBMED} parallel=partitioned cache=vip wire=int8 train.sampler=subgraph",
    f"{_PUBMED} parallel=partitioned cache=lru train.sampler=labor train.sampler_period=16",
    f"{_PHOTO} parallel=coded wire=int4 wire.dense=powersgd train.sampler=dgl",
    f"{_DBLP} parallel=partitioned parallel.pushdown=true wire=int4 train.sampler=labor",
    f"{_DBLP} parallel=data wire=int8 wire.dense=bfloat16",
    f"{_PUBMED} parallel=partitioned train.first_layer=stored cache=lookahead wire=int4",
    f"{_DBLP} parallel=partitioned train.first_layer=stored",
    f"{_PHOTO} parallel=partitioned train.sync_every=8 wire.dense=powersgd",
    "dataset=hgb_acm train.batch_size=16 parallel=partitioned model=sign train.sync_every=8",
    "dataset=pubmed dataset.split=random parallel=partitioned model=sign wire=int8",
    "dataset=pubmed parallel=bns wire=int8",
    "dataset=pubmed parallel=cagnet_1d wire=lossless",
    "dataset=amazon_photo parallel=cagnet_2d wire=int4",
    "dataset=cora parallel=cagnet_1d parallel.order=published",
    "dataset=pubmed parallel=cagnet_1d parallel.sparse=true",
    "dataset=amazon_photo parallel=cagnet_15d parallel.sparse=true",
    "dataset=pubmed parallel=cagnet_2d",
    "dataset=cora parallel=cagnet_2d parallel.order=published",
    "dataset=cora parallel=cagnet_3d ranks=8",
]
_COMMON = ["ranks=4", "train.epochs=6", "train.evaluate=false", "train.checkpoint_every=0"]
_CHOICE = ["dataset=pubmed", "dataset.split=full", "train.fanout=[10,25]"]
_TINY = ["dataset=synthetic_social", "dataset.scale=0.0002", "train.epochs=1"]
_WARM_UP = {
    "Mini-batch, lossless": [
        "parallel=partitioned parallel.pushdown=true cache=lookahead",
        "parallel=coded parallel.pushdown=false cache=miss_penalty",
    ],
    "Full-graph, lossless": ["parallel=cagnet_1d parallel.sparse=true"],
}
"""For each family of settings, the tiny jobs that load its kernels before any job is timed."""


def plan(*words: str) -> dict[str, Any]:
    """Return what `quietgnn plan --json` says."""
    return json.loads(subprocess.check_output([*QUIETGNN, "plan", "--json", *words]))


def train_in_turn(jobs: Sequence[Sequence[str]]) -> list[dict[str, Any]]:
    """Train the jobs as one experiment, so that they share workers, and return their summaries."""
    arms = {f"job {number}": " ".join(job) for number, job in enumerate(jobs)}
    study = {
        "name": "planned",
        "common": "train.inference=sampled wandb.mode=disabled",
        "arms": arms,
        "laptop": {"graphs": {"any": {"with": ""}}},
        "runs": [{"arms": list(arms)}],
    }
    with tempfile.TemporaryDirectory() as name:
        path, runs = Path(name, "conf/experiment/planned.yaml"), Path(name, "runs")
        path.parent.mkdir(parents=True)
        path.write_text("# @package _global_\n" + yaml.safe_dump({"study": study}))
        words = "--config-dir", f"{name}/conf", "experiment=planned", f"run_dir={runs}"
        subprocess.run([*QUIETGNN, "train", *words], check=True, stdout=sys.stderr)
        paths = (runs / str(number) / "summary.json" for number in range(len(jobs)))
        return [json.loads(path.read_text()) for path in paths]


def compare_bytes(overrides: Sequence[str]) -> None:
    """Print each setting's bytes in the ledger, and the error of their forecast."""
    jobs = [[*_COMMON, *setting.split(), *overrides] for setting in SETTINGS]
    rows = []
    for setting, job, summary in zip(SETTINGS, jobs, train_in_turn(jobs), strict=True):
        forecast = plan(*job)
        row = [setting.replace(f" {_SAMPLED}", "")]
        for link in ("peer", "host"):
            moved = statistics.mean(
                sum(epoch["bytes"][link].values()) for epoch in summary["epochs"]
            )
            row += [format_bytes(moved), f"{forecast[f'{link}_bytes_per_epoch'] / moved - 1:+.1%}"]
        rows.append(row)
    Console().table("Bytes an epoch", ["setting", "peer", "error", "host", "error"], rows)


def compare_choice(overrides: Sequence[str]) -> None:
    """Train every lossless setting that the planner has ranked, and print the times of both."""
    typed = [*_COMMON, *_CHOICE, *overrides]
    families = plan("--compare", "--no-scaling", "--no-trial", *typed)["families"]
    for family, warm_up in _WARM_UP.items():
        forecasts = families[family]
        # The advised command leaves out the link, so what was typed goes before its overrides.
        jobs = [[*typed, *shlex.split(forecast["command"])[2:]] for forecast in forecasts]
        tiny_jobs = [[*jobs[0], *_TINY, *setting.split()] for setting in warm_up]
        summaries = train_in_turn([*tiny_jobs, *jobs])[len(tiny_jobs) :]
        settings = [" ".join(word for word in job if word not in typed) for job in jobs]
        _print_choice(family, settings, forecasts, summaries)


def _print_choice(
    family: str,
    settings: Sequence[str],
    forecasts: Sequence[dict[str, Any]],
    summaries: Sequence[dict[str, Any]],
) -> None:
    """Print one family, whose first setting is the planner's choice.

    The choice is judged by the whole run, since a cache's profiling is in no epoch.
    """
    rows, run_seconds = [], {}
    for setting, forecast, summary in zip(settings, forecasts, summaries, strict=True):
        epoch = statistics.mean(epoch["seconds"] for epoch in summary["epochs"])
        times = forecast["epoch_seconds"], epoch, forecast["run_seconds"], summary["seconds"]
        rows.append([setting, *(f"{seconds:.3f}" for seconds in times)])
        run_seconds[setting] = summary["seconds"]
    header = ["setting", "an epoch: predicted s", "measured", "the run: predicted", "measured"]
    Console().table(family, header, rows)
    every = list(run_seconds.values())
    sharded = [run_seconds[setting] for setting in settings if "parallel=data" not in setting]
    print(
        f"The choice takes {every[0] / min(every):.2f}x the best's time, and "
        f"{sharded[0] / min(sharded):.2f}x without parallel=data"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("what", choices=["bytes", "choice"])
    parser.add_argument("overrides", nargs="*", help="config overrides, for all jobs")
    options = parser.parse_intermixed_args()
    if options.what == "bytes":
        compare_bytes(options.overrides)
    else:
        compare_choice(options.overrides)


if __name__ == "__main__":
    main()

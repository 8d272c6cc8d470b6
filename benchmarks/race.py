"""Time to accuracy, for tuned DistDGL, tuned PyG and each of our savings.

python -m benchmarks.race runs/race --pyg-python pyg/bin/python --rate 100mbit --graphs pubmed
python -m benchmarks.race runs/sign_wordnet experiment=sign_wordnet --goal 84

The arms are an experiment's, by default those of experiment=race. Each run has processes and a link
of its own, and its time is that of its training epochs, with any one-off pass. Runs that the folder
has are not repeated.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import CONF
from quietgnn.config.compose import compose_jobs
from quietgnn.config.jobs import Job
from quietgnn.config.schema import Config
from quietgnn.job.rank import make_runtime
from quietgnn.job.sources.fresh import Fresh
from quietgnn.kernels.memory import KEEP_FREED_MEMORY
from quietgnn.reports import lines, style
from quietgnn.reproduce.baselines.launch import run_baseline
from quietgnn.tracking.console import Console
from tests.support.namespaces import isolated, run_alone

_GOAL_SETTER = "DistDGL"
_POINTS_BELOW_BEST = 1.0
"""The usual goal is the setter's best validation accuracy, as a mean over seeds, less this."""
_SECONDS, _ACCURACY = "seconds of training", "validation accuracy %"

Epochs = list[dict[str, Any]]


def run_pyg(config: Config, rate: str | None, python: str) -> tuple[Epochs, int]:
    """Train PyG with a job's settings, and return its epochs and the kernel's count of bytes."""
    graph = Fresh().graph(config, make_runtime(config))
    [(indptr, sources)] = graph.adjacency.values()
    targets = np.repeat(np.arange(len(indptr) - 1), np.diff(indptr))
    job = {key: getattr(config.train, key) for key in ("fanout", "batch_size", "lr", "epochs")}
    job |= {key: getattr(config.model, key) for key in ("hidden", "dropout")}
    job |= {"ranks": config.num_ranks, "seed": config.seed}
    threads = str(max(1, (os.cpu_count() or 1) // config.num_ranks))
    settings = {"OMP_NUM_THREADS": threads, "GLOO_SOCKET_IFNAME": "lo", **KEEP_FREED_MEMORY}
    with tempfile.TemporaryDirectory() as folder:
        np.savez(
            Path(folder, "graph.npz"),
            features=graph.features[graph.target.node_type][:],
            edges=np.stack([sources, targets]),
            labels=graph.target.labels.astype(np.int64),
            **graph.split._asdict(),
        )
        command = [python, str(Path(__file__).with_name("pyg_ranks.py")), json.dumps(job), folder]
        counters = subprocess.check_output([*isolated(rate), *command], env=os.environ | settings)
        epochs = json.loads(Path(folder, "epochs.json").read_text())
    return epochs, int(counters.split(b"lo:")[1].split()[0])


def run(job: Job, rate: str | None, pyg_python: str) -> dict[str, Any]:
    """Train one arm, and return its epochs, its test accuracy and the kernel's count of bytes.

    DistDGL's count covers its training epochs. The others' also cover start-up and evaluation.
    """
    config = job.config
    if config.tag.runner is None:
        summary, carried = run_alone(job.overrides, rate)
        counts = {"bytes": carried, "ledger": summary["bytes"]["peer"]}
        return {"epochs": summary["epochs"], "test": summary["test_accuracy"], **counts}
    if config.tag.runner == "pyg":
        epochs, carried = run_pyg(config, rate, pyg_python)
    else:
        with tempfile.TemporaryDirectory() as folder:
            epochs = run_baseline(config.updated({"link": rate}), Path(folder))["epochs"]
        carried = sum(epoch["bytes"]["peer"]["all"] for epoch in epochs)
    best = max(epochs, key=lambda epoch: epoch["val_accuracy"])
    return {"epochs": epochs, "test": best["test_accuracy"], "bytes": carried}


def as_rows(config: Config, result: dict[str, Any]) -> pd.DataFrame:
    """Return a row for each epoch of a run."""
    epochs = pd.DataFrame(result["epochs"])
    return pd.DataFrame(
        {
            "graph": config.dataset.name,
            "arm": config.tag.arm,
            "seed": config.seed,
            "epoch": epochs.index,
            _SECONDS: epochs["seconds"].cumsum(),
            _ACCURACY: 100 * epochs["val_accuracy"],
            "test": 100 * result["test"],
            "MB": result["bytes"] / len(epochs) / 1e6,
            "ledger's MB": result.get("ledger", np.nan) / len(epochs) / 1e6,
        }
    )


def print_race(graph: str, epochs: pd.DataFrame, goal: float | None) -> None:
    """Print each arm's median time to the goal, beside its accuracy and its bytes."""
    best = epochs.groupby(["arm", "seed"])[_ACCURACY].max().groupby("arm").mean()
    goal = goal or best[_GOAL_SETTER] - _POINTS_BELOW_BEST
    rows = []
    for arm, runs in epochs.groupby("arm", sort=False):
        times = runs[_SECONDS].where(runs[_ACCURACY] >= goal, np.inf).groupby(runs["seed"]).min()
        reached = f"{np.isfinite(times).sum()} of {len(times)}"
        figures = times.median(), best[arm], *runs[["test", "MB", "ledger's MB"]].mean()
        rows.append([str(arm), reached, *("" if np.isnan(x) else f"{x:.2f}" for x in figures)])
    header = ["arm", "seeds that reach it", "seconds", "best validation", "test"]
    header += ["the kernel's MB an epoch", "the ledger's"]
    Console().table(f"{graph}: to a validation accuracy of {goal:.1f}%", header, rows)


def draw(epochs: pd.DataFrame, path: Path) -> None:
    """Draw the mean accuracy after each epoch against the mean time, with a line for each arm."""
    epochs = epochs.assign(arm=pd.Categorical(epochs["arm"], epochs["arm"].unique()))
    means = epochs.groupby(["graph", "arm", "epoch"], observed=True)[[_SECONDS, _ACCURACY]].mean()
    style.use_style()
    figure = lines(means.reset_index().assign(status=""), _SECONDS, [_ACCURACY], log="x")
    figure.set_size_inches(style.PAGE_INCHES, max(3.0, figure.get_figheight()))
    (narrow_legend,) = figure.legends
    narrow_legend.remove()
    style.legend(figure, narrow_legend.legend_handles)
    figure.savefig(path, dpi=200)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="where the results and the figure go")
    parser.add_argument("overrides", nargs="*", help="config overrides, for all jobs")
    parser.add_argument("--rate", help="the link that all ranks share; by default it has no limit")
    parser.add_argument("--goal", type=float, help="a validation accuracy, in percent")
    parser.add_argument("--pyg-python", default=sys.executable, help="a Python that has pyg-lib")
    parser.add_argument("--graphs", default="", help="a pattern that the graphs' names match")
    parser.add_argument("--arms", default="", help="a pattern that the arms' names match")
    options = parser.parse_intermixed_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    tables = []
    is_named = any(override.startswith("experiment=") for override in options.overrides)
    overrides = options.overrides if is_named else ["experiment=race", *options.overrides]
    for job in compose_jobs([*overrides, "wandb.mode=disabled"], config_dir=CONF):
        config, arm = job.config, str(job.config.tag.arm)
        is_wanted = arm == _GOAL_SETTER or re.search(options.arms, arm)
        if is_wanted and re.search(options.graphs, config.dataset.name):
            name = re.sub(r"\W+", "_", f"{config.dataset.name} {arm} {config.seed} {options.rate}")
            path = options.folder / f"{name}.json"
            if not path.exists():
                path.write_text(json.dumps(run(job, options.rate, options.pyg_python)))
            tables.append(as_rows(config, json.loads(path.read_text())))
    epochs = pd.concat(tables, ignore_index=True)
    for graph, rows in epochs.groupby("graph", sort=False):
        print_race(str(graph), rows, options.goal)
    titles = epochs["graph"] + f", on a link of {options.rate or 'no limit'}"
    draw(epochs.assign(graph=titles), options.folder / "time_to_accuracy.png")


if __name__ == "__main__":
    main()

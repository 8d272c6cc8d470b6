"""Training from Python, and reading what a run left."""

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from quietgnn.api.graphs import Graph
from quietgnn.api.jobs import Overrides, compose_one
from quietgnn.comm.peers import Peers
from quietgnn.comm.world import launched
from quietgnn.errors import QuietGNNError
from quietgnn.job.folders import choose_folders, taken_back
from quietgnn.job.predict import predict
from quietgnn.launch.runner import Runner, settle_ranks
from quietgnn.tracking.csv_files import read_csv

_used_ids: set[str | None] = set()
"""WANDB_RUN_ID names one run, and a program may train many."""


@dataclass(frozen=True, init=False)
class Run:
    """A finished run, by its folder."""

    folder: Path

    def __init__(self, folder: str | Path) -> None:
        object.__setattr__(self, "folder", Path(folder).expanduser().absolute())

    @property
    def summary(self) -> dict[str, Any]:
        if not (path := self.folder / "summary.json").is_file():
            raise QuietGNNError(f"{self.folder} holds no finished run.")
        return dict(json.loads(path.read_text()))

    @property
    def metrics(self) -> dict[str, float | None]:
        """`val_accuracy`, `test_pr_auc` and the like, at the best validation epoch."""
        return {k: v for k, v in self.summary.items() if k.startswith(("val_", "test_"))}

    def predictions(self, graph: Graph | None = None) -> pd.DataFrame:
        """`id`, `prediction` and `score` for each node of the run's graph, or of a later copy.

        Ids and predictions are text, and so are the scores of multi-label data.
        """
        if graph is None and (self.folder / "predictions.csv").is_file():
            table = read_csv(self.folder / "predictions.csv")
        else:
            with tempfile.TemporaryDirectory() as name:
                output = predict(self.folder, (), Path(name), False, graph.path if graph else None)
                table = read_csv(output / "predictions.csv")
        return table if self.summary["multi_label"] else table.astype({"score": float})

    def representations(self, graph: Graph | None = None) -> np.ndarray:
        """The last hidden values of each node, in the order of `predictions`."""
        with tempfile.TemporaryDirectory() as name:
            output = predict(self.folder, (), Path(name), True, graph.path if graph else None)
            return np.load(output / "representations.npy")


def train(graph: Graph | str, *overrides: Overrides, config_dir: str | Path | None = None) -> Run:
    """Train on a graph, or on a dataset by name. `overrides` are those of the command line."""
    if launched():
        raise QuietGNNError("quietgnn.train starts its own workers. Use ranks=N, and no launcher.")
    jobs = [compose_one(graph, overrides, config_dir)]
    if (wandb := jobs[0].config.wandb).id in _used_ids:
        wandb.id = None
    _used_ids.add(wandb.id)
    settle_ranks(jobs, Peers())
    (folder,) = choose_folders(jobs)
    with Runner(Peers()) as runner, taken_back(jobs, [folder]):
        if failure := runner.run(jobs[0], folder):
            raise QuietGNNError(failure)
    return Run(folder)

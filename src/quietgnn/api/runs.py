"""Training from Python, and reading what a run left."""

import json
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from quietgnn.api.answers import ids_sheet, read_answers, read_text_table
from quietgnn.api.graphs import Graph, as_sheet
from quietgnn.api.jobs import Overrides, compose_one
from quietgnn.api.scorer import Scorer
from quietgnn.comm.peers import Peers
from quietgnn.comm.world import launched
from quietgnn.config.saved import load_config
from quietgnn.datasets.tables.sheet import Sheet
from quietgnn.errors import QuietGNNError
from quietgnn.job.folders import placed, reserving_folders
from quietgnn.job.predict import Question, predict
from quietgnn.job.representations import paths_in
from quietgnn.kernels.memory import return_freed_memory
from quietgnn.launch.runner import Runner, with_ranks
from quietgnn.tasks.predictions import PREDICTIONS, PROBABILITIES, RECOMMENDATIONS
from quietgnn.tracking.csv_files import read_csv

_used_ids: set[str | None] = set()
"""The W&B ids that this process has used. WANDB_RUN_ID names one run, and it may train many."""


@dataclass(frozen=True, init=False)
class Run:
    """A finished run, by its folder."""

    folder: Path

    def __init__(self, folder: str | Path) -> None:
        object.__setattr__(self, "folder", Path(folder).expanduser().absolute())

    @property
    def summary(self) -> dict[str, Any]:
        """The contents of the run's `summary.json`."""
        path = self.folder / "summary.json"
        if not path.is_file():
            raise QuietGNNError(f"{self.folder} holds no finished run.")
        return dict(json.loads(path.read_text()))

    @property
    def metrics(self) -> dict[str, float | None]:
        """`val_accuracy`, `test_pr_auc` and the like, at the best validation epoch."""
        summary = self.summary
        return {key: summary[key] for key in summary if key.startswith(("val_", "test_"))}

    def predictions(
        self, graph: Graph | None = None, pairs: pd.DataFrame | None = None
    ) -> pd.DataFrame:
        """Return the table of `predictions.csv`.

        Ids and classes are text, and so are the scores of multi-label data.

        Args:
            graph: A later copy of the run's graph. By default, the run's own.
            pairs: The source and target ids of edges to predict, in place of the graph's own.
        """
        with self._table(PREDICTIONS, graph, pairs) as path:
            return read_answers(path, self._is_multi_label)

    def probabilities(
        self, graph: Graph | None = None, pairs: pd.DataFrame | None = None
    ) -> pd.DataFrame:
        """Return the ids, their `split` in this run or "", and a column for each class.

        The arguments are those of `predictions`.
        """
        if "multi_label" not in self.summary:
            raise QuietGNNError("Only a classifier has probabilities. Use predictions().")
        with self._table(PROBABILITIES, graph, pairs) as path:
            table = read_text_table(path)
        classes = table.columns[table.columns.get_loc("split") + 1 :]
        return table.astype(dict.fromkeys(classes, float))

    def recommendations(
        self, top: int = 10, graph: Graph | None = None, sources: Iterable[Any] | None = None
    ) -> pd.DataFrame:
        """Return each source's `top` likeliest new links, as `recommendations.csv` has them.

        Args:
            graph: A later copy of the run's graph. By default, the run's own.
            sources: The ids to recommend for, or a table with a column of them. By default, all.
        """
        sheet: Sheet | None = None
        if isinstance(sources, pd.DataFrame):
            sheet = as_sheet("the sources", sources, None)
        elif sources is not None:
            sheet = ids_sheet("the sources", sources)
        with self._predicted(graph, top=top, sources=sheet) as output:
            return read_answers(output / f"{RECOMMENDATIONS}.csv")

    def scorer(self, graph: Graph | None = None) -> Scorer:
        """Load a model of edges once, for many small questions. `graph` may be a later copy."""
        return Scorer(self.folder, graph.path if graph else None)

    def representations(
        self, graph: Graph | None = None, node_type: str | None = None, as_frame: bool = False
    ) -> Any:
        """Return the last hidden values of a type's nodes, as an array of [nodes, width].

        Args:
            graph: A later copy of the run's graph. By default, the run's own.
            node_type: By default the target's, whose nodes are in the order of `predictions`.
            as_frame: Whether to return a table instead, whose index has the ids as text.
        """
        with self._predicted(graph, representations=True, node_type=node_type) as output:
            values, ids = paths_in(output, node_type)
            rows = np.load(values)
            return pd.DataFrame(rows, pd.Index(read_csv(ids)["id"])) if as_frame else rows

    @property
    def _is_multi_label(self) -> bool:
        return (self.folder / "summary.json").exists() and bool(self.summary.get("multi_label"))

    @contextmanager
    def _table(self, name: str, graph: Graph | None, pairs: pd.DataFrame | None) -> Iterator[Path]:
        """Yield the run's own table if that is what is asked for, and else predict it."""
        if graph is None and pairs is None:
            saved = self.folder / f"{name}.{load_config(self.folder).train.output_format}"
            if saved.exists():
                yield saved
                return
        sheet = None if pairs is None else as_sheet("the pairs", pairs, None)
        with self._predicted(graph, pairs=sheet) as output:
            yield output / f"{name}.csv"

    @contextmanager
    def _predicted(self, graph: Graph | None, **wanted: Any) -> Iterator[Path]:
        """Yield a temporary folder with the answers to a `Question` with the `wanted` fields."""
        with tempfile.TemporaryDirectory() as name:
            prepared = graph.path if graph else None
            as_csv = ["train.output_format=csv"]
            question = Question(as_csv, Path(name), prepared=prepared, **wanted)
            yield predict(self.folder, question, Peers())


def train(graph: Graph | str, *overrides: Overrides, config_dir: str | Path | None = None) -> Run:
    """Train on a graph, or on a dataset by name. `overrides` are those of the command line."""
    if launched():
        raise QuietGNNError("quietgnn.train starts its own workers. Use ranks=N, and no launcher.")
    job = with_ranks(compose_one(graph, overrides, config_dir), Peers())
    if job.config.wandb.id in _used_ids:
        job = job.updated({"wandb.id": None})
    _used_ids.add(job.config.wandb.id)
    with reserving_folders([job]) as (folder,), Runner(Peers()) as runner:
        try:
            failure = runner.run(placed(job, folder))
        finally:
            return_freed_memory()
        if failure:
            raise QuietGNNError(failure)
    return Run(folder)

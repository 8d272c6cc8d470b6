"""`Run.scorer()`: a run's model, loaded once, which answers small questions at once."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self
from weakref import finalize

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from torch import Tensor

from quietgnn.api.answers import ids_sheet, read_answers
from quietgnn.api.graphs import as_sheet
from quietgnn.comm.peers import Peers
from quietgnn.config.saved import load_config
from quietgnn.datasets.tables.asked_ids import AskedIds, IndexedNodeFinder
from quietgnn.datasets.tables.pairs import read_pairs, with_pairs
from quietgnn.errors import QuietGNNError
from quietgnn.job.assembly import make_setup
from quietgnn.job.newcomer import Newcomer
from quietgnn.job.predict import SETTABLE, Question, open_predictor
from quietgnn.job.rank import running
from quietgnn.kernels.memory import HOST
from quietgnn.sampling.seeding import NodeSeeding
from quietgnn.tasks.links import LinkPrediction, queries_of
from quietgnn.tasks.outputs import gather_rows
from quietgnn.tasks.predictions import PREDICTIONS, UNKNOWN
from quietgnn.tasks.recommendations import Recommender
from quietgnn.training.evaluation import Evaluator

_IN_THIS_THREAD = {"ranks": 1, "device": "cpu", "train.prefetch": 0, "train.kernels": "auto"}


class Scorer:
    """A model of edges and its graph, on the CPU. Threads may share it, and then take turns.

    Ids are the user's own, as text or as numbers. An id that the graph lacks is answered as a node
    without edges, and its rows are marked in the column `unknown`.
    """

    def __init__(self, run: Path, prepared: Path | None = None) -> None:
        """Load a run, with its own graph or a `prepared` later copy. `Run.scorer` calls this."""
        self._config = load_config(run, (), SETTABLE).updated(_IN_THIS_THREAD)
        self._lock = threading.Lock()
        with ExitStack() as stack, running(self._config, Peers(), HOST) as runtime:
            question = Question(prepared=prepared, serves=True)
            self._predictor = open_predictor(run, question, self._config, runtime, stack)
            source = self._predictor.source
            assert source.inputs.edges is not None
            self._source_type, _, self._target_type = source.inputs.edges["relation"]
            # One stranger at each end stands for every unknown id.
            blank = pa.array([""], pa.large_string())
            strangers = dict.fromkeys((self._source_type, self._target_type), blank)
            self._job = self._predictor.assemble(replace(source, strangers=strangers))
            self._graph = self._job.setup.graph
            self._evaluator = stack.enter_context(self._predictor.evaluator(self._job))
            self._finder = IndexedNodeFinder(self._graph)
            self._recommender = None
            if isinstance(self._evaluator.task, LinkPrediction):
                self._recommender = Recommender(self._graph, self._evaluator, self._job.runtime)
                self._queries = self._all_queries()
            runtime.console.mute()
            self._close = finalize(self, stack.pop_all().close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: Any) -> None:
        self.close()

    def close(self) -> None:
        """Delete the scorer's temporary files now, and not when it is collected."""
        with self._lock:
            self._close()

    def top(self, source: Any, k: int = 10) -> pd.DataFrame:
        """Return the `k` likeliest new links of one source, as `recommendations.csv` has them."""
        if pd.api.types.is_list_like(source):
            raise QuietGNNError("top takes one id. For many, use run.recommendations(sources=ids).")
        asked = self._find(self._source_type, "the source", [source])
        node = int(self._nodes(asked)[0])
        with self._answering():
            table = self._ranked(node, self._queries_of(node), k, np.empty(0, np.int64))
        return table.assign(source=asked.unknown[0].as_py()) if len(asked.unknown) else table

    def top_for(self, targets: Iterable[Any], k: int = 10) -> pd.DataFrame:
        """Return the `k` likeliest new links of a new source that has edges to `targets`.

        With times, the last of them is the latest. The column `source` is blank. An unknown target
        is left out, and `unknown` then marks all rows.
        """
        asked = self._find(self._target_type, "the targets", targets)
        known = pd.unique(asked.nodes[asked.nodes >= 0][::-1])[::-1]
        with self._answering():
            self._require_links()
            table = self._ranked(self._newcomer.node, self._newcomer.query(known), k, known)
        return table.assign(**{UNKNOWN: len(asked.unknown) > 0})

    def score(self, pairs: pd.DataFrame | Iterable[tuple[Any, Any]]) -> pd.DataFrame:
        """Return what `Run.predictions(pairs=)` does, for a table or for (source, target) pairs."""
        if not isinstance(pairs, pd.DataFrame):
            pairs = _pairs_table(pairs)
        sheet, source = as_sheet("the pairs", pairs, None), self._predictor.source
        given, ends = read_pairs(sheet, self._graph, self._finder, self._job.runtime.console)
        nodes = np.stack([self._nodes(end) for end in ends])
        graph = with_pairs(self._graph, given._replace(pairs=nodes))
        graph = replace(graph, target=source.inputs.target(graph, None))
        path = source.scratch / f"{PREDICTIONS}.csv"
        with self._answering():
            task = make_setup(self._job.config, graph, self._job.runtime).task
            task.restore(self._predictor.task_details)
            evaluator = self._evaluator
            if graph.target.rolling:  # Layer by layer, all pairs would see one graph.
                evaluator = Evaluator(evaluator.algorithm, task, evaluator.runtime)
            task.write_predictions(evaluator, path)
            table = read_answers(path, graph.target.multi_label)
        for column, end in zip(("source", "target"), ends, strict=True):
            table.loc[end.nodes < 0, column] = end.unknown.to_numpy()
        return table

    @contextmanager
    def _answering(self) -> Iterator[None]:
        """Take this thread's turn, with the run's kernels and precision in force."""
        with self._lock, running(self._config, Peers(), HOST):
            if not self._close.alive:
                raise QuietGNNError("This scorer is closed.")
            yield

    def _all_queries(self) -> np.ndarray:
        """Return the query vector of every source, in a file if they are many."""
        runtime, count = self._job.runtime, self._graph.num_nodes[self._source_type]
        answers = self._evaluator.answers(np.arange(count), NodeSeeding(self._source_type))
        with closing(answers):
            batches = ((ids, queries_of(self._evaluator, rows)) for ids, rows in answers)
            queries = gather_rows(batches, count, runtime.spill_dir, runtime)
        assert queries is not None
        return queries

    def _queries_of(self, node: int) -> Tensor:
        self._require_links()
        return torch.from_numpy(self._queries[node : node + 1])

    @cached_property
    def _newcomer(self) -> Newcomer:
        train = self._job.config.train
        fanout = [-1] * len(train.fanout) if self._evaluator.layerwise else train.eval_fanout
        return Newcomer(self._graph, self._evaluator, fanout or train.fanout)

    def _find(self, node_type: str, what: str, ids: Iterable[Any]) -> AskedIds:
        sheet = ids_sheet(what, ids)
        return AskedIds.read(sheet, node_type, sheet.ids_in(next(sheet.chunks()), 0), self._finder)

    def _nodes(self, asked: AskedIds) -> np.ndarray:
        """Return each id's node, which for an unknown id is the stranger."""
        return np.where(asked.nodes < 0, self._graph.num_known(asked.node_type), asked.nodes)

    def _require_links(self) -> Recommender:
        if self._recommender is None:
            name = self._config.task.name
            raise QuietGNNError(f"Only task=link_prediction ranks, and this is {name}. Use score.")
        return self._recommender

    def _ranked(self, node: int, query: Tensor, k: int, left_out: np.ndarray) -> pd.DataFrame:
        """Return the table of a source's `k` best targets besides the `left_out`, with text ids."""
        if not isinstance(k, int | np.integer) or k < 1:
            raise QuietGNNError(f"k must be a whole number from 1 up, and not {k!r}.")
        recommender, nodes = self._require_links(), np.array([node])
        best = recommender.best(nodes, query, int(k) + len(left_out)).numpy().reshape(2, -1)
        best = best[:, ~np.isin(best[1], left_out)][:, :k].reshape(1, -1)
        return recommender.table(nodes, best).astype({"source": str, "target": str, "score": float})


def _pairs_table(pairs: Iterable[tuple[Any, Any]]) -> pd.DataFrame:
    """Return pairs of ids as a table, in which no id has changed its type."""
    try:
        return pd.DataFrame(list(pairs), columns=["source", "target"], dtype=object)
    except (TypeError, ValueError) as error:
        raise QuietGNNError("Give a DataFrame, or a list of (source, target) pairs.") from error

"""Each source's likeliest new links, by a model of link prediction."""

from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
from torch import Tensor

from quietgnn.comm.runtime import Runtime
from quietgnn.graph.disk import row_chunks
from quietgnn.graph.graph import TypedGraph
from quietgnn.sampling.seeding import NodeSeeding
from quietgnn.tasks.base import Predictor
from quietgnn.tasks.links import encode_nodes, queries_of
from quietgnn.tasks.outputs import gather_rows, write_table
from quietgnn.tasks.predictions import TEXT_WEIGHT, UNKNOWN
from quietgnn.tasks.ranking import Ranker


class Recommender:
    """The vectors of all targets, to rank for any source. A stranger is never recommended."""

    def __init__(self, graph: TypedGraph, model: Predictor, runtime: Runtime) -> None:
        """Run the model on all targets, and give every rank all their vectors. Collective."""
        assert graph.target.edges is not None
        self._graph, self._model, self._runtime = graph, model, runtime
        self._source_type, _, self._target_type = graph.target.edges.relation
        self._num_targets = graph.num_known(self._target_type)
        targets = np.arange(self._num_targets)
        candidates = encode_nodes(model, targets, NodeSeeding(self._target_type))
        self._ranker = Ranker(graph.target.edges, candidates.all_gather(runtime), runtime)

    def best(self, sources: np.ndarray, queries: Tensor, count: int) -> Tensor:
        """Return the scores and then the nodes of each source's best targets, as `Ranker.best`."""
        return self._ranker.best(sources, queries, min(count, self._num_targets))

    def table(self, sources: np.ndarray, best: np.ndarray) -> pd.DataFrame:
        """Return what `best` has given for `sources` as a table, in the user's ids."""
        scores, targets = np.hsplit(best, 2)
        rows, ranks = np.nonzero(scores > -np.inf)
        target_nodes = targets[rows, ranks].astype(np.int64)
        columns = {
            "source": self._graph.ids(self._source_type)[sources[rows]].to_numpy(),
            "target": self._graph.ids(self._target_type)[target_nodes].to_numpy(),
            "rank": 1 + ranks,
            "score": scores[rows, ranks].astype(np.float32),
            UNKNOWN: sources[rows] >= self._graph.num_known(self._source_type),
        }
        return pd.DataFrame(columns)

    def write(self, sources: np.ndarray, count: int, path: Path) -> None:
        """Write the `count` best targets of the distinct `sources`, in their order. Collective."""
        ascending, places = np.unique(sources, return_inverse=True)
        with closing(self._model.answers(ascending, NodeSeeding(self._source_type))) as answers:
            batches = (
                (
                    np.searchsorted(ascending, ids),
                    self.best(ids, queries_of(self._model, rows), count),
                )
                for ids, rows in answers
            )
            best = gather_rows(batches, len(sources), path.parent, self._runtime)
        if best is not None:  # Only rank 0 writes.
            chunks = row_chunks(len(sources), TEXT_WEIGHT * best.shape[1] // 2)
            write_table((self.table(sources[chunk], best[places[chunk]]) for chunk in chunks), path)

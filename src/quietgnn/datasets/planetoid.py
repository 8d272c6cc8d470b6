"""Cora, CiteSeer and PubMed, in the files of Yang, Cohen and Salakhutdinov (2016)."""

from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import scipy.sparse

from quietgnn.datasets.base import Dataset, parsing, require_files, write_undirected
from quietgnn.datasets.pickles import load_plain_pickle
from quietgnn.graph.disk import GraphWriter
from quietgnn.graph.graph import UNLABELLED, Relation, Split

_PARTS = ("y", "allx", "ally", "tx", "ty", "graph", "test.index")
_VALIDATION_NODES = 500


@dataclass(frozen=True, kw_only=True)
class Planetoid(Dataset):
    path: str

    def files(self) -> list[Path]:
        paths = [Path(self.path) / f"ind.{self.name}.{part}" for part in _PARTS]
        return require_files(self.name, paths, "https://github.com/kimiyoung/planetoid")

    def write(self, writer: GraphWriter) -> None:
        *pickles, test_index = self.files()
        y, allx, ally, tx, ty, neighbors = map(load_plain_pickle, pickles)
        with parsing(test_index):
            test = np.array(test_index.read_text("utf-8-sig").split(), np.int64)
        with parsing(Path(self.path) / f"ind.{self.name}.*"):
            # Some CiteSeer ids in the test range have no row: no features and no label.
            nodes = np.concatenate([np.arange(len(ally)), test])
            count = nodes.max() + 1
            one_hot = np.vstack([ally, ty])
            labels = np.full(count, UNLABELLED)
            labels[nodes] = np.where(one_hot.any(1), one_hot.argmax(1), UNLABELLED)

            # Rows sum to 1, as in the published GCN results.
            rows = scipy.sparse.vstack([allx, tx]).tocoo()
            sums = np.bincount(rows.row, rows.data)[rows.row]
            values = rows.data / np.where(sums == 0, 1, sums)
            features = scipy.sparse.coo_matrix(
                (values, (nodes[rows.row], rows.col)), (count, rows.shape[1])
            )
            sources = np.fromiter(chain.from_iterable(neighbors.values()), np.int64)
            targets = np.repeat(list(neighbors), list(map(len, neighbors.values())))

        write_undirected(writer, Relation("paper", "cites", "paper"), features, sources, targets)
        split = Split(np.arange(len(y)), len(y) + np.arange(_VALIDATION_NODES), test)
        writer.set_task("paper", labels, list(map(str, range(one_hot.shape[1]))), split)

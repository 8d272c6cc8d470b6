"""A table of pairs of ids, for a trained model to predict."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from quietgnn.datasets.cells import ID_SPELLINGS, lookup, texts
from quietgnn.datasets.tables.ends import Ends
from quietgnn.datasets.tables.files import Files
from quietgnn.datasets.tables.meta import EdgeTable
from quietgnn.datasets.tables.sheet import Sheet
from quietgnn.errors import QuietGNNError
from quietgnn.graph.graph import Graph, Relation
from quietgnn.graph.writer import GraphWriter
from quietgnn.tracking.console import Console

_RUN = 1 << 22


def read_pairs(table: Path | Sheet, graph: Graph, relation: Relation) -> np.ndarray:
    """[2, pairs]. Its columns are named as in the graph's own table, or as is usual."""
    if isinstance(table, Path) and not table.exists():
        raise QuietGNNError(f"There is no {table}.")
    files = Files(Path(), None, None, None, Console().warn)
    opener = files.open if isinstance(table, Path) else lambda *_: table

    def with_columns(source: str | None = None, target: str | None = None) -> Ends:
        return Ends(
            EdgeTable(str(table), None, source, target), relation, {}, opener, GraphWriter(Path())
        )

    try:
        ends = with_columns(*graph.encoding.get("ends", {}).get(str(relation), ()))
    except QuietGNNError:
        ends = with_columns()
    found = []
    known = {name: texts(pa.array(graph.ids(name))) for name in relation[::2]}
    for ids, rows in ends.runs(_RUN):
        found.append(
            [lookup(own, known[t], ID_SPELLINGS) for t, own in zip(relation[::2], ids, strict=True)]
        )
        for name, cells, nodes in zip(relation[::2], ids, found[-1], strict=True):
            text = f"{{}} is no '{name}' of the graph."
            ends.sheet.refuse_any(pa.array(nodes < 0), cells, text, rows)
    if not found:
        raise QuietGNNError(f"{ends.sheet.name} has no rows.")
    return np.hstack(found)

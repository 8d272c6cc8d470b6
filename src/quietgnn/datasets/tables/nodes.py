"""One table of nodes: their ids, labels and split."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from quietgnn.datasets.arrays import MASKS
from quietgnn.datasets.labels import encode_labels
from quietgnn.datasets.splits import complete_split
from quietgnn.datasets.tables.meta import NodeTable
from quietgnn.datasets.tables.numbers import Numbers, is_text
from quietgnn.datasets.tables.sheet import Cells, Role, Sheet, texts
from quietgnn.errors import QuietGNNError
from quietgnn.graph.graph import UNLABELLED, Split

MOST_CLASSES = 10_000
IDS = ("id", "node_id", "node", "nid", "vertex_id", "vertex")
_SETS = (("train", "training"), ("val", "valid", "validation", "dev"), ("test", "testing"))
_TRUE, _FALSE = ("true", "1", "1.0", "1,0", "yes"), ("false", "0", "0.0", "0,0", "no", "")


def role(named: str | None, *usual: str) -> Role:
    return Role(usual if named is None else [named])


def id_role(spec: NodeTable) -> Role:
    return role(spec.node_id_field, *IDS, f"{spec.ntype}_id")


def _among(cells: Cells, *values: str) -> Cells:
    return pc.is_in(pc.utf8_lower(cells), pa.array(values, pa.large_string()))


def _ordered(values: Cells) -> np.ndarray:
    """The order that sorts them: as numbers, if all are whole numbers, and else as text."""
    whole = pc.all(pc.match_substring_regex(values, r"^-?\d{1,18}$")).as_py()
    keys = pa.table({"first": pc.cast(values, pa.int64()) if whole else values, "then": values})
    order = pc.sort_indices(keys, [("first", "ascending"), ("then", "ascending")])
    return np.asarray(order.to_numpy(), np.int64)


def require_one_graph(sheet: Sheet, table: pa.Table, field: str) -> int | None:
    """The column of DGL's graph ids, if there is one."""
    column = Role([field]).find(sheet.columns)
    if column is not None and pc.count_distinct(table.column(column)).as_py() > 1:
        raise QuietGNNError(f"{sheet.name} holds several graphs, by its column {field}. Keep one.")
    return column


class Nodes:
    """Nodes are numbered in the order of their ids, as DGL numbers them."""

    def __init__(self, spec: NodeTable, sheet: Sheet, predicting: bool = False) -> None:
        """When `predicting`, the label and the split may be absent."""
        self._predicting = predicting
        self.spec, self.sheet, self.table = spec, sheet, sheet.read()
        self.id_column = sheet.require(id_role(spec))
        self.label_column = self._column(spec.label_field, "label", "labels")
        self._split_column = self._column(spec.split_field, "split")
        self._mask_columns = [Role(names).find(sheet.columns) for names in MASKS.values()]
        graphs = require_one_graph(sheet, self.table, spec.graph_id_field)
        taken = {self.id_column, self.label_column, self._split_column, graphs, *self._mask_columns}
        self.other_columns = [n for n in range(len(sheet.columns)) if n not in taken]

        ids = texts(self.table.column(self.id_column))
        sheet.refuse_any(pc.equal(ids, ""), ids, "the id is blank.")
        self.rows = _ordered(ids)
        """Each node's row of the table."""
        self.ids = ids.take(self.rows).combine_chunks()
        repeats = np.flatnonzero(pc.equal(self.ids[1:], self.ids[:-1]).to_numpy(False))
        if len(repeats):
            first, again = self.rows[repeats[self.rows[repeats + 1].argmin()] :][:2]
            text = f"the id '{ids[int(again)]}' is repeated from {sheet.where(int(first))}."
            raise sheet.error(again, text)

    def _column(self, named: str | None, *usual: str) -> int | None:
        if named and not self._predicting:
            return self.sheet.require(Role([named]))
        return role(named, *usual).find(self.sheet.columns)

    @property
    def labelled(self) -> bool:
        if self.label_column is None:
            return False
        cells = self.table.column(self.label_column)
        return self._multi_label(cells) or bool(pc.any(pc.not_equal(texts(cells), "")).as_py())

    def labels(self) -> tuple[np.ndarray, list[str]]:
        """By node, and the class names. A blank label is no label."""
        assert self.label_column is not None
        cells, name = self.table.column(self.label_column), self.sheet.columns[self.label_column]
        where = f"{self.sheet.name}: '{name}'"
        if self._multi_label(cells):
            lists = Numbers(self.sheet, self.table, []).lists(self.label_column)
            return encode_labels(lists[self.rows], where)
        if pa.types.is_floating(cells.type):
            cells = pc.if_else(pc.is_nan(cells), None, cells)
        cells = texts(cells)
        names = pc.unique(cells.filter(pc.not_equal(cells, "")))
        if not 2 <= len(names) <= MOST_CLASSES:
            raise QuietGNNError(
                f"{where} has {len(names):,} distinct value(s). Labels must be 2 to "
                f"{MOST_CLASSES:,} classes, and not amounts."
            )
        names = names.take(_ordered(names))
        numbers = pc.index_in(cells, names).fill_null(UNLABELLED).to_numpy()
        return numbers[self.rows], names.to_pylist()

    def _multi_label(self, cells: Cells) -> bool:
        """Lists of 0 and 1. Where commas mark decimals, 1,0 is one number."""
        if not is_text(cells):
            return hasattr(cells.type, "value_field")
        least = 1 if self.sheet.separator in (",", None) else 2
        pattern = rf"^(\[?[01](\.0)?(, ?[01](\.0)?){{{least},}}\]?)?$"
        own = texts(cells)
        return bool(
            pc.all(pc.match_substring_regex(own, pattern)).as_py()
            and pc.any(pc.match_substring_regex(own, r"1(\.0)?(,|\]?$)")).as_py()
            and pc.any(pc.match_substring_regex(own, r", ?1")).as_py()
        )

    def split(self, labels: np.ndarray) -> Split | None:
        if self._split_column is None:
            masks = [
                None if column is None else self._mask(column) for column in self._mask_columns
            ]
        else:
            cells = texts(self.table.column(self._split_column))
            known = _among(cells, "", *(name for names in _SETS for name in names))
            text = "the split is {}. It must be train, validation, test or blank."
            self.sheet.refuse_any(pc.invert(known), cells, text)
            masks = [_among(cells, *names) for names in _SETS]
        sets = (None if m is None else np.flatnonzero(m.to_numpy()[self.rows]) for m in masks)
        return complete_split(labels, *(s if s is not None and len(s) else None for s in sets))

    def _mask(self, column: int) -> Cells:
        cells = texts(self.table.column(column))
        text = f"{{}} in '{self.sheet.columns[column]}' is neither true nor false."
        self.sheet.refuse_any(pc.invert(_among(cells, *_TRUE, *_FALSE)), cells, text)
        return _among(cells, *_TRUE)

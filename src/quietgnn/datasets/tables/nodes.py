"""The nodes of one type: from a table of their own, or from the ids that other tables name."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from quietgnn.datasets.cells import (
    ID_SPELLINGS,
    Cells,
    among,
    distinct,
    folded,
    lookup,
    ordered,
    plain,
    texts,
)
from quietgnn.datasets.labels import Warn
from quietgnn.datasets.tables.meta import NodeTable
from quietgnn.datasets.tables.sheet import INDEX, Header, Role, Sheet, role
from quietgnn.datasets.tables.totals import without_totals
from quietgnn.errors import QuietGNNError

IDS = ("id", "node_id", "node", "nid", "vertex_id", "vertex")
_ROUNDED = r"^\d([.,]\d+)?E\+\d\d$"


def id_role(spec: NodeTable) -> Role:
    if not spec.header:
        return role(spec.node_id_field, "0")
    return role(spec.node_id_field, *IDS, f"{spec.ntype}_id", INDEX, "__index_level_0__")


def header_of(spec: NodeTable) -> Header:
    return Header([id_role(spec)], lambda _: not spec.header, not spec.header, spec.sheet)


class Nodes:
    """They are numbered in the order of their ids, as DGL numbers them."""

    spec: NodeTable
    origin: str
    ids: pa.Array
    rows: np.ndarray
    """Each node's row of its features."""
    node_of_row: np.ndarray
    warn: Warn

    def numbers(
        self, cells: Cells, sheet: Sheet, what: str, rows: Sequence[int] | None = None
    ) -> np.ndarray:
        """The nodes that cells of `sheet` name. An id that is none is refused."""
        exact = pc.index_in(cells, self.ids)
        if not exact.null_count:
            return np.asarray(exact)
        places = lookup(cells, self.ids, ID_SPELLINGS)
        text = f"{what} is {{}}, which is no id in {self.origin}."
        sheet.refuse_any(pa.array(places < 0), cells, text, rows)
        first = pc.index(pc.is_null(exact), True).as_py()
        self.warn(
            f"{sheet.title} spells some ids in another way than {self.origin}: '{cells[first]}' is "
            f"taken as '{self.ids[places[first]]}'.",
        )
        return places


class ImpliedNodes(Nodes):
    """Of a type without a table."""

    def __init__(self, spec: NodeTable, named: Iterable[Cells], warn: Warn) -> None:
        self.spec, self.origin, self.warn = spec, f"the '{spec.ntype}' nodes", warn
        ids = pa.array([], pa.large_string())
        for cells in named:
            ids = pc.unique(pa.chunked_array([ids, *pa.chunked_array(cells).chunks]))
        respelt = pc.not_equal(simple := plain(ids), ids)
        ids = ids.filter(pc.invert(pc.and_(respelt, pc.is_in(simple, ids))))
        if not len(ids):
            raise QuietGNNError(f"The type '{spec.ntype}' has no table, and is in no edge.")
        self.ids = ids.take(ordered(ids))
        self.rows = self.node_of_row = np.arange(len(ids))
        self._doubt()

    def _doubt(self) -> None:
        """No table says which ids there are, so a slip makes a node."""
        names, groups = distinct(pc.utf8_ltrim(folded(self.ids), "0"))
        if len(names) < len(self.ids):
            first, second = self.ids.take(
                np.flatnonzero(groups == np.bincount(groups).argmax())[:2]
            )
            self.warn(
                f"'{first}' and '{second}' are taken as two '{self.spec.ntype}' nodes. "
                f"{len(self.ids) - len(names):,} id(s) differ from another only in such a way."
            )
        odd = among(self.ids, ("N/A", "n/a", "None", "?", "-", "Total", "TOTAL", "Grand Total"))
        if names := self.ids.filter(odd).to_pylist():
            self.warn(f"{', '.join(map(repr, names))} is taken as a '{self.spec.ntype}' node.")
        if len(cut := self.ids.filter(pc.match_substring_regex(self.ids, _ROUNDED))):
            self.warn(
                f"'{cut[0]}' is taken as a '{self.spec.ntype}' node. If a spreadsheet has rounded "
                "long ids, save them again as text."
            )


class TableNodes(Nodes):
    def __init__(self, spec: NodeTable, sheet: Sheet, warn: Warn) -> None:
        self.spec, self.sheet, self.origin, self.warn = spec, sheet, sheet.title, warn
        self.table, self.id_column = sheet.read(), sheet.require(id_role(spec))
        self.taken = {self.id_column, self._graph_column()}
        """The columns that are no features."""
        self.table = without_totals(sheet, self.table, self.id_column, warn)
        ids = sheet.names_in(self.table, self.id_column)
        sheet.refuse_any(pc.equal(ids, ""), ids, "the id is blank.")
        order = ordered(ids)
        ids = ids.take(order).combine_chunks()
        is_first = np.append(True, pc.not_equal(ids[1:], ids[:-1]).to_numpy(False))
        if len(repeats := np.flatnonzero(~is_first)) and not spec.merge_repeats:
            place = repeats[order[repeats].argmin()]
            raise sheet.error(
                order[place],
                f"the id '{ids[place]}' is repeated from {sheet.where(int(order[place - 1]))}. To "
                "make such rows one node, write merge_repeats: true in a meta.yaml.",
            )
        self.ids = ids.filter(is_first) if len(repeats) else ids
        self.rows = order[is_first] if len(repeats) else order
        self.node_of_row = np.empty(len(order), np.int32)
        self.node_of_row[order] = is_first.cumsum() - 1

    def warn_of_clashes(self, columns: Iterable[int]) -> None:
        """Where merged rows differ."""
        clashing, firsts = [], self.rows[self.node_of_row]
        for column in columns if len(self.rows) < len(firsts) else ():
            with suppress(pa.ArrowException):
                cells = texts(self.table.column(column))
                if pc.any(pc.not_equal(cells, cells.take(firsts))).as_py():
                    clashing.append(self.sheet.columns[column])
        if clashing:
            self.warn(
                f"{self.origin}: rows with one id differ in {', '.join(clashing)}. Each node has "
                "the values of its first row."
            )

    def _graph_column(self) -> int | None:
        """That of DGL's graph ids."""
        column = self.sheet.find(Role([field := self.spec.graph_id_field]))
        if column is not None and len(pc.unique(self.sheet.names_in(self.table, column))) > 1:
            raise QuietGNNError(
                f"{self.origin} holds several graphs, by its column {field}. Keep one."
            )
        return column

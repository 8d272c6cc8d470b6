"""Rows at the ends of a node table that sum it up, or remark on it, and are no nodes."""

from contextlib import suppress

import numpy as np
import pyarrow as pa

from quietgnn.datasets.cells import share, texts
from quietgnn.datasets.labels import Warn
from quietgnn.datasets.tables.numbers import Numbers
from quietgnn.datasets.tables.sheet import Sheet
from quietgnn.errors import QuietGNNError

_SUMMARY = (
    r"(?i)^((grand |sub-?)?(totals?|totale|totaal)( [^\d]*)?|sum|summe|gesamt\pL*|all|overall"
    r"|average|avg|mean|median|count|итого|合计|合計):?$|^(source|notes?): "
)
_MOST_ROWS, _LAST_IDS = 4, 100


def without_totals(sheet: Sheet, table: pa.Table, id_column: int, warn: Warn) -> pa.Table:
    """Last rows with such names go if one of them sums a column. If not, they may be nodes."""
    end = len(table)
    while end > max(2, len(table) - _MOST_ROWS) and _summary(table, {id_column, 0}, end - 1):
        end -= 1
    if end < len(table) and _sum_a_column(sheet, table, end):
        name = _summary(table, {id_column, 0}, end)
        warn(
            f"{sheet.title}, {sheet.where(end)}: the row '{name}' is left out"
            + ", with those below it" * (len(table) - end > 1)
            + ", since it sums the others."
        )
        return table[:end]
    ids = sheet.names_in(table[-_LAST_IDS:], id_column)
    # A remark among numbers has no name to be known by.
    stray = len(ids) > _MOST_ROWS and share(ids[-1:], r"\pL") and share(ids[:-1], r"^\d+$") == 1
    for row in dict.fromkeys([0, *range(min(end, len(table) - 1), len(table))]):
        last = stray and row == len(table) - 1
        if name := ids[-1].as_py() if last else _summary(table, {id_column}, row):
            where = f"{sheet.title}, {sheet.where(row)}"
            warn(f"{where}: the row '{name}' is taken as a node. If it is none, remove it.")
    return table


def _summary(table: pa.Table, columns: set[int], row: int) -> str | None:
    """The row's name, if it is that of a summary."""
    for column in sorted(columns):
        with suppress(pa.ArrowException):
            if share(name := texts(table.column(column)[row : row + 1]), _SUMMARY):
                return str(name[0].as_py())
    return None


def _sum_a_column(sheet: Sheet, table: pa.Table, end: int) -> bool:
    columns = list(range(len(sheet.columns)))
    numbers = Numbers(sheet, table, columns, lambda _: None)
    for column in filter(numbers.mostly_numeric, columns):
        with suppress(QuietGNNError):
            terms, sums = np.split(np.nan_to_num(numbers.values(column)), [end])
            several = np.count_nonzero(terms) > 1 and terms.sum() != 0
            if several and np.isclose(terms.sum(), sums, 1e-3).any():
                return True
    return False

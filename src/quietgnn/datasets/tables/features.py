"""Encodes a table's columns by their rules, and writes the features."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse

from quietgnn.datasets.cells import (
    BRACKETS,
    NULLS,
    Cells,
    among,
    explode,
    filled,
    is_nested,
    list_separator,
    lookup,
    resemblance,
)
from quietgnn.datasets.labels.spellings import match_categories, twins
from quietgnn.datasets.tables.dates import cycle_features, read_saved_dates
from quietgnn.datasets.tables.numbers import Numbers
from quietgnn.datasets.tables.sheet import Sheet
from quietgnn.datasets.tables.words import encode_words
from quietgnn.errors import QuietGNNError
from quietgnn.graph.disk import row_chunks
from quietgnn.graph.encoding import (
    CategoryRule,
    ColumnRule,
    DateRule,
    DayStyle,
    ListRule,
    NumberRule,
    TagRule,
    WordRule,
)
from quietgnn.graph.sparse import stays_sparse
from quietgnn.graph.writer import GraphWriter

_LIMIT = 1e4
"""The bound on a standardised value, which outside the training rows could be anything."""


class Part(NamedTuple):
    """Some columns of the feature matrix."""

    matrix: Any
    """A dense or sparse array, with a row for each row of the table."""
    blank: float = 0.0
    """The share of the rows that have no value."""
    unseen: float = 0.0
    """The share of the values that the rule does not know."""


@dataclass(frozen=True)
class Encoder:
    """Turns the columns of one table into features, by rules that were learned before."""

    sheet: Sheet
    table: pa.Table
    numbers: Numbers
    day_style: DayStyle
    writer: GraphWriter

    def part(self, column: int, rule: ColumnRule) -> Part:
        """Return the features that `rule` makes of a column."""
        match rule:
            case ListRule():
                return self._lists(column, rule)
            case NumberRule():
                return self._numbers(column, rule)
            case DateRule():
                return self._dates(column, rule)
        cells = self.sheet.text_column(self.table, column, lists=isinstance(rule, TagRule))
        if isinstance(rule, WordRule):
            matrix, unseen = encode_words(cells, rule)
            return Part(matrix, 1 - len(filled(cells)) / len(cells), unseen)
        if isinstance(rule, TagRule):
            separator = None if is_nested(cells) else _tag_separator(cells, rule)
            rows, values = explode(cells, separator)
            return self._indicators(column, rows, values, rule.tags)
        assert isinstance(rule, CategoryRule)
        kept = pc.invert(among(cells, {"", *NULLS} - set(rule.categories)))
        return self._indicators(column, np.flatnonzero(kept), cells.filter(kept), rule.categories)

    def _numbers(self, column: int, rule: NumberRule) -> Part:
        """Standardise a column of numbers. Another unit than in training is refused."""
        values, unit = self.numbers.values(column), self.numbers.unit(column)
        if unit and rule.unit and unit.lower() != rule.unit.lower():
            raise QuietGNNError(
                f"{self.sheet.name}: '{self.sheet.columns[column]}' is in {unit}, and was in "
                f"{rule.unit} in training. Convert it to {rule.unit}."
            )
        return Part(_standardised(values, rule), np.isnan(values).mean())

    def _indicators(self, column: int, rows: np.ndarray, values: Cells, names: list[str]) -> Part:
        """Return a sparse 0/1 feature for each of the category or tag `names`.

        `values` has the column's categories or tags, and `rows` the table row of each.
        """
        title = self.sheet.columns[column]
        places = self._match_names(values, pa.array(names, pa.large_string()), title)
        is_known = places >= 0
        entries = np.ones(is_known.sum(), np.float32), (rows[is_known], places[is_known])
        matrix = scipy.sparse.csr_array(entries, (len(self.table), len(names)))
        matrix.data[:] = 1  # A tag that a row repeats counts once.
        blank = 1 - np.count_nonzero(np.bincount(rows)) / len(self.table)
        unseen = 1 - is_known.mean() if len(is_known) else 0.0
        return Part(matrix, blank, unseen)

    def _match_names(self, values: Cells, names: pa.Array, title: str) -> np.ndarray:
        """Return each value's index in `names` or -1, and warn of doubtful spellings in `title`."""
        if self.writer.encoding.ignores_case:
            return lookup(values, names)
        places, respelt = match_categories(values, names)
        if respelt:
            self.writer.warn(
                f"In '{title}', '{respelt[0]}' is taken as '{respelt[1]}', which is gone."
            )
        # The spellings that were matched to a name are one with it.
        distinct_values = pc.unique(pa.chunked_array([names, pc.unique(values.filter(places < 0))]))
        if lookalikes := twins(distinct_values, resemblance(distinct_values)):
            self.writer.warn(
                f"In '{title}' of {self.sheet.title}, '{lookalikes[0]}' and '{lookalikes[1]}' are "
                "taken as two values. If they are one, spell them alike."
            )
        return places

    def _lists(self, column: int, rule: ListRule) -> Part:
        """Return a column of number lists as it is, with the rule's fill in its blanks."""
        matrix = self.numbers.lists(column)
        if matrix.shape[1] != len(rule.fill):
            raise self.sheet.error(0, f"the model needs lists of {len(rule.fill)} numbers.")
        blank = np.isnan(matrix)
        np.copyto(matrix, np.array(rule.fill, np.float32), where=blank)
        return Part(matrix, blank[:, 0].mean())

    def _dates(self, column: int, rule: DateRule) -> Part:
        """Return the standardised time of each date, and a sine and a cosine for each cycle."""
        name = self.sheet.columns[column]
        self.sheet.text_column(self.table, column)  # Only to refuse a column of another type.
        whole_seconds = self.writer.encoding.whole_seconds
        dates = read_saved_dates(self.table.column(column), self.day_style, rule, whole_seconds)
        dates.refuse_doubt(self.sheet, column)
        if len(dates.unread):
            self.writer.warn(
                f"{self.sheet.title}: '{name}' holds dates, so {len(dates.unread):,} cell(s) such "
                f"as '{dates.unread[0]}' are taken as blank."
            )
        parts = _standardised(dates.seconds, rule), cycle_features(dates.seconds, rule.cycles)
        return Part(np.hstack(parts), np.isnan(dates.seconds).mean())


def _standardised(values: np.ndarray, rule: NumberRule | DateRule) -> np.ndarray:
    """Return the values' clipped z-scores as [rows, 1], with 0 for a blank."""
    with np.errstate(over="ignore"):
        scores = (values - rule.mean) / rule.deviation
    return np.nan_to_num(scores).clip(-_LIMIT, _LIMIT).astype(np.float32)[:, None]


def _tag_separator(cells: Cells, rule: TagRule) -> str:
    """Return what separates the tags in these cells, as a later copy may list them in another way.

    Unless they are in brackets, it is the first usual mark that some cell has and no tag has.
    """
    if list_separator(cells, "") == BRACKETS:
        return BRACKETS
    for mark in (rule.separator, "|", ";", ","):
        if mark is None or mark == BRACKETS or any(mark in tag for tag in rule.tags):
            continue
        if pc.any(pc.match_substring(cells, mark)).as_py():
            return mark
    return "|"


def write_features(writer: GraphWriter, name: str, rows: np.ndarray, parts: Sequence[Part]) -> None:
    """Write the parts side by side as the features of the node type `name`, sparse or dense.

    `rows` has each node's row of the parts.
    """
    matrices = [part.matrix for part in parts]
    width = sum(matrix.shape[1] for matrix in matrices)
    if not width:
        writer.notes.append("  no features, so a GNN learns a row for each node")
    elif stays_sparse((len(rows), width), sum(matrix.size for matrix in matrices)):
        joined = scipy.sparse.hstack(list(map(scipy.sparse.csr_array, matrices)), "csr", np.float32)
        writer.add_sparse_features(name, joined[rows])
    else:
        chunks = (dense_rows(parts, rows[chunk]) for chunk in row_chunks(len(rows), width))
        writer.add_features(name, width, chunks)


def dense_rows(parts: Iterable[Part], rows: np.ndarray) -> np.ndarray:
    """Return these rows of all the parts side by side, as one float32 array."""
    blocks = (part.matrix[rows] for part in parts)
    dense = [block.toarray() if scipy.sparse.issparse(block) else block for block in blocks]
    return np.hstack(dense, dtype=np.float32)

"""Columns of names: their text, their other spellings, and the lists that a cell may hold."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

Cells: TypeAlias = pa.ChunkedArray

NULLS = (
    *("\\N", "NULL", "null", "(null)", "NaN", "nan", "<NA>", "NaT"),
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"),
    *("#SPILL!", "#CALC!", "#ERROR!", "(blank)"),
)
"""What databases, data frames and spreadsheets write for no value."""
BRACKETS = "[]"
"""In place of a separator: lists as Python, NumPy, JSON or PostgreSQL print them."""
_HEX = np.frombuffer(bytes(range(256)).hex().encode(), np.uint8).reshape(256, 2)
_INCIDENTAL = r"""[\x{300}-\x{36f}\p{Cf}\p{Cc}'"]|\.$"""
_TUPLE = r"""^\((['"].*)?\)$"""
_SAMPLE = 10_000
_MOST_WORDS_A_NAME = 3
_POWER = r"^\d(\.\d+)?e\+(0\d|1[0-4])$"
"""As R writes 100000, and NumPy any number. A spreadsheet's 1.2E+11 has lost digits."""


def is_text(cells: Cells) -> bool:
    kinds = pa.types.is_string, pa.types.is_large_string, pa.types.is_string_view
    return any(kind(cells.type) for kind in kinds)


def is_nested(cells: Cells) -> bool:
    """Whether it is a column of lists."""
    return hasattr(cells.type, "value_field")


def count(marks: Cells) -> int:
    return int(pc.sum(marks, min_count=0).as_py())


def share(cells: Cells, pattern: str) -> float:
    return count(pc.match_substring_regex(cells, pattern)) / max(1, len(cells))


def among(cells: Cells, values: Collection[str]) -> Cells:
    return pc.is_in(cells, pa.array(list(values), pa.large_string()))


def texts(cells: Cells) -> Cells:
    """Without the spaces around them. A missing value is blank."""
    if pa.types.is_floating(cells.type):
        cells = pc.if_else(pc.is_nan(cells), None, cells)
        with suppress(pa.ArrowInvalid):  # Whole numbers, which a blank has made floats.
            cells = pc.cast(cells, pa.int64())
    elif cells.type in (pa.uuid(), pa.binary(16)):
        cells = _uuids(pc.cast(cells, pa.binary(16)).combine_chunks())
    return pc.utf8_trim_whitespace(pc.fill_null(pc.cast(cells, pa.large_string()), ""))


def _uuids(values: pa.Array) -> Cells:
    raw = np.frombuffer(values.buffers()[1], np.uint8, 16 * len(values), 16 * values.offset)
    digits = np.insert(_HEX[raw].reshape(-1, 32), [8, 12, 16, 20], ord("-"), axis=1)
    blank = values.is_null().to_numpy(False)
    return pa.chunked_array([pa.array(digits.copy().view("S36")[:, 0], pa.binary(), mask=blank)])


def without(cells: Cells, values: Collection[str]) -> Cells:
    """With blanks in place of these values."""
    return pc.if_else(among(cells, values), "", cells)


def filled(cells: Cells) -> Cells:
    return cells.filter(pc.not_equal(cells, ""))


def sample(cells: Cells) -> Cells:
    """Evenly spread over the column."""
    return cells.take(np.arange(0, len(cells), 1 + len(cells) // _SAMPLE))


def ordered(values: Cells) -> np.ndarray:
    """The order that sorts them: as numbers, if all are whole numbers, and else as text."""
    whole = all(share(some, r"^-?\d{1,18}$") == 1 for some in (values[:1], values))
    keys = {"number": pc.cast(values, pa.int64()), "text": values} if whole else {"text": values}
    order = pc.sort_indices(pa.table(keys), [(name, "ascending") for name in keys])
    return np.asarray(order.to_numpy(), np.int64)


def plain(names: Cells) -> Cells:
    """Spelt alike where only a program's way of writing differs: 1.0 is 1, and é is é."""
    if pc.any(powers := pc.match_substring_regex(names, _POWER)).as_py():
        numbers = pc.cast(pc.if_else(powers, names, None), pa.float64())
        whole = pc.if_else(pc.equal(pc.floor(numbers), numbers), numbers, None)
        names = pc.coalesce(pc.cast(pc.cast(whole, pa.int64()), names.type), names)
    return pc.replace_substring_regex(pc.utf8_normalize(names, "NFC"), r"^(-?\d+)[.,]0+$", r"\1")


def spaced(names: Cells) -> Cells:
    """As `plain`, and whatever their spacing or the width of their letters."""
    return pc.replace_substring_regex(plain(pc.utf8_normalize(names, "NFKC")), r"\s+", " ")


def folded(names: Cells) -> Cells:
    """As `spaced`, and whatever their case. A single letter keeps its case."""
    names = spaced(names)
    return pc.if_else(pc.greater(pc.utf8_length(names), 1), pc.utf8_lower(names), names)


def unpadded(names: Cells) -> Cells:
    """As a spreadsheet leaves them, with no zeros before a number."""
    return pc.replace_substring_regex(pc.utf8_lower(folded(names)), r"^0+(\d+)$", r"\1")


def _as_truths(names: Cells) -> Cells:
    own = unpadded(names)
    own = pc.if_else(among(own, ("true", "t", "yes", "y")), "1", own)
    return pc.if_else(among(own, ("false", "f", "no", "n")), "0", own)


def resemblance(names: Cells) -> Cells:
    """Equal for names that a person may have meant as one, which is too unsure to act on."""
    names = pc.replace_substring_regex(pc.utf8_normalize(names, "NFKD"), _INCIDENTAL, "")
    names = pc.replace_substring_regex(names, r"^\+(\d)|(\pL)[-_. ]+(\pL)", r"\1\2\3")
    return unpadded(pc.replace_substring_regex(names, r"^(\d*\.\d*[1-9])0+$", r"\1"))


def likeness(names: Cells) -> Cells:
    """As `resemblance`, and equal for all that may mean true, and for all that may mean false."""
    return _as_truths(resemblance(names))


Spelling = Callable[[Cells], Cells]
LOOSE_SPELLINGS: Sequence[Spelling] = plain, folded, unpadded


def lookup(
    cells: Cells, names: Cells, spellings: Sequence[Spelling] = (*LOOSE_SPELLINGS, _as_truths)
) -> np.ndarray:
    """Each cell's place in `names`, or -1. Another spelling counts if it fits one name alone."""
    places = np.asarray(pc.index_in(cells, names).fill_null(-1)).copy()
    if len(rows := np.flatnonzero(places < 0)) and len(names):
        missed, numbers = distinct(cells.take(rows))
        found = np.where(np.asarray(pc.equal(missed, "")), -2, -1)
        for spelling in spellings:
            if (found == -1).any():
                values, keys = spelling(missed), spelling(names)
                first, last = (
                    np.array(pc.index_in(values, own).fill_null(-1)) for own in (keys, keys[::-1])
                )
                found = np.where((found == -1) & (first == len(keys) - 1 - last), first, found)
        places[rows] = np.maximum(found, -1)[numbers]
    return places


def distinct(cells: Cells) -> tuple[pa.Array, np.ndarray]:
    """The values, and each cell's place among them."""
    values = pc.unique(cells)
    return values, np.asarray(pc.index_in(cells, values))


def commonest(cells: Cells, spelling: Spelling) -> tuple[pa.Array, np.ndarray]:
    """The names with their counts, the commonest first. Each has its commonest spelling."""
    order = [("count", "descending"), ("name", "ascending")]
    table = pa.table(pc.value_counts(filled(cells)).flatten(), ["name", "count"]).sort_by(order)
    groups = distinct(spelling(table["name"]))[1]
    names = table["name"].take(np.unique(groups, return_index=True)[1])
    counts = np.bincount(groups, table["count"].to_numpy()).astype(np.int64)
    table = pa.table({"name": names, "count": counts}).sort_by(order)
    return table["name"].combine_chunks(), table["count"].to_numpy()


def list_separator(cells: Cells, candidates: str = "|;,") -> str | None:
    """What stands between the names of a cell, if cells of text list several."""
    values = pc.unique(filled(sample(cells)))
    if share(values, r"""^(\[.*\]|\{[^:]*\}|\((['"].*)?\))$""") > 0.9:
        return BRACKETS
    for separator in candidates:
        if not pc.any(pc.match_substring(cells, separator)).as_py():
            continue
        listing = pc.unique(sample(cells.filter(pc.match_substring(cells, separator))))
        pooled = pc.unique(pa.chunked_array([values, listing]))
        rows, names = explode(pooled, separator)
        words = pc.mean(pc.list_value_length(pc.utf8_split_whitespace(names))).as_py() or 0
        # Commas also stand within names and sentences. Lists use their names over and over.
        kinds = len(pc.unique(names))
        reused = kinds < len(pooled) or (3 * kinds < len(rows) and np.bincount(rows).max() > 2)
        if words <= _MOST_WORDS_A_NAME and (separator == "|" or reused or _roam(rows, names)):
            return separator
    return None


def _roam(rows: np.ndarray, names: Cells) -> bool:
    """Whether many names both start a cell and follow another, as a town and its country do not."""
    follows = np.diff(rows, prepend=-1) == 0
    both = count(pc.is_in(pc.unique(names.filter(follows)), names.filter(~follows)))
    return 4 * both > len(pc.unique(names))


def explode(
    cells: Cells, separator: str | None, nulls: Collection[str] = NULLS
) -> tuple[np.ndarray, Cells]:
    """The names that the cells list, each after its row. Blanks and nulls are left out."""
    if is_nested(cells):
        cells = pa.chunked_array(cells).combine_chunks()
    elif separator is not None:
        cells = texts(cells)
        if separator == BRACKETS:  # A comma within quotation marks is part of the name.
            item = r"""\s*(?:"([^"]*)"|'([^']*)'|([^,]+))(?:\s*,|\s+|$)"""
            cells = pc.replace_substring_regex(pc.utf8_trim(cells, "[]{}"), _TUPLE, r"\1")
            cells = pc.replace_substring_regex(cells, item, "\\1\\2\\3\x1f")
        cells = pc.split_pattern(cells, "\x1f" if separator == BRACKETS else separator)
    rows = np.arange(len(cells))
    if is_nested(cells):
        rows = np.repeat(rows, np.asarray(pc.list_value_length(cells).fill_null(0)))
        cells = pc.list_flatten(cells)
    names = texts(cells)
    kept = pc.invert(among(names, ("", *nulls)))
    return rows[np.asarray(kept)], names.filter(kept)

"""Cells as numbers, with a decimal point or a decimal comma, and cells that list several."""

from contextlib import suppress
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from quietgnn.datasets.tables.sheet import Cells, Sheet, texts
from quietgnn.errors import QuietGNNError

_MISSING = pa.array(
    ["", "na", "n/a", "#n/a", "nan", "null", "none", "<na>", "-", "?"], pa.large_string()
)
_PATTERNS = {
    mark: rf"^[+-]?((\d+|[1-9]\d{{0,2}}([{group} \x{{a0}}]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)"
    r"([eE][+-]?\d+)?$"
    for mark, group in (".,", ",.")
}
_NUMBER = r"([-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan)"


def _filled(cells: Cells) -> Cells:
    """As text, with null for whatever stands for a missing number."""
    own = texts(cells)
    return pc.if_else(pc.is_in(pc.utf8_lower(own), _MISSING), None, own)


def _fits(cells: Cells, mark: str) -> Cells:
    return pc.match_substring_regex(cells, _PATTERNS[mark])


def _count(marks: Cells) -> int:
    return int(pc.sum(marks, min_count=0).as_py())


def is_text(cells: Cells) -> bool:
    return bool(pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type))


def is_list(cells: Cells) -> bool:
    """Whether most cells hold several numbers: a list, or text such as "0.5, 1, 2"."""
    if not is_text(cells):
        return hasattr(cells.type, "value_field")
    head = _filled(cells[:1000]).drop_null()
    bare, spaced = rf"{_NUMBER}(\s*,\s*{_NUMBER})+", rf"{_NUMBER}(\s+{_NUMBER})"
    # Two numbers with only a space between them are more likely a telephone's.
    pattern = rf"^([\[(]\s*({bare}|{spaced}+|{_NUMBER})\s*[\])]|{bare}|{spaced}{{3,}})$"
    single = any(2 * _count(_fits(head, mark)) > len(head) for mark in _PATTERNS)
    if single or 2 * _count(pc.match_substring_regex(head, pattern, ignore_case=True)) <= len(head):
        return False
    return bool(2 * pc.mode(pc.list_value_length(_split(head)))[0]["count"].as_py() > len(head))


def is_usable(cells: Cells) -> bool:
    """Whether it holds single values, or lists of numbers."""
    if hasattr(cells.type, "value_field"):
        kinds = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean
        return any(kind(cells.type.value_type) for kind in kinds)
    return not (pa.types.is_nested(cells.type) or "binary" in str(cells.type))


def _split(cells: Cells) -> Cells:
    return pc.split_pattern_regex(pc.utf8_trim(cells, "[]() "), r"\s*[,\s]\s*")


class Numbers:
    """Reads the columns of one table, which share a decimal mark."""

    def __init__(self, sheet: Sheet, table: pa.Table, columns: list[int]) -> None:
        """`columns` are those that may hold numbers."""
        self._sheet, self._table, self._columns = sheet, table, columns

    def mostly_numeric(self, column: int) -> bool:
        cells = self._table.column(column)
        if not is_text(cells):
            kinds = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal
            return any(kind(cells.type) for kind in kinds)
        with suppress(pa.ArrowInvalid):
            return bool(len(pc.cast(cells, pa.float64())))
        cells = _filled(cells).drop_null()
        return any(2 * _count(_fits(cells, mark)) > len(cells) for mark in _PATTERNS)

    def values(self, column: int, advice: str = "") -> np.ndarray:
        """NaN where blank. Anything else that is not a number is refused."""
        sheet, cells = self._sheet, self._table.column(column)
        numbers = None
        if not is_text(cells) or self._mark == ".":
            with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
                numbers = pc.cast(cells, pa.float64(), safe=False)
        if numbers is None:
            own = _filled(cells)
            mark = max(_PATTERNS, key=lambda m: (_count(_fits(own, m)), m == self._mark))
            text = f"{{}} is not a number, as the rest of '{sheet.columns[column]}' is. {advice}"
            sheet.refuse_any(pc.invert(_fits(own, mark)), own, text.strip())
            plain = pc.replace_substring_regex(own, rf"[^-\deE{mark}]", "")
            numbers = pc.cast(pc.replace_substring(plain, ",", "."), pa.float64())
        text = f"{{}} in '{sheet.columns[column]}' is too large. Leave it blank, or correct it."
        sheet.refuse_any(pc.greater(pc.abs(numbers), 1e38), cells, text)
        return np.asarray(numbers.to_numpy(), float)

    def lists(self, column: int) -> np.ndarray:
        """[rows, width]. A blank cell is a row of NaN."""
        sheet, cells = self._sheet, self._table.column(column)
        lists = cells if hasattr(cells.type, "value_field") else _split(_filled(cells))
        lengths, name = pc.list_value_length(lists), sheet.columns[column]
        width = next(iter(lengths.drop_null()[:1].to_pylist()), 0)
        text = f"{{}} does not list {width} numbers, as the first row of '{name}' does."
        sheet.refuse_any(pc.not_equal(lengths, width), cells, text)
        flat, filled = pc.list_flatten(lists), np.flatnonzero(pc.is_valid(lengths).to_numpy())
        out = np.full((len(cells), width), np.nan, np.float32)
        try:
            out[filled] = pc.cast(flat, pa.float64()).to_numpy().reshape(len(filled), width)
        except pa.ArrowInvalid as error:
            place = pc.index(_fits(flat, "."), False).as_py()
            text = f"'{flat[place]}' in '{name}' is not a number."
            raise sheet.error(filled[place // width], text) from error
        return out

    def _refuse_dotted_thousands(self, columns: dict[int, Cells]) -> None:
        """If every point in the numbers stands where a thousands separator would."""
        dotted = {
            n: [
                pc.match_substring_regex(texts(c), p)
                for p in (r"^-?\d*\.\d+$", r"^-?[1-9]\d{0,2}\.\d{3}$")
            ]
            for n, c in columns.items()
        }
        if all(_count(points) == _count(grouped) for points, grouped in dotted.values()):
            text = "in {}, the point could mark decimals or thousands. Save it with decimal commas."
            for number, (points, _) in dotted.items():
                self._sheet.refuse_any(points, columns[number], text)

    @cached_property
    def _mark(self) -> str:
        """Only values such as 1,234 depend on it. The table's other values settle it."""
        doubtful, certain = [], set()
        columns = {n: c for n in self._columns if is_text(c := self._table.column(n))}
        if not any(pc.any(pc.match_substring(cells, ",")).as_py() for cells in columns.values()):
            if self._sheet.separator == ";":
                self._refuse_dotted_thousands(columns)
            return "."
        for number, column in columns.items():
            cells = _filled(column).drop_null()
            marks = [mark for mark in _PATTERNS if _count(_fits(cells, mark)) == len(cells)]
            if len(marks) == 1:
                certain.add(marks[0])
            elif marks and _count(pc.match_substring(cells, ",")):
                doubtful.append(number)
        if len(certain) == 1:
            return certain.pop()
        if doubtful and self._sheet.separator not in (",", ";"):
            raise QuietGNNError(
                f"{self._sheet.name}: in '{self._sheet.columns[doubtful[0]]}', a comma could mark "
                "decimals or thousands. Save it with decimal points, and no thousands separators."
            )
        return "," if doubtful and self._sheet.separator == ";" else "."

"""How a text table is laid out: its separator, and where its header is, if it has one."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import IO, TYPE_CHECKING, NamedTuple

from quietgnn.datasets.files.banners import MATRIX_MARKET
from quietgnn.datasets.files.formats import not_a_table
from quietgnn.datasets.files.text import TextFile
from quietgnn.datasets.tables.sheet import INDEX, Header
from quietgnn.errors import QuietGNNError
from quietgnn.units import format_bytes

if TYPE_CHECKING:
    from _csv import Reader

MOST_ROW_BYTES = 16 * 10**6
MOST_COLUMNS = 100_000
SPACES = " "
"""The separator that stands for any run of spaces and tabs."""
_MOST_TITLE_LINES = 100
_SEPARATORS = (",", ";", "\t", "|", SPACES, "::")
_STAND_IN = "\x1f"
"""What replaces a long separator, as Python's reader takes only one character."""


class Record(NamedTuple):
    """One row of a text file, which quoted line breaks may spread over several lines."""

    first_line: int
    last_line: int
    cells: list[str]


class Dialect(NamedTuple):
    """The layout of a text table."""

    separator: str
    quotes: bool = True
    """Whether quotation marks enclose values, or are text like any other."""
    header: Sequence[str] = ()
    """The names of the columns. Without a header, they are 0, 1 and so on."""
    skipped: int = 0
    """The number of lines before the first row."""
    headless: bool = False

    @property
    def splits_lines(self) -> bool:
        """Whether the separator is more than one character, which Arrow's reader cannot take."""
        return self.separator == SPACES or len(self.separator) > 1

    def reader(self, lines: Iterator[str] | IO[str], strict: bool = False) -> "Reader":
        """Return Python's CSV reader for the lines. If `strict`, it raises on bad quoting."""
        if self.separator == SPACES:
            lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
        elif self.splits_lines:
            lines = (line.replace(self.separator, _STAND_IN) for line in lines)
        return csv.reader(
            lines,
            delimiter=self.separator if len(self.separator) == 1 else _STAND_IN,
            skipinitialspace=True,
            strict=strict,
            quoting=csv.QUOTE_MINIMAL if self.quotes else csv.QUOTE_NONE,
        )


def records(file: TextFile, dialect: Dialect) -> Iterator[Record]:
    """Yield each record that is not blank."""

    def bounded_lines(text: IO[str]) -> Iterator[str]:
        for line in iter(partial(text.readline, MOST_ROW_BYTES), ""):
            if len(line) == MOST_ROW_BYTES:
                limit = format_bytes(MOST_ROW_BYTES)
                raise QuietGNNError(f"{file.name} has a line of over {limit}.")
            yield line

    csv.field_size_limit(max(MOST_ROW_BYTES, csv.field_size_limit()))
    with file.open() as text:
        reader = dialect.reader(bounded_lines(text))
        last_line = 0
        for cells in reader:
            if len(dialect.separator) > 1:
                cells = [cell.replace(_STAND_IN, dialect.separator) for cell in cells]
            if any(map(str.strip, cells)):
                yield Record(last_line + 1, reader.line_num, cells)
            last_line = reader.line_num


def unclosed_quote(file: TextFile, dialect: Dialect) -> int | None:
    """Return the first line where a quotation mark opens and never closes properly, or None."""
    with file.open() as text:
        reader = dialect.reader(text, strict=True)
        while True:
            first_line = reader.line_num + 1
            try:
                if next(reader, None) is None:
                    return None
            except csv.Error:
                if reader.line_num > first_line:
                    return first_line


def sniff(file: TextFile, header: Header, given: Dialect) -> Dialect:
    """Work out the file's separator, and where its rows start.

    The header is the first record that has the wanted columns, whatever lies above it. `given` has
    what the user has said of the separator, which is tried first, and of quotation marks.
    """

    def matches_with_index(cells: Sequence[str]) -> bool:
        """Tell whether this is the header, if a blank first name is that of a pandas index."""
        return header.matches([cells[0] or INDEX, *cells[1:]])

    heads = _heads(file, given, _MOST_TITLE_LINES + 2)  # The header, and a row.
    uncommented = {separator: _without_comments(rows) for separator, rows in heads.items()}
    delimited = dict(heads)
    if given.separator != SPACES:
        del delimited[SPACES]
    # Any sentence has words between spaces, so such a header comes first, and fits the next row.
    fits_next_row = len({len(record.cells) for record in uncommented[SPACES][:2]}) == 1
    spaced = {SPACES: uncommented[SPACES][:1]} if fits_next_row else {}
    dialect = (
        _find_header(delimited, header.matches, given)
        or _find_header(spaced, header.matches, given)
        or _find_header(delimited, matches_with_index, given)
        or _layout_by_place(uncommented, header, given)
    )
    if dialect is None:
        seen = [record.cells for rows in delimited.values() for record in rows]
        raise _no_header_error(file, header, seen)
    if len(dialect.header) > MOST_COLUMNS:
        raise QuietGNNError(
            f"{file.name} has over {MOST_COLUMNS:,} columns. Put features in an .npy."
        )
    return dialect


def sniff_rows(
    file: TextFile, is_row: Callable[[Sequence[str]], bool], most_lines: int
) -> Dialect | None:
    """Return the layout of the rows that start at the first line which `is_row`, if one does."""
    given = Dialect(SPACES, quotes=False)
    as_header = _find_header(_heads(file, given, most_lines), is_row, given)
    if as_header is None:
        return None
    # That line is a row and no header, so it is not skipped.
    return Dialect(as_header.separator, skipped=as_header.skipped - 1, headless=True)


def _heads(file: TextFile, given: Dialect, count: int) -> dict[str, list[Record]]:
    """Return the first `count` records as each separator would split them."""
    heads: dict[str, list[Record]] = {}
    for separator in dict.fromkeys(filter(None, [given.separator, *_SEPARATORS])):
        heads[separator] = []
        with suppress(csv.Error):
            rows = records(file, given._replace(separator=separator))
            heads[separator].extend(islice(rows, count))
    return heads


def _no_header_error(file: TextFile, header: Header, rows: list[list[str]]) -> QuietGNNError:
    """Return the error for a file without the wanted header, quoting the widest of its `rows`."""
    cells: list[str] = max(rows, key=len, default=[])
    widest = ", ".join(cells)
    if "\0" in widest:
        return not_a_table(file.name, "a binary file")
    seen = f"Its columns seem to be {widest[:200]}" if widest else "It is empty"
    return QuietGNNError(
        f"{file.name} has no header with {' and '.join(map(str, header.roles))}, below at most "
        f"{_MOST_TITLE_LINES} other lines. {seen}. Name the columns so, or in a meta.yaml."
    )


def _find_header(
    heads: dict[str, list[Record]], is_header: Callable[[Sequence[str]], bool], given: Dialect
) -> Dialect | None:
    """Return the layout with the earliest header, and among equals with the widest, or None.

    `heads` has the file's first records, by the separator that split them.
    """
    candidates = []
    for separator, rows in heads.items():
        for index, (_, last_line, cells) in enumerate(rows):
            if is_header(cells):
                names = list(cells)
                # Some programs end every row but the header with a separator.
                if index + 1 < len(rows) and rows[index + 1].cells[len(cells) :] == [""]:
                    names.append("")
                layout = given._replace(separator=separator, header=names, skipped=last_line)
                candidates.append(layout)
                break
    return max(candidates, key=lambda layout: (-layout.skipped, len(layout.header)), default=None)


def _layout_by_place(
    heads: dict[str, list[Record]], header: Header, given: Dialect
) -> Dialect | None:
    """Return the layout of a table whose columns are known by their places, or None.

    Its first record is either a row already, or a header whose names do not matter.
    """
    first_records = {
        separator: rows[0] for separator, rows in heads.items() if rows and len(rows[0].cells) > 1
    }
    candidates = list(first_records.items())
    if len(header.roles) == 1:  # The table may be a bare list.
        candidates += [(separator, rows[0]) for separator, rows in heads.items() if rows]
    for separator, (first_line, _, cells) in candidates:
        if header.is_row([cell.strip() for cell in cells]):
            names = list(map(str, range(len(cells))))
            return Dialect(separator, given.quotes, names, skipped=first_line - 1, headless=True)
    if not header.by_place or not first_records:
        return None
    separator, record = next(iter(first_records.items()))
    return given._replace(separator=separator, header=record.cells, skipped=record.last_line)


def _without_comments(rows: list[Record]) -> list[Record]:
    """Return the records without the comments that SNAP, KONECT and Matrix Market write.

    Matrix Market's line of sizes is dropped too.
    """
    kept = [record for record in rows if not record.cells[0].startswith(("#", "%"))]
    has_sizes = rows and re.match(MATRIX_MARKET, " ".join(rows[0].cells))
    return kept[1:] if has_sizes else kept

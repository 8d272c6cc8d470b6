"""A table with named columns, from a text file, a Parquet file or memory."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import reduce
from itertools import dropwhile, islice
from pathlib import Path
from typing import NamedTuple, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from quietgnn.datasets.base import parsing
from quietgnn.datasets.tables.dialect import (
    MOST_ROW_BYTES,
    open_bytes,
    records,
    sniff,
    unclosed_quote,
)
from quietgnn.errors import QuietGNNError
from quietgnn.units import format_bytes

Cells: TypeAlias = pa.ChunkedArray


class Role(NamedTuple):
    """A column that is looked for by name, whatever its case, spaces and punctuation."""

    names: Sequence[str]
    """In order of preference."""

    def find(self, columns: Sequence[str]) -> int | None:
        keys = [[spelling(name) for name in columns] for spelling in (str.strip, _letters)]
        for name in self.names:
            for own, key in zip(keys, (name, _letters(name)), strict=True):
                if key and key in own:
                    return own.index(key)
        return None

    def __str__(self) -> str:
        others = f" (or {', '.join(self.names[1:4])}, ...)" if self.names[1:] else ""
        return f"'{self.names[0]}'{others}"


def _letters(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


def texts(cells: Cells) -> Cells:
    """Without the spaces around them. A missing value is blank."""
    if pa.types.is_floating(cells.type):
        with suppress(pa.ArrowInvalid):  # Whole numbers, which a blank has made floats.
            cells = pc.cast(cells, pa.int64())
    return pc.utf8_trim_whitespace(pc.fill_null(pc.cast(cells, pa.large_string()), ""))


class Sheet(ABC):
    """Rows are numbered from 0, leaving out blank ones."""

    name: str
    columns: list[str]
    separator: str | None = None
    saved_as: str = ""
    """What is worth telling the user about how it was read."""

    @abstractmethod
    def runs(self) -> Iterator[pa.Table]: ...

    def where(self, row: int) -> str:
        return f"row {row + 1}"

    def read(self) -> pa.Table:
        if not (runs := [run for run in self.runs() if len(run)]):
            raise QuietGNNError(f"{self.name} has no rows.")
        return pa.concat_tables(runs)

    def require(self, role: Role) -> int:
        if (column := role.find(self.columns)) is None:
            raise QuietGNNError(
                f"{self.name} has no column {role}. It has {', '.join(self.columns)[:300]}."
            )
        return column

    def error(self, row: int, text: str) -> QuietGNNError:
        return QuietGNNError(f"{self.name}, {self.where(int(row))}: {text}")

    def refuse_any(self, wrong: Cells, cells: Cells, text: str, start: int = 0) -> None:
        """Raise for the first of the `cells` that is `wrong`. `text` has {} for its value."""
        if (row := pc.index(wrong, True).as_py()) >= 0:
            raise self.error(start + row, text.replace("{}", repr(cells[row].as_py())[:80], 1))


class ArrowSheet(Sheet):
    def __init__(self, name: str, table: pa.Table) -> None:
        self.name, self.columns, self._table = name, table.column_names, table

    def runs(self) -> Iterator[pa.Table]:
        yield self._table


class ParquetSheet(Sheet):
    def __init__(self, path: Path) -> None:
        with parsing(path):
            self._file = pa.parquet.ParquetFile(path)
        self.name, self.columns = str(path), self._file.schema_arrow.names

    def runs(self) -> Iterator[pa.Table]:
        with parsing(self.name):
            yield from (pa.table(batch) for batch in self._file.iter_batches())


class TextSheet(Sheet):
    def __init__(
        self, path: Path, roles: Sequence[Role], encoding: str | None, separator: str | None
    ) -> None:
        def is_header(cells: Sequence[str]) -> bool:
            return all(role.find(cells) is not None for role in roles)

        with parsing(path):
            dialect = sniff(path, is_header, " and ".join(map(str, roles)), encoding, separator)
        self._path, self._dialect = path, dialect
        self.name, self.separator = str(path), dialect.separator
        self.columns = [name.strip() for name in dialect.header]
        if not dialect.encoding.startswith("utf"):
            self.saved_as = f", read as {dialect.encoding} (dataset.encoding names another)"

    def where(self, row: int) -> str:
        return f"line {next(islice(self._records(), row, None))[0]}"

    def runs(self) -> Iterator[pa.Table]:
        encoding, separator = self._dialect[:2]
        if next(self._records(), None) is None:
            return
        with open_bytes(self._path) as file:
            spaced = f'{separator} "' in file.read(1 << 20).decode(encoding, "ignore")
        broken = False
        for run in self._slow_runs() if spaced else self._fast_runs():
            broken = broken or any(pc.any(pc.match_substring(c, "\n")).as_py() for c in run.columns)
            yield run
        if broken and (line := unclosed_quote(self._path, encoding, separator)):
            raise QuietGNNError(
                f"{self.name}, line {line}: a quotation mark opens here, and never closes."
            )

    def _slow_runs(self) -> Iterator[pa.Table]:
        """Arrow takes a quotation mark after a space for text, and Python's reader does not."""
        rows, names = (
            (cells for *_, cells in self._records()),
            list(map(str, range(len(self.columns)))),
        )
        while run := list(islice(rows, 1 + (1 << 20) // len(names))):
            if set(map(len, run)) != {len(names)}:
                raise self._explain(ValueError())
            yield pa.table(list(map(pa.array, zip(*run, strict=True))), names)

    def _fast_runs(self) -> Iterator[pa.Table]:
        encoding, separator, header, skipped = self._dialect
        names = list(map(str, range(len(header))))
        options = (
            pa.csv.ReadOptions(
                column_names=names,
                skip_rows=skipped,
                block_size=MOST_ROW_BYTES,
                encoding=encoding.removesuffix("-sig"),
            ),
            pa.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                invalid_row_handler=lambda row: "error" if row.text.strip(" \t,;|\x1a") else "skip",
            ),
            pa.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
        with parsing(self.name), open_bytes(self._path) as file:
            try:
                for batch in pa.csv.open_csv(file, *options):
                    yield _without_blank_rows(pa.table(batch))
            except pa.ArrowInvalid as error:
                raise self._explain(error) from error

    def _records(self) -> Iterator[tuple[int, int, list[str]]]:
        encoding, separator, _, skipped = self._dialect
        return dropwhile(lambda own: own[0] <= skipped, records(self._path, encoding, separator))

    def _explain(self, error: Exception) -> QuietGNNError:
        if "straddl" in str(error):
            return QuietGNNError(
                f"{self.name} has a row of over {format_bytes(MOST_ROW_BYTES)}, or a quotation "
                "mark that never closes."
            )
        for line, _, cells in self._records():
            if len(cells) != len(self.columns):
                return QuietGNNError(
                    f"{self.name}, line {line}: {len(cells)} cell(s) under a header of "
                    f"{len(self.columns)}: {self._dialect.separator.join(cells)[:80]!r}. A value "
                    "that holds the separator must be in quotation marks."
                )
        return QuietGNNError(f"{self.name} cannot be read: {str(error)[:200]}")


def _without_blank_rows(run: pa.Table) -> pa.Table:
    blanks = (pc.equal(pc.utf8_trim_whitespace(column), "") for column in run.columns)
    first = next(blanks)
    return run.filter(pc.invert(reduce(pc.and_, blanks, first))) if pc.any(first).as_py() else run


def open_sheet(
    path: Path, roles: Sequence[Role], encoding: str | None, separator: str | None
) -> Sheet:
    """`roles` are the columns that mark a text file's header."""
    with path.open("rb") as file:
        is_parquet = file.read(4) == b"PAR1"
    return ParquetSheet(path) if is_parquet else TextSheet(path, roles, encoding, separator)

"""Opens a table by what its path holds: text, Parquet, or a folder of parts of either."""

import codecs
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.dataset

from quietgnn.datasets.base import parsing
from quietgnn.datasets.labels import Warn
from quietgnn.datasets.tables.dialect import Dialect
from quietgnn.datasets.tables.sheet import INDEX, Header, Sheet
from quietgnn.datasets.tables.text_sheet import TextSheet
from quietgnn.datasets.text import encoding_of
from quietgnn.errors import QuietGNNError


def parts_of(path: Path) -> list[Path]:
    """The file itself, or those of a folder, without what Spark and others leave beside them."""
    if not path.is_dir():
        return [path]
    found = [
        own
        for own in sorted(path.rglob("*"))
        if own.is_file() and not any(p.startswith(("_", ".")) for p in own.relative_to(path).parts)
    ]
    if not (found := [own for own in found if own.stat().st_size]):
        raise QuietGNNError(f"{path} is a folder, and holds no part of a table.")
    return found


@dataclass(frozen=True)
class Files:
    """The tables of one folder."""

    folder: Path
    encoding: str | None
    separator: str | None
    quotes: bool | None
    warn: Warn

    def __post_init__(self) -> None:
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError as error:
            raise QuietGNNError(f"There is no encoding named {self.encoding}.") from error

    def open(self, name: str, header: Header) -> Sheet:
        parts = parts_of(path := self.folder / name)
        with parts[0].open("rb") as file:
            if file.read(4) == b"PAR1":
                return ParquetSheet(path, parts)
        sheets = [self._text(part, header) for part in parts]
        return JoinedSheet(str(path), sheets) if path.is_dir() else sheets[0]

    def _text(self, path: Path, header: Header) -> Sheet:
        with parsing(path):
            encoding = encoding_of(path, self.encoding)
        if not encoding.startswith("utf") and self.encoding is None:
            self.warn(
                f"{path.name} is not Unicode, and is read as {encoding}. If it is not in a "
                "Western language, name its encoding, as in dataset.encoding=cp1251."
            )
        separator = self.separator if self.separator and len(self.separator) == 1 else ""
        given = Dialect(encoding, separator, self.quotes is not False)
        return TextSheet(path, header, given, trust_quotes=bool(self.quotes))


class ParquetSheet(Sheet):
    """Folders named key=value are a column, and so is a pandas index."""

    def __init__(self, path: Path, parts: Sequence[Path]) -> None:
        self.name = str(path)
        with parsing(path):
            self._dataset = pa.dataset.dataset(
                list(map(str, parts)), partitioning="hive", partition_base_dir=str(path)
            )
            schemas = [part.physical_schema for part in self._dataset.get_fragments()]
            schemas.append(self._dataset.schema)
            self._schema = pa.unify_schemas(schemas, promote_options="permissive")
            self.columns = list(self._schema.names)
            # A range is kept only as its ends, and one without a name is mere numbering.
            ranges = [_index_range(own) for own in schemas[:-1]]
        self._ranges = ranges if all(ranges) else []
        index = self._ranges[0]["name"] if self._ranges else None
        if self._ranges and (index or len(parts) == 1) and index not in self.columns:
            self.columns.append(str(index or INDEX))
        else:
            self._ranges = []

    def runs(self) -> Iterator[pa.Table]:
        with parsing(self.name):
            for number, part in enumerate(self._dataset.get_fragments()):
                done = 0
                for run in map(pa.table, part.to_batches(self._schema, batch_readahead=1)):
                    if self._ranges:
                        start, step = (self._ranges[number][key] for key in ("start", "step"))
                        index = start + step * np.arange(done, done := done + len(run))
                        run = run.append_column(self.columns[-1], pa.array(index))
                    yield run


def _index_range(schema: pa.Schema) -> dict[str, Any]:
    indexes = (schema.pandas_metadata or {}).get("index_columns", [])
    return next((own for own in indexes if isinstance(own, dict)), {})


class JoinedSheet(Sheet):
    """Parts in text, one after the other."""

    def __init__(self, name: str, parts: Sequence[Sheet]) -> None:
        self.name, self._parts, first = name, parts, parts[0]
        self.columns, self.separator, self.headless = first.columns, first.separator, first.headless
        if other := next((part for part in parts if part.columns != first.columns), None):
            raise QuietGNNError(f"{other.name} does not have the columns of {first.name}.")

    def runs(self) -> Iterator[pa.Table]:
        for part in self._parts:
            yield from part.runs()

    def where(self, row: int) -> str:
        for part in self._parts:
            if row < (rows := sum(map(len, part.runs()))):
                break
            row -= rows
        return f"{Path(part.name).name}, {part.where(row)}"

"""How a text table was saved: its compression, encoding, separator, and where its header is."""

import codecs
import csv
import gzip
import io
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, NamedTuple, cast

from quietgnn.errors import QuietGNNError
from quietgnn.units import format_bytes

MOST_ROW_BYTES = 16 * 10**6
MOST_COLUMNS = 100_000
_MOST_TITLE_LINES = 100
_SEPARATORS = (",", ";", "\t", "|")
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
# Bytes that are not Western letters or signs in cp1252, or too many of those in a row.
_NOT_WESTERN = re.compile(rb"[\x81\x8d\x8f\x90\x9d]|[\x80-\xff]{4}|[a-z][\x82-\x84\x86-\x89][a-z]")


class Dialect(NamedTuple):
    encoding: str
    separator: str
    header: list[str]
    skipped: int
    """The lines up to the end of the header."""


def open_bytes(path: Path) -> IO[bytes]:
    with path.open("rb") as file:
        zipped = file.read(2) == b"\x1f\x8b"
    return cast("IO[bytes]", gzip.open(path)) if zipped else path.open("rb")


def records(path: Path, encoding: str, separator: str) -> Iterator[tuple[int, int, list[str]]]:
    """Each record that is not blank, after the numbers of its first and last line."""

    def bounded(text: IO[str]) -> Iterator[str]:
        for line in iter(partial(text.readline, MOST_ROW_BYTES), ""):
            if len(line) == MOST_ROW_BYTES:
                raise QuietGNNError(f"{path} has a line of over {format_bytes(MOST_ROW_BYTES)}.")
            yield line

    csv.field_size_limit(max(MOST_ROW_BYTES, csv.field_size_limit()))
    with io.TextIOWrapper(open_bytes(path), encoding, newline="") as text:
        reader, last = csv.reader(bounded(text), delimiter=separator, skipinitialspace=True), 0
        for cells in reader:
            if any(map(str.strip, cells)):
                yield last + 1, reader.line_num, cells
            last = reader.line_num


def unclosed_quote(path: Path, encoding: str, separator: str) -> int | None:
    """The first line on which a quotation mark opens that does not close as it should."""
    with io.TextIOWrapper(open_bytes(path), encoding, newline="") as text:
        reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=True)
        while True:
            first = reader.line_num + 1
            try:
                if next(reader, None) is None:
                    return None
            except csv.Error:
                if reader.line_num > first:
                    return first


def sniff(
    path: Path,
    is_header: Callable[[Sequence[str]], bool],
    wanted: str,
    encoding: str | None,
    separator: str | None,
) -> Dialect:
    """The header is the first record that has the `wanted` columns, whatever lies above it."""
    encoding = _detect_encoding(path, encoding)
    found, widest = [], list[str]()
    for candidate in dict.fromkeys(filter(None, [separator, *_SEPARATORS])):
        with suppress(csv.Error):
            rows = records(path, encoding, candidate)
            for _, last, cells in islice(rows, _MOST_TITLE_LINES):
                widest = max(widest, cells, key=len)
                if is_header(cells):
                    # Some programs end every row but the header with a separator.
                    following = next(rows, (0, 0, []))[2]
                    spare = [""] * (following[len(cells) :] == [""])
                    found.append(Dialect(encoding, candidate, [*cells, *spare], last))
                    break
    if not found:
        seen = f"Its columns seem to be {', '.join(widest)[:200]}" if widest else "It is empty"
        raise QuietGNNError(
            f"{path} has no header with {wanted}. {seen}. Name the columns so, or in a meta.yaml."
        )
    dialect = max(found, key=lambda own: (-own.skipped, len(own.header)))
    if len(dialect.header) > MOST_COLUMNS:
        raise QuietGNNError(f"{path} has over {MOST_COLUMNS:,} columns. Put features in an .npy.")
    return dialect


def _detect_encoding(path: Path, given: str | None) -> str:
    """What the file itself shows wins, so that one setting serves a folder of mixed files."""
    with open_bytes(path) as file:
        head = file.read(4096)
        if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            raise QuietGNNError(f"{path} is a workbook or a zip file. Save it as CSV.")
        if marked := next((name for mark, name in _MARKS.items() if head.startswith(mark)), None):
            return marked
        if head.count(0) > len(head) // 8:
            return "utf-16-le" if head[1::2].count(0) > head[::2].count(0) else "utf-16-be"
        decoder, chunk = codecs.getincrementaldecoder("utf-8")(), head
        try:
            while chunk:
                if len(chunk) == MOST_ROW_BYTES and not re.search(rb"[\r\n]", chunk):
                    break  # Whoever reads the rows will refuse this one.
                decoder.decode(chunk)
                chunk = file.read(MOST_ROW_BYTES)
            decoder.decode(b"", final=not chunk)
        except UnicodeDecodeError:
            if given is None and _NOT_WESTERN.search(chunk + file.read(MOST_ROW_BYTES)):
                raise QuietGNNError(
                    f"{path} is in neither UTF-8 nor a Western encoding. Save it as UTF-8, or name "
                    "its encoding, as in dataset.encoding=cp1251 (or shift_jis, gbk, mac_roman)."
                ) from None
            return given or "cp1252"
    return "utf-8"

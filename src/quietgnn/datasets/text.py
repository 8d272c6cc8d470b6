"""The bytes of a text file, which may be gzipped, and their encoding."""

import codecs
import gzip
import io
from functools import partial
from pathlib import Path
from typing import IO, cast

import chardet

from quietgnn.errors import QuietGNNError

_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_USUAL = "cp1252"
_SAMPLE_BYTES = 1 << 16


def open_bytes(path: Path) -> IO[bytes]:
    with path.open("rb") as file:
        zipped = file.read(2) == b"\x1f\x8b"
    return cast("IO[bytes]", gzip.open(path)) if zipped else path.open("rb")


def open_text(path: Path, encoding: str | None = None) -> IO[str]:
    return io.TextIOWrapper(open_bytes(path), encoding or encoding_of(path), newline="")


def encoding_of(path: Path, code_page: str | None = None) -> str:
    """`code_page` is for a file that is not Unicode, so one setting serves a mixed folder."""
    with open_bytes(path) as file:
        blocks = iter(partial(file.read, _SAMPLE_BYTES), b"")
        if (head := next(blocks, b"")).startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            raise QuietGNNError(f"{path} is a workbook or a zip file. Save it as CSV.")
        # ASCII is the same in all of them, so the sample starts where that ends.
        sample = (
            next((own for own in blocks if not own.isascii()), head) if head.isascii() else head
        )
        sample += next(blocks, b"")
    # A few accents cannot tell one code page from another, so the usual one stands for them all.
    found = chardet.detect(sample, include_encodings=[*_UNICODE, _USUAL], compat_names=False)
    name = found["encoding"] or ""
    names = {_USUAL: code_page or _USUAL, "": code_page or "utf-8", "ascii": "utf-8"}
    return codecs.lookup(names.get(name, name)).name

"""Folders under `work_dir` that are built once, and keyed by everything they depend on."""

import hashlib
import io
import json
import math
import mmap
import re
import shutil
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numpy as np

from quietgnn.errors import QuietGNNError
from quietgnn.storage.capacity import require_disk
from quietgnn.storage.files import checksum, sync
from quietgnn.storage.locks import exclusive
from quietgnn.storage.manifests import (
    MANIFEST,
    DamagedError,
    Manifest,
    read_manifest,
    write_manifest,
)

LARGE_BYTES = 1 << 28
"""A source file over this size is neither hashed nor, if it can be mapped as it is, copied."""
_PAGE_BYTES = 4096
_header_lock = threading.Lock()
"""NumPy reads a header with Python's parser, which in 3.11 can fail if two threads are in it."""

verified_bytes: ContextVar[float] = ContextVar("verified_bytes", default=LARGE_BYTES)
"""A folder up to this size has its checksums verified whenever it is used."""


def artifact_path(work_dir: Path, kind: str, label: str, inputs: Any) -> Path:
    """Return the folder of the artifact that is made from `inputs`.

    Args:
        work_dir: The root of all artifacts.
        kind: The subfolder for this kind of artifact, such as `graphs`.
        label: The start of the folder's name, which only helps people to recognise it.
        inputs: All that the artifact depends on. A hash of its JSON ends the folder's name.
    """
    digest = hashlib.sha256(json.dumps(inputs, sort_keys=True, default=str).encode()).hexdigest()
    safe_label = re.sub(r"[^A-Za-z0-9_]", "_", label)
    return work_dir / kind / f"{safe_label[:48]}-{digest[:16]}"


def fingerprint(path: Path) -> str:
    """Return a string that changes whenever the file does.

    It is the file's hash, or for a large file its path, size and times.
    """
    status = path.stat()
    if status.st_size > LARGE_BYTES:
        return f"{path.resolve()}:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def build_once(folder: Path, version: int, build: Callable[[Path], Manifest]) -> Manifest:
    """Return the manifest of `folder`, which is built first if it does not exist.

    Of many processes one builds and the rest wait. The folder appears whole or not at all.

    Args:
        folder: The artifact's folder.
        version: The format number to write, which is also the newest that is read.
        build: Fills the draft folder that it is given, and returns the manifest's entries.
    """
    if folder.exists():
        return verify(folder, version)
    with exclusive(folder):
        if not folder.exists():
            _build(folder, version, build)
    return read_manifest(folder, version)


def copy_artifact(
    folder: Path, goal: Path, amend: Callable[[Path, Manifest], Manifest] | None = None
) -> None:
    """Copy an artifact to `goal`, unless it is there.

    `amend` is given the draft folder and the manifest. It may add files, and returns the copy's
    manifest.
    """
    manifest = json.loads((folder / MANIFEST).read_text())

    def build(draft: Path) -> Manifest:
        for path in folder.iterdir():
            if path.name != MANIFEST:
                shutil.copyfile(path, draft / path.name)
        return amend(draft, manifest) if amend else manifest

    build_once(goal, manifest["format"], build)


def _build(folder: Path, version: int, build: Callable[[Path], Manifest]) -> None:
    """Have `build` fill a draft, add the manifest, sync the files, and rename it to `folder`."""
    draft = folder.with_suffix(".draft")
    shutil.rmtree(draft, ignore_errors=True)  # Left by a process that was killed.
    try:
        with naming_failed_writes(folder):
            draft.mkdir()
            manifest = {"format": version, **build(draft)}
            manifest["files"] = {path.name: checksum(path) for path in sorted(draft.iterdir())}
            write_manifest(draft, manifest)
            for path in draft.iterdir():
                sync(path)
            draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


@contextmanager
def naming_failed_writes(folder: Path) -> Iterator[None]:
    """Turn an OSError that names no file into an error that names `folder`.

    A write to a full disk fails in that way.
    """
    try:
        yield
    except OSError as error:
        if error.filename:
            raise
        raise QuietGNNError(f"{folder} could not be made: {error.strerror or error}") from error


def verify(folder: Path, version: int) -> Manifest:
    """Check a folder's files against their checksums, unless it is large. Return its manifest."""
    manifest = read_manifest(folder, version)
    verify_checksums({(folder / name,): crc for name, crc in manifest.get("files", {}).items()})
    return manifest


def verify_checksums(checksums: Mapping[tuple[Path, ...], str]) -> None:
    """Raise unless each group of files exists, and has its checksum.

    Nothing is checked if the files together are larger than `verified_bytes`.
    """
    paths = [path for group in checksums for path in group if path.exists()]
    if sum(path.stat().st_size for path in paths) <= verified_bytes.get():
        for group, expected in checksums.items():
            if not all(map(Path.exists, group)) or checksum(*group) != expected:
                raise DamagedError(group[-1], "it is not what was written")


def map_array(path: Path) -> np.ndarray:
    """Memory-map an artifact's array, read-only. All processes share its pages."""
    try:
        with _header_lock:
            return np.asarray(np.load(path, mmap_mode="r"))
    except (OSError, ValueError, EOFError) as error:
        raise DamagedError(path, error) from error


def release_pages(array: np.ndarray) -> None:
    """Stop counting a mapped array's pages as this process's. They come back when read."""
    mapping = getattr(array.base, "base", None)  # The array views an np.memmap, which views this.
    if isinstance(mapping, mmap.mmap):
        mapping.madvise(mmap.MADV_DONTNEED)


def save_chunks(
    path: Path, shape: tuple[int, ...], dtype: np.dtype, chunks: Iterable[np.ndarray]
) -> None:
    """Write an array from consecutive chunks of rows, so that it need not fit in memory."""
    _save(path, npy_header(shape, dtype), shape, dtype, chunks)


def save_feature_rows(
    path: Path, shape: tuple[int, int], dtype: np.dtype, chunks: Iterable[np.ndarray]
) -> None:
    """Write a matrix as `save_chunks` does, but with its first row at the start of a page.

    A row of a page's size then takes one page from the disk, and not two.
    """
    header = npy_header(shape, dtype)
    magic, text = header[:8], header[10:].rstrip().ljust(_PAGE_BYTES - 11) + b"\n"
    _save(path, magic + len(text).to_bytes(2, "little") + text, shape, dtype, chunks)


def _save(
    path: Path, header: bytes, shape: tuple[int, ...], dtype: np.dtype, chunks: Iterable[np.ndarray]
) -> None:
    size = math.prod(shape) * dtype.itemsize
    require_disk(path, size, f"an array of shape {tuple(map(int, shape))}")
    written = 0
    with path.open("wb") as file:
        file.write(header)
        for chunk in chunks:
            written += file.write(np.ascontiguousarray(chunk, dtype).data)
    if written != size:
        raise ValueError(f"the chunks do not make up an array of shape {shape}")


def npy_header(shape: tuple[int, ...], dtype: np.dtype) -> bytes:
    """Return the header of a .npy file that holds a C-ordered array of this shape and type."""
    header = {"descr": dtype.str, "fortran_order": False, "shape": tuple(map(int, shape))}
    buffer = io.BytesIO()
    np.lib.format.write_array_header_1_0(buffer, header)
    return buffer.getvalue()

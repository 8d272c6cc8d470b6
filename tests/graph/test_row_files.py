"""Rows that are read from a file equal NumPy's, take only their sectors, and fail by name."""

import os
import resource
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from quietgnn.errors import QuietGNNError
from quietgnn.graph import row_files
from quietgnn.graph.row_files import RowFile, RowLayout, mapped_file, take_rows
from quietgnn.storage.artifacts import map_array, save_feature_rows
from quietgnn.storage.files import sync


@pytest.fixture(params=["direct", "no direct reads", "no asynchronous reads"])
def system(request, monkeypatch):
    if request.param == "no direct reads":
        monkeypatch.setattr(row_files, "_direct_sector", lambda path: None)
    elif request.param == "no asynchronous reads":
        monkeypatch.setattr(row_files, "_queue", lambda process_id: None)


def saved(path, rows, width, dtype="float32", aligned=True):
    values = np.random.default_rng(0).integers(-99, 99, (rows, width)).astype(dtype)
    if aligned:
        save_feature_rows(path, values.shape, values.dtype, [values])
    else:
        np.save(path, values)
    return values, RowFile(np.load(path, mmap_mode="r"))


def read(file, ids):
    return file.read(file.reads(np.asarray(ids, np.int64)))


@pytest.mark.parametrize("aligned", [True, False])
@pytest.mark.parametrize(
    ("rows", "width", "dtype"),
    [(3000, 1024, "float32"), (90_000, 3, "int8"), (5000, 100, "float16"), (9, 40_001, "float32")],
)
def test_rows_equal_numpys(tmp_path, system, rows, width, dtype, aligned):
    values, file = saved(tmp_path / "rows.npy", rows, width, dtype, aligned)
    order = np.random.default_rng(1).permutation(rows)
    for ids in (order[:0], order[: rows // 3], order, [rows - 1, 0]):
        assert np.array_equal(read(file, ids), values[ids])
    assert np.array_equal(read(file, [rows + 5, 2, -1])[:2], [0 * values[2], values[2]])


@given(
    st.sets(st.integers(0, 2000), max_size=300),
    st.sampled_from([1, 100, 128, 512, 1000, 70_000]),
    st.sampled_from([0, 128, 4096]),
)
def test_reads_cover_the_rows_sectors_and_no_others(ids, row_bytes, offset):
    layout = RowLayout((2001, row_bytes), np.dtype(np.int8), offset)
    reads = layout.reads(np.array(list(ids), np.int64))
    taken = set()
    for start, size in zip(reads.starts, reads.sizes, strict=True):
        taken |= set(range(start // 512, (start + size) // 512))
    needed = set()
    for first in (offset + node * row_bytes for node in ids):
        needed |= set(range(first // 512, (first + row_bytes - 1) // 512 + 1))
    assert taken == needed
    assert reads.sizes.sum() <= 512 * (len(needed) + len(reads.sizes))


def test_the_kernel_counts_the_bytes_that_were_planned(tmp_path, system):
    path = tmp_path / "rows.npy"
    _, file = saved(path, 4000, 1024)
    read(file, [0])
    sync(path)
    with path.open("rb") as opened:
        os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    ids = np.random.default_rng(1).permutation(4000)[:1500]
    before = resource.getrusage(resource.RUSAGE_SELF).ru_inblock
    read(file, ids)
    counted = 512 * (resource.getrusage(resource.RUSAGE_SELF).ru_inblock - before)
    assert file.reads(ids).sizes.sum() == 4096 * len(ids)
    if not counted:
        pytest.skip("the kernel counts no reads of this file system")
    assert counted == pytest.approx(4096 * len(ids), rel=0.02)


def replace_by_a_copy(path):
    path.with_name("copy").write_bytes(path.read_bytes())
    path.with_name("copy").replace(path)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda path: os.truncate(path, 10_000), "has been cut short"),
        (replace_by_a_copy, "has been changed or replaced"),
        (Path.unlink, "could not be read"),
    ],
)
def test_a_file_that_changes_is_named(tmp_path, system, fault, message):
    _, file = saved(tmp_path / "rows.npy", 1000, 256)
    fault(file.path)
    with pytest.raises(QuietGNNError, match=rf"rows\.npy {message}"):
        read(file, np.arange(0, 1000, 2))


def test_a_read_that_fails_is_named_and_leaves_the_queue_usable(tmp_path, system):
    values, file = saved(tmp_path / "rows.npy", 1000, 256)
    _, other = saved(tmp_path / "other.npy", 1000, 256)
    with file.path.open("ab") as unreadable:
        os.dup2(unreadable.fileno(), file._descriptor)
    with pytest.raises(QuietGNNError, match=r"rows\.npy could not be read"):
        read(file, np.arange(0, 1000, 2))
    assert np.array_equal(read(other, np.arange(1000)), values)


def test_only_a_whole_mapped_file_is_read_so(tmp_path):
    saved(tmp_path / "rows.npy", 10, 4)
    rows = map_array(tmp_path / "rows.npy")
    assert mapped_file(rows).offset == 4096
    assert mapped_file(rows[1:]) is None and mapped_file(rows.copy()) is None


def test_a_sample_of_a_file_that_rivals_memory_is_not_read_through_its_mapping(tmp_path):
    values, _ = saved(tmp_path / "rows.npy", 100, 16)
    rows, ids = map_array(tmp_path / "rows.npy"), np.array([90, 3, 41])
    with (
        mock.patch.object(row_files, "available_memory", return_value=values.nbytes),
        mock.patch.object(RowFile, "read", autospec=True, side_effect=RowFile.read) as direct,
    ):
        assert np.array_equal(take_rows(rows, ids), values[ids])
    assert direct.called

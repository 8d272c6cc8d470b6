"""Copies and weighted sums of rows, read through their table of addresses."""

import numpy as np
import torch
from torch import Tensor

from quietgnn.kernels import memory
from quietgnn.kernels.edges import Edges
from quietgnn.kernels.jit import kernel, run_split
from quietgnn.kernels.numba.sums import RUN, add_rows
from quietgnn.kernels.pointers import AHEAD, floats_at, memcpy, prefetch, widen
from quietgnn.kernels.rows import Rows

_LIKE = {
    torch.float32: np.empty(0, np.float32),
    torch.float16: np.empty(0, np.uint16),
    torch.int8: np.empty(0, np.int8),
}
"""For each stored type, an empty array that tells a compiled loop how to read such rows."""
_NO_WEIGHTS = np.empty(0, np.float32)


def edge_arrays(edges: Edges) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the offsets, sources and weights as arrays. For a mean, the weights are empty."""
    weights = _NO_WEIGHTS if edges.weights is None else edges.weights.numpy()
    return edges.offsets.numpy(), edges.sources.numpy(), weights


def addresses_of(rows: Rows) -> np.ndarray:
    """Return each row's int64 address, which is negated for a float32 row among narrower ones."""
    return rows.addresses(_locate).numpy()


def _locate(rows: Rows) -> Tensor:
    """Work out each row's address, and raise IndexError if one lies outside the buffers."""
    index = rows.index.numpy()
    if len(index) and not 0 <= index.min() <= index.max() < rows.num_buffer_rows:
        raise IndexError("a row index lies outside the buffers")
    out = np.empty(len(index), np.int64)
    for span in rows.spans():
        _address(out, index, *span)
    return torch.from_numpy(out)


def gather(rows: Rows, picks: Tensor) -> Tensor:
    """Return a dense copy of the rows at the int32 positions `picks`, as [picks, width]."""
    out = memory.empty(len(picks), rows.width)
    addresses = addresses_of(rows).take(picks.numpy())
    run_split(_gather, len(out), out.numel(), addresses, _LIKE[rows.dtype], out.numpy())
    return out


def gather_into_first(rows: Rows) -> Tensor:
    """Copy each row to its own position in the first buffer, and return that buffer.

    The buffers have one number type, and a row of the first lies at its own position already.
    """
    out = rows.buffers[0]
    _copy_rows(addresses_of(rows), out.data_ptr(), rows.width * out.itemsize)
    return out


def aggregate(out: Tensor, totals: Tensor | None, rows: Rows, edges: Edges, add: bool) -> None:
    """Write each target's weighted sum of rows to `out`, or `add` it to what is there.

    `totals`, if given, receives the sum of each target's weights likewise. It is another column of
    the matrix that holds `out`.
    """
    elements = (len(edges.sources) + edges.num_targets) * rows.width
    source = addresses_of(rows), _LIKE[rows.dtype], rows.width, *edge_arrays(edges)
    totals_address = 0 if totals is None else totals.data_ptr()
    destination = out.data_ptr(), totals_address, 4 * out.stride(0), add
    run_split(_aggregate, edges.num_targets, elements, *source, *destination)


@kernel
def _address(out: np.ndarray, index: np.ndarray, start: int, base: int, stride: int) -> None:
    """Write the address of each row whose index is `start` or more. Later buffers overwrite it."""
    for i in range(len(index)):
        out[i] = base + index[i] * stride if index[i] >= start else out[i]


@kernel
def _copy_rows(addresses: np.ndarray, out: int, row_bytes: int) -> None:
    """Copy the rows at `addresses` to the address `out`, one after another."""
    for i, address in enumerate(addresses):
        if address != out + i * row_bytes:
            memcpy(out + i * row_bytes, address, row_bytes)


@kernel
def _gather(
    start: int, stop: int, addresses: np.ndarray, like: np.ndarray, out: np.ndarray
) -> None:
    """Copy the rows at `addresses`, which have the type of `like`, to `out` as float32."""
    width = out.shape[1]
    for i in range(start, stop):
        prefetch(abs(addresses[min(i + AHEAD, stop - 1)]), like.itemsize * width)
        row = addresses[i]
        target = out[i]
        if row < 0:
            for j in range(width):
                target[j] = floats_at(-row)[j]
        else:
            for j in range(width):
                target[j] = widen(row, j, like)


@kernel
def _aggregate(
    start: int,
    stop: int,
    addresses: np.ndarray,
    like: np.ndarray,
    width: int,
    offsets: np.ndarray,
    sources: np.ndarray,
    weights: np.ndarray,
    out: int,
    totals: int,
    stride: int,
    add: bool,
) -> None:
    """Sum the sources of targets `start` to `stop`, a run of edges at a time.

    The rows lie at `addresses`, and have the type of `like`. `out` and `totals` are the addresses
    of the first target's results, and each further target's lie `stride` bytes on. `totals` is 0 if
    they are not wanted.
    """
    last = offsets[stop] - 1
    table = np.int64(addresses.ctypes.data)
    rows = np.empty(RUN, np.int64)
    scales = np.empty(RUN, np.float32)
    for v in range(start, stop):
        begin = offsets[v]
        end = offsets[v + 1]
        mean = np.float32(1) / np.float32(end - begin)
        total = np.float32(0)
        prefetch(out + min(v + 2, stop - 1) * stride, 4 * width)
        for first in range(begin, max(end, begin + 1), RUN):  # With no edges, it writes zeros.
            count = min(RUN, end - first)
            for i in range(count):
                e = first + i
                prefetch(table + 8 * sources[np.uint64(min(e + 3 * AHEAD, last))], 1)
                coming = addresses[np.uint64(sources[np.uint64(min(e + AHEAD, last))])]
                prefetch(abs(coming), like.itemsize * width)
                rows[i] = addresses[np.uint64(sources[np.uint64(e)])]
                scales[i] = weights[np.uint64(e)] if len(weights) else mean
                total += scales[i]
            fresh = np.int64(first == begin and not add)
            run = np.int64(rows.ctypes.data), np.int64(scales.ctypes.data), np.int64(count), fresh
            add_rows(out + v * stride, run, width, like)
        if totals:
            target_total = floats_at(totals + v * stride)
            target_total[0] = total + target_total[0] if add else total

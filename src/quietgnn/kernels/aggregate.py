"""Copies and weighted sums of rows. Only `sum_rows` takes part in autograd."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from quietgnn.kernels import memory
from quietgnn.kernels.backend import backend
from quietgnn.kernels.edges import Edges
from quietgnn.kernels.pieces import addends, fetched_runs
from quietgnn.kernels.rows import Rows


def gather(rows: Rows, picks: Tensor | None = None) -> Tensor:
    """Return a dense float32 copy of all rows, or of those at the int32 positions `picks`."""
    if picks is None:
        picks = torch.arange(len(rows), dtype=torch.int32, device=rows.device)
    if rows.pieces is None:
        return backend(rows.device).gather(rows, picks)
    out = memory.empty(len(picks), rows.width, device=rows.device)
    for run, piece in fetched_runs(rows, picks):
        out[run] = gather(piece)
    return out


def overlay(rows: Rows, buffers: tuple[Tensor, ...], slots: Tensor) -> Rows:
    """Return `rows` with some of them replaced by rows of other buffers. No row is copied.

    Args:
        rows: The rows that stand wherever they are not replaced.
        buffers: The matrices that hold the replacements, as if laid end to end.
        slots: For each row, its replacement's position in `buffers`, or -1 to keep it. Rows beyond
            the end of `slots` are kept.
    """
    index = backend(rows.device).overlay(rows.index, slots, rows.num_buffer_rows)
    return replace(rows, buffers=(*rows.buffers, *buffers), index=index)


def aggregate(rows: Rows, edges: Edges) -> Tensor:
    """Return each target's weighted sum of its sources' `rows`, as [targets, width]."""
    out = memory.empty(edges.num_targets, rows.width, device=rows.device)
    for number, addend in enumerate(addends(rows)):
        backend(rows.device).aggregate(out, None, addend, edges, number > 0)
    return out


def sum_rows(rows: Rows, edges: Edges) -> Tensor:
    """Return what `aggregate` does, with a gradient that flows back to the rows' sink."""
    total: Tensor = _SumRows.apply(rows, edges, rows.sink)
    return total


class _SumRows(torch.autograd.Function):
    """The autograd node of `sum_rows`."""

    @staticmethod
    def forward(ctx: Any, rows: Rows, edges: Edges, sink: Tensor | None) -> Tensor:
        ctx.edges, ctx.shape = edges, (len(rows), rows.width)
        return aggregate(rows, edges)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, None, Tensor]:
        sink = memory.zeros(*ctx.shape, device=gradient.device)
        backend(gradient.device).scatter(sink, ctx.edges, gradient.contiguous())
        return None, None, sink


def add_product(out: Tensor, edges: Edges, dense: Tensor) -> None:
    """Add to `out` the product of the sparse matrix `edges` and `dense`.

    `out` is [targets, width], and `dense` is [sources, width]. Both are contiguous float32.
    """
    if out.numel() and len(edges.sources):
        backend(out.device).spmm(out, edges, dense)

"""Copies and weighted sums of rows, outside autograd."""

import torch
from torch import Tensor

from quietgnn.kernels import memory
from quietgnn.kernels.backend import backend
from quietgnn.kernels.edges import Edges
from quietgnn.kernels.rows import Rows


def gather(rows: Rows, picks: Tensor | None = None) -> Tensor:
    """A dense float32 copy, of all rows or of those at the int32 positions `picks`."""
    if picks is None:
        picks = torch.arange(len(rows), dtype=torch.int32, device=rows.device)
    return backend(rows.device).gather(rows, picks)


def overlay(rows: Rows, buffers: tuple[Tensor, ...], slots: Tensor) -> Rows:
    """`rows`, but where `slots` is not -1, that row of the further `buffers`. Nothing is copied."""
    index = backend(rows.device).overlay(rows.index, slots, rows.extent)
    return Rows((*rows.buffers, *buffers), index)


def aggregate(rows: Rows, edges: Edges) -> Tensor:
    """The weighted sum of each target's sources, [targets, width]."""
    out = memory.empty(edges.num_targets, rows.width, device=rows.device)
    backend(rows.device).aggregate(out, None, rows, edges, False)
    return out


def add_product(out: Tensor, edges: Edges, dense: Tensor) -> None:
    """Add each target's weighted sum of rows to `out`. Both matrices are contiguous float32."""
    if out.numel() and len(edges.sources):
        backend(out.device).spmm(out, edges, dense)

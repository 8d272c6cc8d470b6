"""Copies and weighted sums of rows, outside autograd."""

import torch
from torch import Tensor

from quietgnn.kernels import memory
from quietgnn.kernels.backend import backend
from quietgnn.kernels.edges import Edges
from quietgnn.kernels.rows import Rows


def gather(rows: Rows) -> Tensor:
    """A dense float32 copy."""
    picks = torch.arange(len(rows), dtype=torch.int32, device=rows.device)
    return backend(rows.device).gather(rows, picks)


def aggregate(rows: Rows, edges: Edges) -> Tensor:
    """The weighted sum of each target's sources, [targets, width]."""
    out = memory.empty(edges.num_targets, rows.width, device=rows.device)
    backend(rows.device).aggregate(out, None, rows, edges, False)
    return out


def add_product(out: Tensor, edges: Edges, dense: Tensor) -> None:
    """Add each target's weighted sum of rows to `out`. Both matrices are contiguous float32."""
    if out.numel() and len(edges.sources):
        backend(out.device).spmm(out, edges, dense)

"""A sparse matrix, or its transpose, times a dense one.

The transpose is made by a stable sort, and not by atomic adds, so reruns give the same bits.
"""

import torch
import triton.language as tl
from torch import Tensor

from quietgnn.kernels.edges import Edges
from quietgnn.kernels.triton.launch import column_tile, kernel, launch
from quietgnn.kernels.triton.tiles import EDGES, edge_ranges, next_edges, own_rows


def spmm(out: Tensor, edges: Edges, dense: Tensor) -> None:
    add_sums(out, edges, edges.coefficients()[:, None], dense)


def scatter(out: Tensor, edges: Edges, dense: Tensor) -> None:
    add_transposed(out, edges, edges.coefficients()[:, None], dense)


def add_sums(out: Tensor, edges: Edges, weights: Tensor, dense: Tensor) -> None:
    """`weights` is [edges, heads], and each head has an equal run of the columns."""
    heads = weights.shape[1]
    size = out.shape[1] // heads
    columns = column_tile(size)
    grid = len(out), heads * -(-size // columns)
    tensors = out, edges.offsets, edges.sources, weights, dense
    shape = {"HEADS": heads, "SIZE": size, "COLUMNS": columns}
    launch(_add_sums, out.device, grid, EDGES.value * max(4, columns), *tensors, **shape)


def add_transposed(out: Tensor, edges: Edges, weights: Tensor, dense: Tensor) -> None:
    ascending, order = edges.sources.sort(stable=True)
    sources = torch.arange(len(out) + 1, dtype=torch.int32, device=out.device)
    offsets = torch.searchsorted(ascending, sources, out_int32=True)
    targets = torch.searchsorted(edges.offsets[1:], order.int(), right=True, out_int32=True)
    add_sums(out, Edges(offsets, targets), weights.index_select(0, order), dense)


@kernel
def _add_sums(
    count: tl.int32,
    out: tl.tensor,
    offsets: tl.tensor,
    sources: tl.tensor,
    weights: tl.tensor,
    dense: tl.tensor,
    HEADS: tl.constexpr,
    SIZE: tl.constexpr,
    COLUMNS: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    targets, real = own_rows(count, ROWS)
    head, within = tl.program_id(1) % HEADS, tl.program_id(1) // HEADS * COLUMNS
    inside = within + tl.arange(0, COLUMNS) < SIZE
    columns = head * SIZE + within + tl.arange(0, COLUMNS)
    starts, degrees = edge_ranges(offsets, targets, real)
    sums = tl.zeros((ROWS, EDGES, COLUMNS), tl.float32)
    done, most = 0, tl.max(degrees)
    while done < most:
        edges, live = next_edges(starts, degrees, done)
        rows = dense + tl.load(sources + edges, live, other=0).to(tl.int64) * (HEADS * SIZE)
        mask = live[:, :, None] & inside[None, None, :]
        values = tl.load(rows[:, :, None] + columns[None, None, :], mask, other=0)
        sums += tl.load(weights + edges * HEADS + head, live, other=0)[:, :, None] * values
        done += EDGES

    places = out + targets[:, None] * (HEADS * SIZE) + columns[None, :]
    changed = (degrees > 0)[:, None] & inside[None, :]
    tl.store(places, tl.load(places, changed) + tl.sum(sums, 1), changed)

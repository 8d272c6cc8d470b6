"""Neighbour sampling and relabelling that give the CPU's very blocks. Each waits for one size."""

import torch
import triton.language as tl
from torch import Tensor

from quietgnn.kernels import reference
from quietgnn.kernels.triton.launch import kernel, launch, padded
from quietgnn.kernels.triton.tiles import draw, own_rows

_MOST_PICKS = 1024
"""A node's picks stay in registers, where each new one is compared with those before."""
_ID_ELEMENTS = 4
"""What one id takes of a tile, with its 64-bit addresses."""


def sample_neighbors(
    indptr: Tensor, indices: Tensor, nodes: Tensor, fanout: int, key: int
) -> tuple[Tensor, Tensor]:
    if not 0 < fanout <= _MOST_PICKS:  # Taking all is a plain copy, and so many picks are rare.
        return reference.sample_neighbors(indptr, indices, nodes, fanout, key)
    offsets, grid = nodes.new_zeros(len(nodes) + 1), (len(nodes), 1)
    launch(_count, nodes.device, grid, _ID_ELEMENTS, offsets, indptr, nodes, fanout)
    picks = nodes.new_empty(int(offsets.cumsum_(0)[-1]))
    arguments, slots = (picks, offsets, indptr, indices, nodes, fanout, key), padded(fanout)
    launch(_floyd, nodes.device, grid, _ID_ELEMENTS * slots, *arguments, SLOTS=slots)
    return offsets, picks


def relabel(ids: Tensor, scratch: Tensor) -> tuple[Tensor, Tensor]:
    firsts, new, positions = (ids.new_empty(len(ids), dtype=torch.int32) for _ in range(3))
    place = ids.device, (len(ids), 1), _ID_ELEMENTS
    launch(_claim, *place, ids, scratch)
    launch(_find_firsts, *place, ids, scratch, firsts, new)
    numbers = new.cumsum_(0)
    distinct = ids.new_empty(int(numbers[-1]) if len(ids) else 0)
    launch(_number, *place, ids, scratch, firsts, numbers, distinct, positions)
    return distinct, positions


@kernel
def _count(
    count: tl.int32,
    offsets: tl.tensor,
    indptr: tl.tensor,
    nodes: tl.tensor,
    fanout: tl.int32,
    ROWS: tl.constexpr,
) -> None:
    rows, real = own_rows(count, ROWS)
    bounds = indptr + tl.load(nodes + rows, real, other=0)
    degrees = tl.load(bounds + 1, real) - tl.load(bounds, real)
    tl.store(offsets + rows + 1, tl.minimum(degrees, fanout), real)


@kernel
def _floyd(
    count: tl.int32,
    picks: tl.tensor,
    offsets: tl.tensor,
    indptr: tl.tensor,
    indices: tl.tensor,
    nodes: tl.tensor,
    fanout: tl.int32,
    key: tl.int64,
    SLOTS: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    rows, real = own_rows(count, ROWS)
    ids = tl.load(nodes + rows, real, other=0)
    starts = tl.load(indptr + ids, real, other=0)
    degrees = (tl.load(indptr + ids + 1, real, other=0) - starts).to(tl.int32)
    node_keys, slots = draw(key, ids), tl.arange(0, SLOTS)[None, :]
    chosen, j = tl.full((ROWS, SLOTS), -1, tl.int32), tl.full((), 0, tl.int32)
    while j < fanout:
        top = degrees - fanout + j
        pick = ((draw(node_keys, j) >> 31) * (top + 1).to(tl.uint64) >> 32).to(tl.int32)
        taken = tl.sum((chosen == pick[:, None]).to(tl.int32), 1) > 0
        chosen = tl.where(slots == j, tl.where(taken, top, pick)[:, None], chosen)
        j += 1
    chosen = tl.where(degrees[:, None] > fanout, chosen, slots)
    live = slots < tl.minimum(degrees, fanout)[:, None]
    found = tl.load(indices + starts[:, None] + chosen, live)
    tl.store(picks + tl.load(offsets + rows, real, other=0)[:, None] + slots, found, live)


@kernel
def _claim(count: tl.int32, ids: tl.tensor, scratch: tl.tensor, ROWS: tl.constexpr) -> None:
    """An id's first place leaves the largest mark, in whichever order the threads come."""
    places, real = own_rows(count, ROWS)
    marks = scratch + tl.load(ids + places, real, other=0)
    tl.atomic_max(marks, (count - places).to(tl.int32), real, sem="relaxed")


@kernel
def _find_firsts(
    count: tl.int32,
    ids: tl.tensor,
    scratch: tl.tensor,
    firsts: tl.tensor,
    new: tl.tensor,
    ROWS: tl.constexpr,
) -> None:
    places, real = own_rows(count, ROWS)
    first = count - tl.load(scratch + tl.load(ids + places, real, other=0), real, other=0)
    tl.store(firsts + places, first, real)
    tl.store(new + places, (first == places).to(tl.int32), real)


@kernel
def _number(
    count: tl.int32,
    ids: tl.tensor,
    scratch: tl.tensor,
    firsts: tl.tensor,
    numbers: tl.tensor,
    distinct: tl.tensor,
    positions: tl.tensor,
    ROWS: tl.constexpr,
) -> None:
    places, real = own_rows(count, ROWS)
    own, first = tl.load(ids + places, real, other=0), tl.load(firsts + places, real, other=0)
    number = tl.load(numbers + first, real, other=0) - 1
    tl.store(positions + places, number, real)
    tl.store(distinct + number, own, real & (first == places))
    tl.store(scratch + own, 0, real & (first == places))

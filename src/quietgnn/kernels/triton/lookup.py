"""Finding rows in a cache. The counts stay on the device, so the host waits for nothing."""

import torch
import triton.language as tl
from torch import Tensor

from quietgnn.kernels.triton.launch import ID_ELEMENTS, kernel, launch
from quietgnn.kernels.triton.tiles import count_below, own_rows


def lookup(keys: Tensor, bounds: Tensor, shift: int, ids: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    results = ids.new_empty(len(ids)), ids.new_empty(len(ids)), ids.new_zeros(2)
    launch(_lookup, ids.device, (len(ids), 1), ID_ELEMENTS, *results, ids, keys, len(keys))
    return results


def overlay(index: Tensor, slots: Tensor, start: int) -> Tensor:
    out = index.new_empty(len(index), dtype=torch.int64)
    launch(_overlay, out.device, (len(out), 1), ID_ELEMENTS, out, index, slots, len(slots), start)
    return out


@kernel
def _lookup(
    count: tl.int32,
    slots: tl.tensor,
    missed: tl.tensor,
    counts: tl.tensor,
    ids: tl.tensor,
    keys: tl.tensor,
    size: tl.int64,
    ROWS: tl.constexpr,
) -> None:
    places, real = own_rows(count, ROWS)
    wanted = tl.load(ids + places, real, other=-1)
    slot = count_below(keys, size, wanted)
    found = (slot < size) & (tl.load(keys + slot, slot < size, other=0) == wanted)
    tl.store(slots + places, tl.where(found, slot, -1), real)
    tl.store(missed + places, tl.where(found, -1, wanted), real)
    hits = tl.sum(found.to(tl.int64))
    tl.atomic_add(counts, hits, sem="relaxed")
    tl.atomic_add(counts + 1, tl.sum((wanted >= 0).to(tl.int64)) - hits, sem="relaxed")


@kernel
def _overlay(
    count: tl.int32,
    out: tl.tensor,
    index: tl.tensor,
    slots: tl.tensor,
    covered: tl.int32,
    start: tl.int64,
    ROWS: tl.constexpr,
) -> None:
    places, real = own_rows(count, ROWS)
    slot = tl.load(slots + places, places < covered, other=-1).to(tl.int64)
    below = tl.load(index + places, real, other=0).to(tl.int64)
    tl.store(out + places, tl.where(slot < 0, below, start + slot), real)

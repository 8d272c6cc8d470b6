"""Every kernel in plain PyTorch, for any device. These say what the tuned bodies must compute.

Matrices are float32 and contiguous unless it says otherwise. In attention, node tensors are
[nodes, heads * size], and edge tensors [edges, heads]. The kernels that add along edges also take
float64, in which they are the other bodies' oracle.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from quietgnn.kernels.constants import (
    BETA1,
    BETA2,
    EPSILON,
    FRACTION_BITS,
    HEADER_BYTES,
    LEAST_STEP,
    MASK_BITS,
    MURMUR,
    NAN,
    mask_threshold,
)
from quietgnn.kernels.edges import Edges, Frontier
from quietgnn.kernels.random import draw_each
from quietgnn.kernels.rows import Rows

_MOST_ELEMENTS = 1 << 24
"""Of messages at a time, where the edges are those of a whole graph."""


def gather(rows: Rows, picks: Tensor) -> Tensor:
    """A dense copy of the rows at the int32 positions `picks`."""
    out = rows.index.new_zeros(len(picks), rows.width, dtype=torch.float32)
    local = rows.index.index_select(0, picks)
    for buffer in filter(len, rows.buffers):
        # Selecting by mask would make the host wait for the device.
        part = buffer.index_select(0, local.clamp(0, len(buffer) - 1)).float()
        out = torch.where(local[:, None] >= 0, part, out)
        local = local - len(buffer)
    return out


def aggregate(out: Tensor, totals: Tensor | None, rows: Rows, edges: Edges, add: bool) -> None:
    """Write each target's weighted sum of rows to `out`, or `add` it to what is there.

    `totals` receives the sum of its weights likewise. Both may be columns of one wider matrix.
    """
    if not add:
        out.zero_()
        if totals is not None:
            totals.zero_()
    if len(edges.sources) == 0:
        return
    weights = edges.coefficients().to(out.dtype)
    out += functional.embedding_bag(
        edges.sources,
        _dense(rows).to(out.dtype),
        edges.offsets,
        mode="sum",
        per_sample_weights=weights,
        include_last_offset=True,
    )
    if totals is not None:
        totals.index_add_(0, edges.targets(), weights)


def spmm(out: Tensor, edges: Edges, dense: Tensor) -> None:
    """Add each target's weighted sum of the rows of `dense` to `out`."""
    _send(out, edges.targets(), dense, edges.sources, edges.coefficients())


def scatter(out: Tensor, edges: Edges, dense: Tensor) -> None:
    """The transpose of `spmm`: add each target's row of `dense` to its sources in `out`."""
    _send(out, edges.sources, dense, edges.targets(), edges.coefficients())


def head_dots(at_targets: Tensor, at_sources: Tensor, edges: Edges, heads: int) -> Tensor:
    """For each edge and head, the dot product of its two ends."""
    ends = at_targets.index_select(0, edges.targets()), at_sources.index_select(0, edges.sources)
    return torch.mul(*ends).unflatten(1, (heads, -1)).sum(2)


def head_sums(weights: Tensor, at_sources: Tensor, edges: Edges) -> Tensor:
    """Each target's sum of its sources, with a weight for each edge and head."""
    out = at_sources.new_zeros(edges.num_targets, at_sources.shape[1])
    return out.index_add(0, edges.targets(), _messages(weights, at_sources, edges.sources))


def head_scatter(weights: Tensor, at_targets: Tensor, edges: Edges, num_sources: int) -> Tensor:
    """The transpose of `head_sums`."""
    out = at_targets.new_zeros(num_sources, at_targets.shape[1])
    return out.index_add(0, edges.sources, _messages(weights, at_targets, edges.targets()))


def attend(scores: Tensor, values: Tensor, edges: Edges) -> tuple[Tensor, Tensor]:
    """`head_sums` by the softmax of `scores` over each target's edges, and that softmax."""
    targets, empty = edges.targets(), scores.new_zeros(edges.num_targets, scores.shape[1])
    places = targets[:, None].expand_as(scores)
    largest = empty.scatter_reduce(0, places, scores.detach(), "amax", include_self=False)
    powers = (scores - largest.index_select(0, targets)).exp()
    weights = powers / empty.index_add(0, targets, powers).index_select(0, targets)
    return head_sums(weights, values, edges), weights


def attend_backward(
    gradient: Tensor, result: Tensor, weights: Tensor, values: Tensor, edges: Edges
) -> Tensor:
    """The gradient of the scores. `result` and `weights` are what `attend` returned."""
    heads = weights.shape[1]
    means = (gradient * result).unflatten(1, (heads, -1)).sum(2).index_select(0, edges.targets())
    return weights * (head_dots(gradient, values, edges, heads) - means)


def relu_dropout(values: Tensor, nodes: Tensor, rate: float, key: int, first: int) -> None:
    """In place. The mask follows `key`, each row's node, and the column, counted from `first`."""
    values.relu_()
    if rate == 0:
        return
    columns = torch.arange(first, first + values.shape[1], dtype=torch.int32, device=values.device)
    kept = _noise(draw_each(key, nodes.long()), columns, MASK_BITS) >= mask_threshold(rate)
    values *= kept * (1 / (1 - rate))


def relu_dropout_backward(gradient: Tensor, result: Tensor, rate: float) -> Tensor:
    return gradient * ((result > 0) * (1 / (1 - rate)))


def quantize(rows: Tensor, bits: int) -> Tensor:
    """As bytes: a header, and each value as one of 2^bits steps. Half-bytes pair a row's halves.

    A value is rounded up with the chance that makes it unbiased. The random numbers follow from a
    hash of the row, so a row is always rounded alike. One that is not finite stays so.
    """
    words, levels = rows.view(torch.int32), 2**bits - 1
    columns = torch.arange(rows.shape[1], dtype=torch.int32, device=rows.device)
    keys = draw_each(0, ((words ^ words >> 15) * (2 * columns + 1)).sum(1).int().long())
    lowest, highest = (_ordered(own) for own in _ordered(words).aminmax(dim=1, keepdim=True))
    low = (lowest + (lowest >> 31 & 0xFFFF)) & -0x10000  # Both are rounded outwards.
    span = (highest.view(torch.float32) - low.view(torch.float32)) * (1 / levels)
    step = ((span.view(torch.int32) & 0x7FFFFFFF).clamp(LEAST_STEP, NAN) + 0xFFFF) & -0x10000
    fixed = (rows - low.view(torch.float32)) * (2**FRACTION_BITS / step.view(torch.float32))
    codes = (fixed.int() + _noise(keys, columns, FRACTION_BITS) >> FRACTION_BITS).clamp(0, levels)
    if bits == 4:
        first, second = functional.pad(codes, (0, len(columns) % 2)).chunk(2, 1)
        codes = first | second << 4
    return torch.cat([(step | low >> 16 & 0xFFFF).view(torch.uint8), codes.byte()], 1)


def dequantize(data: Tensor, width: int, bits: int) -> Tensor:
    header, codes = data[:, :HEADER_BYTES].int(), data[:, HEADER_BYTES:]
    low, step = (header[:, ::2] << 16 | header[:, 1::2] << 24).view(torch.float32).split(1, 1)
    if bits == 4:
        codes = torch.cat([codes & 15, codes >> 4], 1)[:, :width]
    return low + codes * step


def adam_step(values: Rows, state: Rows, gradients: Rows, lr: float) -> None:
    """Update the distinct `values` and their `state` where they lie."""
    gradient = _dense(gradients)
    first, second, steps = _dense(state).split([values.width, values.width, 1], dim=1)
    first = BETA1 * first + (1 - BETA1) * gradient
    second = BETA2 * second + (1 - BETA2) * gradient * gradient
    steps = steps + 1
    rate = lr / -torch.expm1(steps * math.log(BETA1))
    spread = (second / -torch.expm1(steps * math.log(BETA2))).sqrt() + EPSILON
    _assign(values, _dense(values) - rate * first / spread)
    _assign(state, torch.cat([first, second, steps], dim=1))


def sample_neighbors(frontiers: Sequence[Frontier], fanout: int) -> list[tuple[Tensor, Tensor]]:
    """Up to `fanout` in-neighbours of each node (all if it is -1), as int32 offsets and int64 ids.

    They are uniform and distinct, by Floyd's method. A node's choice depends on the key and its own
    id alone. Degrees must be below 2^31.
    """
    return [_floyd(*frontier, fanout) for frontier in frontiers]


def relabel(ids: Tensor, runs: Sequence[tuple[int, int]]) -> list[tuple[Tensor, Tensor]]:
    """For each run of `ids`: its distinct ids as they first appear, and each one's int32 place.

    A run is given by its length, and a limit that its ids are below.
    """
    return [_number(run) for run in ids.split([length for length, _ in runs])]


def lookup(keys: Tensor, bounds: Tensor, shift: int, ids: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each id's place in the sorted `keys` or -1, the ids with -1 for those found, and two counts.

    Those are of the ids found, and of the others that were not -1 before. `bounds` is the directory
    that `kernels.ids.find` describes.
    """
    places = torch.searchsorted(keys.long(), ids).clamp_(max=len(keys) - 1)
    found = keys[places] == ids
    missed = ids.masked_fill(found, -1)
    return places.masked_fill_(~found, -1), missed, torch.stack([found.sum(), (missed >= 0).sum()])


def overlay(index: Tensor, slots: Tensor, start: int) -> Tensor:
    """`index` as int64, with `start + slots` where those are not -1. `slots` may be shorter."""
    covered = torch.where(slots < 0, index[: len(slots)], slots.long() + start)
    return torch.cat([covered, index[len(slots) :].long()])


def _floyd(
    indptr: Tensor, indices: Tensor, nodes: Tensor, key: int, first: Tensor | None, fanout: int
) -> tuple[Tensor, Tensor]:
    starts = indptr[nodes].long()
    degrees = indptr[nodes + 1] - starts if first is None else first.long()
    counts = degrees if fanout < 0 else degrees.clamp(max=fanout)
    offsets = torch.cat([counts.new_zeros(1), counts.cumsum(0)])
    owner = torch.repeat_interleave(counts)
    positions = torch.arange(len(owner), device=nodes.device) - offsets[owner]

    crowded = counts < degrees
    if len(node_keys := draw_each(key, nodes[crowded])):
        chosen, spare = nodes.new_empty(len(node_keys), fanout), degrees[crowded] - fanout
        for j in range(fanout):
            pick = (draw_each(node_keys, nodes.new_full((), j)) >> 31) * (spare + j + 1) >> 32
            chosen[:, j] = torch.where((chosen[:, :j] == pick[:, None]).any(1), spare + j, pick)
        positions[crowded[owner]] = chosen.flatten()
    places = starts[owner] + positions
    return offsets.int(), indices[places].long() if first is None else places


def _number(ids: Tensor) -> tuple[Tensor, Tensor]:
    distinct, inverse = torch.unique(ids, return_inverse=True)
    first = torch.full_like(distinct, len(ids))
    first.scatter_reduce_(0, inverse, torch.arange(len(ids), device=ids.device), "amin")
    order = first.argsort()
    return distinct[order], order.argsort()[inverse].int()


def _noise(keys: Tensor, columns: Tensor, bits: int) -> Tensor:
    stride, one, two = (word - 2**32 for word in MURMUR)
    x = keys.int()[:, None] + columns * stride
    x = (x ^ (x >> 16) & 0xFFFF) * one
    x = (x ^ (x >> 13) & 0x7FFFF) * two
    return (x >> (32 - bits)) & (2**bits - 1)


def _ordered(words: Tensor) -> Tensor:
    """Between a float's bits and an integer that sorts as it does, with NaN at the ends."""
    return words ^ (words >> 31 & 0x7FFFFFFF)


def _dense(rows: Rows) -> Tensor:
    return gather(rows, torch.arange(len(rows), dtype=torch.int32, device=rows.device))


def _assign(rows: Rows, values: Tensor) -> None:
    local = rows.index.long()
    for buffer in rows.buffers:
        inside = (local >= 0) & (local < len(buffer))
        buffer[local[inside]] = values[inside]
        local = local - len(buffer)


def _messages(weights: Tensor, at_nodes: Tensor, ends: Tensor) -> Tensor:
    by_head = at_nodes.index_select(0, ends).unflatten(1, (weights.shape[1], -1))
    return (by_head * weights[..., None]).flatten(1)


def _send(out: Tensor, receivers: Tensor, dense: Tensor, senders: Tensor, weights: Tensor) -> None:
    step = max(1, _MOST_ELEMENTS // max(1, out.shape[1]))
    for run in (slice(start, start + step) for start in range(0, len(senders), step)):
        out.index_add_(0, receivers[run], dense.index_select(0, senders[run]) * weights[run, None])

"""Multi-head attention along edges: dot products, weighted sums, and their transpose."""

from typing import Any

import numpy as np
from torch import Tensor

from quietgnn.kernels import memory
from quietgnn.kernels.edges import Edges
from quietgnn.kernels.jit import kernel, run_split
from quietgnn.kernels.numba.sums import RUN, add_rows
from quietgnn.kernels.pointers import AHEAD, dot, floats_at, prefetch

Array = np.ndarray


def head_dots(at_targets: Tensor, at_sources: Tensor, edges: Edges, heads: int) -> Tensor:
    out = memory.empty(len(edges.sources), heads)
    _run(_dot_loop, edges.num_targets, at_sources, edges, at_targets, at_sources, out)
    return out


def head_sums(weights: Tensor, at_sources: Tensor, edges: Edges) -> Tensor:
    out = memory.empty(edges.num_targets, at_sources.shape[1])
    _run(_sum_loop, len(out), out, edges, weights, at_sources, out)
    return out


def head_scatter(weights: Tensor, at_targets: Tensor, edges: Edges, num_sources: int) -> Tensor:
    out = memory.zeros(num_sources, at_targets.shape[1])
    _run(_spread_loop, len(out), out, edges, weights, at_targets, out)
    return out


def attend(scores: Tensor, values: Tensor, edges: Edges) -> tuple[Tensor, Tensor]:
    weights = memory.empty(*scores.shape)
    _run(_subtract_largest, edges.num_targets, scores, edges, scores, weights)
    weights.exp_()
    _run(_normalize, edges.num_targets, scores, edges, weights)
    return head_sums(weights, values, edges), weights


def attend_backward(
    gradient: Tensor, result: Tensor, weights: Tensor, values: Tensor, edges: Edges
) -> Tensor:
    dots = head_dots(gradient, values, edges, weights.shape[1])
    _run(_through_softmax, edges.num_targets, weights, edges, gradient, result, weights, dots)
    return dots


def _run(loop: Any, count: int, as_wide_as: Tensor, edges: Edges, *tensors: Tensor) -> None:
    arrays = (tensor.detach().numpy() for tensor in (edges.offsets, edges.sources, *tensors))
    run_split(loop, count, len(edges.sources) * as_wide_as.shape[1], *arrays)


@kernel
def _subtract_largest(
    start: int, stop: int, offsets: Array, _: Array, scores: Array, out: Array
) -> None:
    for v in range(start, stop):
        for head in range(scores.shape[1]):
            largest = np.float32(-np.inf)
            for e in range(offsets[v], offsets[v + 1]):
                largest = max(largest, scores[e, head])
            for e in range(offsets[v], offsets[v + 1]):
                out[e, head] = scores[e, head] - largest


@kernel
def _normalize(start: int, stop: int, offsets: Array, _: Array, weights: Array) -> None:
    for v in range(start, stop):
        for head in range(weights.shape[1]):
            total = np.float32(0)
            for e in range(offsets[v], offsets[v + 1]):
                total += weights[e, head]
            for e in range(offsets[v], offsets[v + 1]):
                weights[e, head] /= total


@kernel
def _through_softmax(
    start: int,
    stop: int,
    offsets: Array,
    _: Array,
    gradient: Array,
    result: Array,
    weights: Array,
    dots: Array,
) -> None:
    heads = weights.shape[1]
    size = result.shape[1] // heads
    left, right = np.int64(gradient.ctypes.data), np.int64(result.ctypes.data)
    for v in range(start, stop):
        for head in range(heads):
            at = 4 * size * (v * heads + head)
            mean = dot(left + at, right + at, size)
            for e in range(offsets[v], offsets[v + 1]):
                dots[e, head] = weights[e, head] * (dots[e, head] - mean)


@kernel
def _dot_loop(
    start: int, stop: int, offsets: Array, sources: Array, own: Array, others: Array, out: Array
) -> None:
    stride, heads = 4 * own.shape[1], out.shape[1]
    size = own.shape[1] // heads
    own_base, base = np.int64(own.ctypes.data), np.int64(others.ctypes.data)
    for v in range(start, stop):
        for e in range(offsets[v], offsets[v + 1]):
            prefetch(base + stride * sources[min(e + AHEAD, len(sources) - 1)], stride)
            for head in range(heads):
                left, right = own_base + stride * v, base + stride * sources[e]
                out[e, head] = dot(left + 4 * size * head, right + 4 * size * head, size)


@kernel
def _add_weighted(target: int, row: int, weights: Array, e: int, size: int) -> None:
    for head in range(weights.shape[1]):
        weight = weights[e, head]
        into, part = floats_at(target + 4 * size * head), floats_at(row + 4 * size * head)
        for j in range(size):
            into[j] += weight * part[j]


@kernel
def _sum_loop(
    start: int, stop: int, offsets: Array, sources: Array, weights: Array, rows: Array, out: Array
) -> None:
    stride, size = 4 * out.shape[1], out.shape[1] // weights.shape[1]
    out_base, base = np.int64(out.ctypes.data), np.int64(rows.ctypes.data)
    parts, scales = np.empty(RUN, np.int64), np.empty(RUN, np.float32)
    for v in range(start, stop):
        begin, end = offsets[v], offsets[v + 1]
        for first in range(begin, max(end, begin + 1), RUN):  # With no edges, it writes zeros.
            count, fresh = np.int64(min(RUN, end - first)), np.int64(first == begin)
            for e in range(first + AHEAD, min(first + AHEAD + RUN, end + AHEAD, len(sources))):
                prefetch(base + stride * sources[np.uint64(e)], stride)
            for head in range(weights.shape[1]):
                for i in range(count):
                    parts[i] = base + stride * sources[np.uint64(first + i)] + 4 * size * head
                    scales[i] = weights[np.uint64(first + i), head]
                run = np.int64(parts.ctypes.data), np.int64(scales.ctypes.data), count, fresh
                add_rows(out_base + stride * v + 4 * size * head, run, size, scales)


@kernel
def _spread_loop(
    start: int, stop: int, offsets: Array, sources: Array, weights: Array, rows: Array, out: Array
) -> None:
    # A thread walks every edge but serves only its own sources, which keeps the edge order.
    stride, size = 4 * out.shape[1], out.shape[1] // weights.shape[1]
    out_base, base = np.int64(out.ctypes.data), np.int64(rows.ctypes.data)
    for v in range(len(offsets) - 1):
        for e in range(offsets[v], offsets[v + 1]):
            coming = sources[min(e + AHEAD, len(sources) - 1)]
            if start <= coming < stop:
                prefetch(out_base + stride * coming, stride)
            if start <= sources[e] < stop:
                _add_weighted(out_base + stride * sources[e], base + stride * v, weights, e, size)

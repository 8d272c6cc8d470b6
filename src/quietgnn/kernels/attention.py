"""Multi-head attention along edges. Only a number for each edge and head is ever stored.

Node tensors are [nodes, heads * size], and edge tensors [edges, heads]. Three loops serve both
operations in both directions: dot products along edges, weighted sums, and their transpose.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from quietgnn.kernels import memory
from quietgnn.kernels.aggregate import Edges
from quietgnn.kernels.jit import kernel, run_split
from quietgnn.kernels.pointers import AHEAD, dot, floats_at, prefetch


def attend(scores: Tensor, values: Tensor, edges: Edges) -> Tensor:
    """Each target's sum of its sources' `values`, weighted by the softmax of `scores`."""
    if scores.device.type != "cpu":
        return attend_twin(scores, values, edges)
    return _Attend.apply(scores.contiguous(), values.contiguous(), edges)


def attend_twin(scores: Tensor, values: Tensor, edges: Edges) -> Tensor:
    targets, heads = edges.targets(), scores.shape[1]
    empty = scores.new_zeros(edges.num_targets, heads)
    places = targets[:, None].expand_as(scores)
    largest = empty.scatter_reduce(0, places, scores.detach(), "amax", include_self=False)
    powers = (scores - largest.index_select(0, targets)).exp()
    weights = powers / empty.index_add(0, targets, powers).index_select(0, targets)
    messages = values.index_select(0, edges.sources).unflatten(1, (heads, -1)) * weights[..., None]
    out = values.new_zeros(edges.num_targets, values.shape[1])
    return out.index_add(0, targets, messages.flatten(1))


def edge_dot(queries: Tensor, keys: Tensor, edges: Edges, heads: int) -> Tensor:
    """For each edge and head, its target's query times its source's key."""
    if queries.device.type != "cpu":
        return edge_dot_twin(queries, keys, edges, heads)
    return _EdgeDot.apply(queries.contiguous(), keys.contiguous(), edges, heads)


def edge_dot_twin(queries: Tensor, keys: Tensor, edges: Edges, heads: int) -> Tensor:
    products = queries.index_select(0, edges.targets()) * keys.index_select(0, edges.sources)
    return products.unflatten(1, (heads, -1)).sum(2)


class _Attend(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, scores: Tensor, values: Tensor, edges: Edges) -> Tensor:
        weights = memory.empty(*scores.shape)
        _run(_subtract_largest, edges.num_targets, scores, edges, scores, weights)
        weights.exp_()
        _run(_normalize, edges.num_targets, scores, edges, weights)
        ctx.save_for_backward(weights, values)
        ctx.edges = edges
        return _sums(weights, values, edges)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (weights, values), edges = ctx.saved_tensors, ctx.edges
        gradient = gradient.contiguous()
        at_scores = _dots(gradient, values, edges, weights.shape[1])
        _run(_through_softmax, edges.num_targets, weights, edges, weights, at_scores)
        return at_scores, _spread(weights, gradient, edges, len(values)), None


class _EdgeDot(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, queries: Tensor, keys: Tensor, edges: Edges, heads: int) -> Tensor:
        ctx.save_for_backward(queries, keys)
        ctx.edges = edges
        return _dots(queries, keys, edges, heads)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (queries, keys), edges = ctx.saved_tensors, ctx.edges
        gradient = gradient.contiguous()
        return (
            _sums(gradient, keys, edges),
            _spread(gradient, queries, edges, len(keys)),
            None,
            None,
        )


def _dots(at_targets: Tensor, at_sources: Tensor, edges: Edges, heads: int) -> Tensor:
    out = memory.empty(len(edges.sources), heads)
    _run(_dot_loop, edges.num_targets, at_sources, edges, at_targets, at_sources, out)
    return out


def _sums(weights: Tensor, at_sources: Tensor, edges: Edges) -> Tensor:
    out = memory.zeros(edges.num_targets, at_sources.shape[1])
    _run(_sum_loop, len(out), out, edges, weights, at_sources, out)
    return out


def _spread(weights: Tensor, at_targets: Tensor, edges: Edges, num_sources: int) -> Tensor:
    out = memory.zeros(num_sources, at_targets.shape[1])
    _run(_spread_loop, len(out), out, edges, weights, at_targets, out)
    return out


def _run(loop: Any, count: int, as_wide_as: Tensor, edges: Edges, *tensors: Tensor) -> None:
    arrays = (tensor.detach().numpy() for tensor in (edges.offsets, edges.sources, *tensors))
    run_split(loop, count, len(edges.sources) * as_wide_as.shape[1], *arrays)


Array = np.ndarray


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
    start: int, stop: int, offsets: Array, _: Array, weights: Array, gradient: Array
) -> None:
    for v in range(start, stop):
        for head in range(weights.shape[1]):
            mean = np.float32(0)
            for e in range(offsets[v], offsets[v + 1]):
                mean += weights[e, head] * gradient[e, head]
            for e in range(offsets[v], offsets[v + 1]):
                gradient[e, head] = weights[e, head] * (gradient[e, head] - mean)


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
    for v in range(start, stop):
        for e in range(offsets[v], offsets[v + 1]):
            prefetch(base + stride * sources[min(e + AHEAD, len(sources) - 1)], stride)
            _add_weighted(out_base + stride * v, base + stride * sources[e], weights, e, size)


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

"""A sparse matrix, or its transpose, times a dense one."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from torch import Tensor

from quietgnn.kernels.edges import Edges
from quietgnn.kernels.jit import kernel, run_split
from quietgnn.kernels.numba.rows import edge_arrays
from quietgnn.kernels.pointers import AHEAD, floats_at, prefetch

_RUN = 16
"""Edges are taken this many at a time, and their rows asked for this many edges ahead."""


def spmm(out: Tensor, edges: Edges, dense: Tensor) -> None:
    """Each sum stays in registers while its edges go by."""
    arrays = edges.offsets.numpy(), edges.sources.numpy(), edges.coefficients().numpy()
    elements = len(edges.sources) * out.shape[1]
    run_split(_spmm, len(out), elements, *arrays, dense.data_ptr(), out.numpy())


def scatter(out: Tensor, edges: Edges, dense: Tensor) -> None:
    elements = len(edges.sources) * out.shape[1]
    run_split(_scatter, len(out), elements, dense.numpy(), *edge_arrays(edges), out.numpy())


def _adder(lanes: int) -> Any:
    """Makes `target[:lanes] += weights[e] * table[sources[e], :lanes]` for e in a range."""

    @intrinsic
    def add(typing_context: Any, target: Any, table: Any, stride: Any, edges: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            vector, word = ir.VectorType(ir.FloatType(), lanes), ir.IntType(32)
            sources, weights, count = cgutils.unpack_tuple(builder, arguments[3])
            sources = builder.inttoptr(sources, word.as_pointer())
            weights = builder.inttoptr(weights, ir.FloatType().as_pointer())
            place = builder.inttoptr(arguments[0], vector.as_pointer())
            total = cgutils.alloca_once_value(builder, builder.load(place, align=4))
            with cgutils.for_range(builder, count) as loop:
                source = builder.sext(builder.load(builder.gep(sources, [loop.index])), count.type)
                address = builder.add(arguments[1], builder.mul(source, arguments[2]))
                row = builder.load(builder.inttoptr(address, vector.as_pointer()), align=4)
                weight = builder.load(builder.gep(weights, [loop.index]))
                first = builder.insert_element(vector(None), weight, word(0))
                spread = builder.shuffle_vector(first, first, ir.VectorType(word, lanes)(None))
                builder.store(builder.fadd(builder.load(total), builder.fmul(spread, row)), total)
            builder.store(builder.load(total), place, align=4)
            return context.get_dummy_value()

        whole = types.int64
        return types.void(whole, whole, whole, types.UniTuple(whole, 3)), build

    return add


_add_16, _add_4, _add_1 = map(_adder, (16, 4, 1))


@kernel
def _spmm(
    start: int,
    stop: int,
    offsets: np.ndarray,
    sources: np.ndarray,
    weights: np.ndarray,
    table: int,
    out: np.ndarray,
) -> None:
    stride, last = 4 * out.shape[1], offsets[stop]
    by_16, by_4 = stride - stride % 64, stride - stride % 16
    sources_at, weights_at = np.int64(sources.ctypes.data), np.int64(weights.ctypes.data)
    for v in range(start, stop):
        target = np.int64(out.ctypes.data) + v * stride
        for first in range(offsets[v], offsets[v + 1], _RUN):
            count = min(_RUN, offsets[v + 1] - first)
            for e in range(first + _RUN, min(first + _RUN + count, last)):
                prefetch(table + stride * sources[np.uint64(e)], stride)
            edges = (sources_at + 4 * first, weights_at + 4 * first, np.int64(count))
            for at in range(0, by_16, 64):
                _add_16(target + at, table + at, stride, edges)
            for at in range(by_16, by_4, 16):
                _add_4(target + at, table + at, stride, edges)
            for at in range(by_4, stride, 4):
                _add_1(target + at, table + at, stride, edges)


@kernel
def _scatter(
    start: int,
    stop: int,
    gradient: np.ndarray,
    offsets: np.ndarray,
    sources: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
) -> None:
    # A thread walks every edge but serves only its own sources, which keeps the edge order.
    width, base = out.shape[1], np.int64(out.ctypes.data)
    for v in range(len(offsets) - 1):
        row = gradient[v]
        mean = np.float32(1) / np.float32(offsets[v + 1] - offsets[v])
        for e in range(offsets[v], offsets[v + 1]):
            coming = sources[min(e + AHEAD, len(sources) - 1)]
            if start <= coming < stop:
                prefetch(base + 4 * width * coming, 4 * width)
            if start <= sources[e] < stop:
                weight = weights[e] if len(weights) else mean
                target = floats_at(base + 4 * width * sources[e])
                for j in range(width):
                    target[j] += weight * row[j]

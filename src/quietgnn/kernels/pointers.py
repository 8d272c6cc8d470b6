"""Raw memory access for kernels, so that one compiled loop reads rows from any set of buffers."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from quietgnn.kernels.jit import c_function, is_amd, kernel

AHEAD = 16
"""How many rows ahead a loop asks for the row it will need. Random rows miss every cache."""

_LANES = 8
_CACHE_LINE = 64
_PREFETCH_LIMIT = 576  # Further into a row, the processor's own prefetcher has caught on.
_INTO_L1, _INTO_L2 = 3, 2  # On Intel's cores, more reads can be under way to the second cache.

memcpy = c_function("memcpy", 3)


@intrinsic
def floats_at(typing_context: Any, address: Any) -> Any:
    """Return the integer `address` as a float32 pointer."""
    pointer = types.CPointer(types.float32)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(pointer))

    return pointer(types.int64), build


@intrinsic
def widen(typing_context: Any, address: Any, position: Any, like: Any) -> Any:
    """Return number `position` of the row at `address`, as float32.

    The row has the type of the array `like`. Numba has no float16, so uint16 stands for it.
    """

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        stored = ir.HalfType() if like.dtype == types.uint16 else context.get_data_type(like.dtype)
        row = builder.inttoptr(arguments[0], stored.as_pointer())
        value = builder.load(builder.gep(row, [arguments[1]]))
        if like.dtype == types.float32:
            return value
        convert = builder.sitofp if like.dtype == types.int8 else builder.fpext
        return convert(value, ir.FloatType())

    return types.float32(types.int64, types.int64, like), build


@kernel
def dot(left: int, right: int, size: int) -> np.float32:
    """Return the dot product of the `size` floats at two addresses, added in a fixed order."""
    total = np.float32(0)
    whole = size - size % _LANES
    for j in range(0, whole, _LANES):
        total += _dot_lanes(left + 4 * j, right + 4 * j)
    for j in range(whole, size):
        total += floats_at(left)[j] * floats_at(right)[j]
    return total


@intrinsic
def _dot_lanes(typing_context: Any, left: Any, right: Any) -> Any:
    """Return the dot product of the `_LANES` floats at two addresses, in vector registers."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = ir.VectorType(ir.FloatType(), _LANES).as_pointer()
        factors = [
            builder.load(builder.inttoptr(address, pointer), align=4) for address in arguments
        ]
        lanes = builder.fmul(*factors)
        while lanes.type.count > 1:  # Add the upper half of the lanes to the lower.
            half = lanes.type.count // 2
            indices = ir.VectorType(ir.IntType(32), half)
            lower = builder.shuffle_vector(lanes, lanes, indices(list(range(half))))
            upper = builder.shuffle_vector(lanes, lanes, indices(list(range(half, 2 * half))))
            lanes = builder.fadd(lower, upper)
        return builder.extract_element(lanes, ir.IntType(32)(0))

    return types.float32(types.int64, types.int64), build


@intrinsic
def _prefetch_line(typing_context: Any, address: Any) -> Any:
    """Start loading the cache line at `address`, by LLVM's prefetch instruction."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        read = word(0)
        level = word(_INTO_L1 if is_amd() else _INTO_L2)
        data = word(1)
        builder.call(
            function, [builder.inttoptr(arguments[0], cgutils.voidptr_t), read, level, data]
        )
        return context.get_dummy_value()

    return types.void(types.int64), build


@kernel
def prefetch(address: int, size: int) -> None:
    """Start loading `size` bytes at `address`, without waiting for them."""
    for line in range(address & -_CACHE_LINE, address + min(size, _PREFETCH_LIMIT), _CACHE_LINE):
        _prefetch_line(line)

"""Raw memory access for kernels, so that one compiled loop reads rows from any set of buffers."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from quietgnn.kernels.jit import kernel

AHEAD = 8
"""How many rows ahead a loop asks for the row it will need. Random rows miss every cache."""

_CACHE_LINE = 64
_PREFETCH_LIMIT = 576  # Further into a row, the processor's own prefetcher has caught on.


@intrinsic
def floats_at(typing_context: Any, address: Any) -> Any:
    """`address` as a float32 pointer."""
    pointer = types.CPointer(types.float32)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(pointer))

    return pointer(types.int64), build


@intrinsic
def _prefetch_line(typing_context: Any, address: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        read, into_l2, data = word(0), word(2), word(1)
        builder.call(
            function, [builder.inttoptr(arguments[0], cgutils.voidptr_t), read, into_l2, data]
        )
        return context.get_dummy_value()

    return types.void(types.int64), build


@kernel
def prefetch(address: int, size: int) -> None:
    """Start loading `size` bytes at `address`, without waiting for them."""
    for line in range(address & -_CACHE_LINE, address + min(size, _PREFETCH_LIMIT), _CACHE_LINE):
        _prefetch_line(line)

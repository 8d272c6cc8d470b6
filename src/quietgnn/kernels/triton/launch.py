"""How Triton's kernels are tiled and started: compiled on a GPU, and interpreted on the CPU."""

import inspect
import threading
from collections.abc import Callable
from typing import Any
from unittest import mock

import numpy as np
import torch
import triton
import triton.language as tl
from triton.runtime.interpreter import InterpretedFunction
from triton.runtime.jit import JITFunction

TILE_ELEMENTS = {"cuda": 1 << 11, "cpu": 1 << 19}
"""A GPU keeps a tile in registers. The interpreter's time goes by programs, so it gets few."""
ID_ELEMENTS = 4
"""What one id takes of a tile, with its 64-bit addresses."""
_MOST_COLUMNS = 128
_interpreter = threading.Lock()


def kernel(function: Callable[..., Any]) -> Any:
    """Sizes and keys change with every batch, so none of them makes a variant of its own."""
    parameters = inspect.signature(function).parameters.values()
    numbers = [own.name for own in parameters if own.annotation in (tl.int32, tl.int64)]
    return triton.jit(function, do_not_specialize=numbers)


def padded(size: int) -> int:
    """The next power of two, as each side of a tile must be."""
    return 1 << max(0, size - 1).bit_length()


def column_tile(width: int) -> int:
    return min(padded(width), _MOST_COLUMNS)


def launch(
    function: Any,
    device: torch.device,
    grid: tuple[int, int],
    row_elements: int,
    *arguments: Any,
    **constants: Any,
) -> None:
    """Cover `grid[0]` rows, each `grid[1]` times. One row takes `row_elements` of a tile.

    The function's first parameter is given the number of rows, and `ROWS` how many a program has.
    """
    count, repeats = grid
    if count == 0 or repeats == 0:
        return
    rows = max(1, TILE_ELEMENTS[device.type] // row_elements)
    if device.type == "cuda":
        with torch.cuda.device(device):  # Triton takes the thread's, which in a new one is card 0.
            function[-(-count // rows), repeats](count, *arguments, **constants, ROWS=rows)
    else:
        rows = min(rows, padded(count))
        _interpret(
            function, (-(-count // rows), repeats), count, *arguments, **constants, ROWS=rows
        )


def _interpret(function: Any, grid: tuple[int, int], *arguments: Any, **constants: Any) -> None:
    """What TRITON_INTERPRET=1 does, but for one call: that must be set before Triton is imported.

    The interpreter rewrites Triton's own modules while it runs, so they are put back.
    """

    def call(inner: Any, *arguments: Any, **options: Any) -> Any:
        return InterpretedFunction(inner.fn)(*arguments, **options)

    with (
        _interpreter,
        mock.patch.dict(vars(tl.core)),
        mock.patch.object(JITFunction, "__call__", call),
        np.errstate(all="ignore"),  # Lanes that are masked out compute too.
    ):
        InterpretedFunction(function.fn)[grid](*arguments, **constants)

"""How CPU kernels are compiled and spread over threads."""

import ctypes
from collections.abc import Callable
from functools import cache
from itertools import pairwise
from typing import Any, ParamSpec, TypeVar, cast

import numba
import torch

P = ParamSpec("P")
R = TypeVar("R")

# Below this many elements a thread, handing it the work costs more than it saves.
_ELEMENTS_PER_THREAD = 1 << 18
_Work = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Compile `function` at its first use, cached on disk. The compiled code releases the GIL."""
    return cast("Callable[P, R]", numba.njit(nogil=True, cache=True, error_model="numpy")(function))


def c_function(name: str, arguments: int) -> Callable[..., int]:
    """Return a function of the C library, for kernels to call. Its values are machine words."""
    signature = numba.int64(*[numba.int64] * arguments)
    return cast("Callable[..., int]", numba.types.ExternalFunction(name, signature))


def is_amd() -> bool:
    """Return whether this machine's processor is one of AMD's."""
    return "AMD" in torch.cpu.get_capabilities()["cpu_name"]


def run_split(loop: Callable[..., None], count: int, elements: int, *arguments: Any) -> None:
    """Call `loop(start, stop, *arguments)` on ranges that tile `count`, on torch's threads.

    Args:
        loop: A compiled function. Different ranges must write to different memory.
        count: The number of items, such as rows, that are shared out.
        elements: The size of the whole job, which decides how many threads are worth using.
        arguments: The further arguments of every call.
    """
    threads = torch.get_num_threads()
    parts = min(threads, elements // _ELEMENTS_PER_THREAD)
    if parts <= 1:
        loop(0, count, *arguments)
        return
    cuts = [count * part // parts for part in range(parts + 1)]
    ranges = iter(list(pairwise(cuts)))  # Each thread takes the next range from this iterator.
    outcomes: list[BaseException | None] = []

    def work(_: object) -> None:
        try:
            for bounds in ranges:
                loop(*bounds, *arguments)
                outcomes.append(None)
        except BaseException as error:  # It cannot pass through OpenMP's frames.
            outcomes.append(error)

    _openmp_parallel()(_Work(work), None, threads, 0)
    if failure := next(filter(None, outcomes), None):
        raise failure
    if len(outcomes) < parts:  # Ctrl-C, just as a thread came in.
        raise KeyboardInterrupt


@cache
def _openmp_parallel() -> Any:
    """Return OpenMP's call that runs a function on each of torch's threads, and waits for all.

    Those threads spin for milliseconds after each of torch's operations, so a pool of ours would
    find the cores taken. Every OpenMP runtime on Linux has this entry point.
    """
    return ctypes.CDLL(torch._C.__file__).GOMP_parallel

"""How kernels are compiled and spread over threads."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from itertools import pairwise
from typing import Any, ParamSpec, TypeVar, cast

import numba
import torch

P = ParamSpec("P")
R = TypeVar("R")

# Below this many elements a thread, waking the thread costs more than it saves.
_ELEMENTS_PER_THREAD = 1 << 20


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Compile on first use and keep the result on disk. The compiled code releases the GIL."""
    return cast("Callable[P, R]", numba.njit(nogil=True, cache=True, error_model="numpy")(function))


def run_split(loop: Callable[..., None], count: int, elements: int, *arguments: Any) -> None:
    """Call `loop(start, stop, *arguments)` on ranges that tile `count`, on torch's thread count.

    `elements` is the size of the whole job. Different ranges must write to different memory.
    """
    threads = max(1, min(torch.get_num_threads(), elements // _ELEMENTS_PER_THREAD))
    own, *others = pairwise(count * part // threads for part in range(threads + 1))
    pending = [_pool().submit(loop, *bounds, *arguments) for bounds in others]
    try:
        loop(*own, *arguments)
    finally:
        wait(pending)  # The loops hold raw addresses: none may outlive the caller's tensors.
    for future in pending:
        future.result()


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="quietgnn-kernel")

"""Buffers that are cheap to touch for the first time."""

import ctypes
import math
import mmap
import platform
import warnings
import weakref
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue

import numpy as np
import torch
from torch import Tensor

_ALIGNMENT = 64  # BLAS rounds differently at different alignments, and losses must not.
_LEAST_HUGE_BYTES = 1 << 22
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -3, -4, -8
"""The numbers of glibc's settings, from malloc.h."""
_USUAL_MMAP_MAX = 1 << 16
"""glibc's default for the number of blocks that may have a mapping each."""
_USUAL_MMAP_THRESHOLD = 1 << 25
"""The size that glibc's threshold for such blocks rises to, once large ones are freed."""
HOST = torch.device("cpu")
KEEP_FREED_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**40)}
"""The environment that gives another program the setting of `keep_freed_memory`."""


def keep_freed_memory() -> None:
    """From now on, have glibc reuse large blocks and not hand them back to the system.

    Otherwise every step faults its temporaries in anew. With another C library, does nothing.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, -1)


def return_freed_memory(at_once: bool = False) -> None:
    """Undo `keep_freed_memory`, and hand back to the system what it has kept.

    With `at_once`, every large block from now on goes back as it is freed, and leaves no hole.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        threshold = _LEAST_HUGE_BYTES if at_once else _USUAL_MMAP_THRESHOLD
        libc.mallopt(_M_MMAP_MAX, _USUAL_MMAP_MAX)
        libc.mallopt(_M_MMAP_THRESHOLD, threshold)
        libc.mallopt(_M_TRIM_THRESHOLD, 2 * threshold)
        libc.malloc_trim(0)


def share_one_heap() -> None:
    """Have all threads allocate from glibc's main heap. Call this before any thread starts.

    A thread's separate heap would give large blocks back in spite of `keep_freed_memory`.
    """
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def empty(*shape: int, device: torch.device = HOST) -> Tensor:
    """Return an uninitialised float32 tensor.

    A large one on the host comes from NumPy, which asks for huge pages where torch does not.
    """
    if device != HOST or 4 * math.prod(shape) < _LEAST_HUGE_BYTES:
        return torch.empty(shape, dtype=torch.float32, device=device)
    return _aligned(np.empty, shape)


def zeros(*shape: int, device: torch.device = HOST) -> Tensor:
    """Return a float32 tensor of zeros. On the host, its pages cost nothing until touched."""
    return _aligned(np.zeros, shape) if device == HOST else empty(*shape, device=device).zero_()


def paged_zeros(rows: int, width: int, dtype: torch.dtype = torch.float32) -> Tensor:
    """Return a [rows, width] matrix of zeros that shares its pages with nothing else.

    So it can be pinned, and the pages go back to the system when it is freed.
    """
    if rows * width == 0:
        return torch.empty(rows, width, dtype=dtype)
    pages = _private_pages(dtype.itemsize * rows * width)
    return torch.frombuffer(pages, dtype=dtype).view(rows, width)


class BufferPool:
    """Large buffers of changing sizes, each of which is used again once nothing refers to it.

    In a heap that keeps freed memory, such buffers would leave holes of several times their size.
    """

    def __init__(self) -> None:
        self._free: SimpleQueue[mmap.mmap] = SimpleQueue()

    def take(self, size: int) -> np.ndarray:
        """Return `size` uninitialised bytes. Any thread may call this."""
        if size < _LEAST_HUGE_BYTES:
            return np.empty(size, np.uint8)
        pages = None
        with suppress(Empty):
            pages = self._free.get_nowait()
        if pages is None or len(pages) < size:
            pages = _private_pages(2 * size)  # Those that are never touched cost nothing.
        buffer = np.frombuffer(pages, np.uint8, size)
        weakref.finalize(buffer, self._free.put, pages)
        return buffer


def _private_pages(size: int) -> mmap.mmap:
    pages = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    with suppress(OSError):  # The kernel may have no huge pages.
        pages.madvise(mmap.MADV_HUGEPAGE)
    return pages


def _aligned(allocate: Callable[..., np.ndarray], shape: tuple[int, ...]) -> Tensor:
    """Return a float32 tensor at an aligned address, in memory from NumPy's `allocate`."""
    size = 4 * math.prod(shape)
    if size == 0:
        return torch.empty(shape, dtype=torch.float32)
    raw = allocate(size + _ALIGNMENT, np.uint8)
    start = -raw.ctypes.data % _ALIGNMENT
    return torch.from_numpy(raw[start : start + size].view(np.float32).reshape(shape))


def meta_rows(count: int, width: int, dtype: np.dtype) -> Tensor:
    """Return a [count, width] table that has a size, but takes no memory."""
    return torch.empty(count, width, dtype=getattr(torch, dtype.name), device="meta")


def as_tensor(array: np.ndarray) -> Tensor:
    """Return a tensor over the memory of `array`, which may be a read-only file map."""
    if array.flags.writeable:
        return torch.from_numpy(array)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        return torch.from_numpy(array)

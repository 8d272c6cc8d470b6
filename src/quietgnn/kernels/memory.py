"""Host buffers that are cheap to touch for the first time."""

import math
import warnings
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

_ALIGNMENT = 64  # BLAS rounds differently at different alignments, and losses must not.


def empty(*shape: int) -> Tensor:
    """An uninitialised float32 tensor. NumPy asks for huge pages, which torch does not."""
    return _aligned(np.empty, shape)


def zeros(*shape: int) -> Tensor:
    return _aligned(np.zeros, shape)


def _aligned(allocate: Callable[..., np.ndarray], shape: tuple[int, ...]) -> Tensor:
    size = 4 * math.prod(shape)
    if size == 0:
        return torch.empty(shape)
    raw = allocate(size + _ALIGNMENT, np.uint8)
    start = -raw.ctypes.data % _ALIGNMENT
    return torch.from_numpy(raw[start : start + size].view(np.float32).reshape(shape))


def as_tensor(array: np.ndarray) -> Tensor:
    """A tensor over `array`'s memory, which may be a read-only file map."""
    if array.flags.writeable:
        return torch.from_numpy(array)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        return torch.from_numpy(array)

"""Counter-based random numbers: each is a pure function of a key and a counter."""

import hashlib

import numpy as np
import torch
from torch import Tensor

from quietgnn.kernels.constants import MURMUR, SPLITMIX
from quietgnn.kernels.jit import kernel

_STRIDE, _FIRST, _SECOND = SPLITMIX
_COLUMN_STRIDE, _THIRD, _FOURTH = MURMUR


def derive_key(*parts: int | str) -> int:
    """A 63-bit key that names one stream of numbers."""
    digest = hashlib.blake2b("\0".join(map(str, parts)).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little") >> 1


@kernel
def draw(key: int, counter: int) -> int:
    """Number `counter` of the stream `key`: 63 random bits, which can serve as a key in turn."""
    x = np.uint64(key) + np.uint64(counter) * np.uint64(_STRIDE)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(_FIRST)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(_SECOND)
    return np.int64((x ^ (x >> np.uint64(31))) >> np.uint64(1))  # type: ignore[return-value]


@kernel
def noise(key: int, column: int, bits: int) -> np.uint32:
    """Up to 32 random bits for a row's column. Unlike `draw`, a loop over it vectorises."""
    word = np.uint32
    x = word(word(key) + word(column) * word(_COLUMN_STRIDE))
    x = word(word(x ^ (x >> word(16))) * word(_THIRD))
    x = word(word(x ^ (x >> word(13))) * word(_FOURTH))
    return word(x >> word(32 - bits))


def draw_each(key: int | Tensor, counter: Tensor) -> Tensor:
    """`draw` in plain PyTorch, for tensors of keys or counters."""
    x = key + counter * _signed(_STRIDE)
    x = (x ^ _shift(x, 30)) * _signed(_FIRST)
    x = (x ^ _shift(x, 27)) * _signed(_SECOND)
    return _shift(x ^ _shift(x, 31), 1)


def shuffled(ids: np.ndarray, key: int) -> np.ndarray:
    """`ids` in a random order that no library version or platform changes."""
    ranks = draw_each(key, torch.from_numpy(ids.astype(np.int64)))
    return ids[torch.argsort(ranks, stable=True).numpy()]


def _signed(word: int) -> int:
    return word - (1 << 64)


def _shift(x: Tensor, bits: int) -> Tensor:
    """A logical shift: torch has only the arithmetic one."""
    return (x >> bits) & ((1 << (64 - bits)) - 1)

"""Rows to and from 4 or 8 bits a value, each in one pass over memory."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from quietgnn.kernels import memory
from quietgnn.kernels.constants import FRACTION_BITS, HEADER_BYTES, LEAST_STEP, NAN, code_bytes
from quietgnn.kernels.jit import kernel, run_split
from quietgnn.kernels.random import draw, noise

_ONE = np.float32(2**FRACTION_BITS)


def quantize(rows: Tensor, bits: int) -> Tensor:
    out = torch.empty(len(rows), HEADER_BYTES + code_bytes(rows.shape[1], bits), dtype=torch.uint8)
    arrays = rows.numpy(), rows.view(torch.int32).numpy(), out.numpy()
    run_split(_quantize, len(rows), rows.numel(), *arrays, 2**bits - 1)
    return out


def dequantize(data: Tensor, width: int, bits: int) -> Tensor:
    out = memory.empty(len(data), width)
    run_split(_dequantize, len(data), out.numel(), data.numpy(), out.numpy(), 2**bits - 1)
    return out


@kernel
def _ordered(word: Any) -> Any:
    return np.int32(word ^ (word >> 31 & 0x7FFFFFFF))


@kernel
def _float(word: Any) -> Any:
    return np.int32(word).view(np.float32)


@kernel
def _quantize(
    start: int, stop: int, rows: np.ndarray, words: np.ndarray, out: np.ndarray, levels: int
) -> None:
    width, size = rows.shape[1], out.shape[1] - HEADER_BYTES
    codes, top = np.zeros(2 * size, np.uint8), np.int32(levels)
    for i in range(start, stop):
        row, own = rows[i], words[i]
        lowest, highest, digest = _ordered(own[0]), _ordered(own[0]), np.int32(0)
        for j in range(width):
            lowest, highest = min(lowest, _ordered(own[j])), max(highest, _ordered(own[j]))
            digest = np.int32(digest + np.int32(own[j] ^ own[j] >> 15) * np.int32(2 * j + 1))
        lowest, key = _ordered(lowest), draw(0, int(digest))
        low = (lowest + (lowest >> 31 & 0xFFFF)) & -0x10000
        span = np.float32((_float(_ordered(highest)) - _float(low)) * np.float32(1 / levels))
        step = (
            min(max(int(span.view(np.int32)) & 0x7FFFFFFF, LEAST_STEP), NAN) + 0xFFFF
        ) & -0x10000
        base, scale = _float(low), _ONE / _float(step)
        for j in range(width):
            fixed = np.int32((row[j] - base) * scale) + np.int32(noise(key, j, FRACTION_BITS))
            codes[j] = min(max(np.int32(np.int32(fixed) >> FRACTION_BITS), np.int32(0)), top)
        packed, upper = out[i, HEADER_BYTES:], codes[size:]
        out[i, 0], out[i, 1], out[i, 2], out[i, 3] = low >> 16, low >> 24, step >> 16, step >> 24
        for j in range(size):
            packed[j] = codes[j] | upper[j] << 4


@kernel
def _dequantize(start: int, stop: int, data: np.ndarray, out: np.ndarray, levels: int) -> None:
    size = data.shape[1] - HEADER_BYTES
    for i in range(start, stop):
        header, packed, row, upper = data[i], data[i, HEADER_BYTES:], out[i], out[i, size:]
        low = _float(np.int64(header[0]) << 16 | np.int64(header[1]) << 24)
        step = _float(np.int64(header[2]) << 16 | np.int64(header[3]) << 24)
        for j in range(size):
            row[j] = low + np.float32(np.int32(packed[j] & levels)) * step
        for j in range(len(upper)):
            upper[j] = low + np.float32(np.int32(packed[j] >> 4)) * step

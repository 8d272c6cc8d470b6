"""Non-negative integers in as few bytes as they need: seven bits a byte, low bits first."""

import numpy as np

from quietgnn.kernels.jit import kernel


@kernel
def pack(values: np.ndarray) -> np.ndarray:
    out = np.empty(9 * len(values), np.uint8)
    size = 0
    for value in values:
        while value >= 128:
            out[size] = value & 127 | 128
            size += 1
            value >>= 7
        out[size] = value
        size += 1
    return out[:size]


@kernel
def unpack(data: np.ndarray) -> np.ndarray:
    values = np.empty(len(data), np.int64)
    count, value, shift = 0, 0, 0
    for byte in data:
        value |= (byte & 127) << shift
        shift += 7
        if byte < 128:
            values[count] = value
            count, value, shift = count + 1, 0, 0
    return values[:count]

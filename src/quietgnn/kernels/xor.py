"""Ranges of raw bytes, copied or XORed in bulk."""

import numpy as np

from quietgnn.kernels.jit import kernel


@kernel
def xor_ranges(
    out: np.ndarray,
    places: np.ndarray,
    table: np.ndarray,
    rows: np.ndarray,
    starts: np.ndarray,
    sizes: np.ndarray,
) -> None:
    """XOR into `out`, at each of `places`, a range of the bytes of `table[rows]` end to end."""
    width = table.shape[1]
    for i in range(len(places)):
        done = 0
        while done < sizes[i]:
            row, offset = divmod(starts[i] + done, width)
            count = min(width - offset, sizes[i] - done)
            target = out[places[i] + done : places[i] + done + count]
            source = table[rows[row]][offset : offset + count]
            for j in range(len(target)):
                target[j] ^= source[j]
            done += count


@kernel
def take_ranges(data: np.ndarray, starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Those ranges of `data`, end to end."""
    out, done = np.empty(sizes.sum(), np.uint8), 0
    for i in range(len(starts)):
        target, source = out[done : done + sizes[i]], data[starts[i] : starts[i] + sizes[i]]
        for j in range(len(target)):
            target[j] = source[j]
        done += sizes[i]
    return out

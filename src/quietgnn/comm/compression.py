"""Zstandard, for messages that are sparse or skewed. It is never allowed to make one longer."""

import numpy as np
import pyarrow as pa


def compress(data: np.ndarray) -> tuple[np.ndarray, int]:
    """The bytes to send, and their number, which is negated if they are compressed."""
    packed = np.frombuffer(pa.Codec("zstd", 1).compress(data), np.uint8) if len(data) else data
    return (packed, -len(packed)) if len(packed) < len(data) else (data, len(data))


def decompress(data: np.ndarray, size: int) -> np.ndarray:
    if size >= 0:
        return data
    return np.frombuffer(pa.input_stream(pa.py_buffer(data), "zstd").read_buffer(), np.uint8)

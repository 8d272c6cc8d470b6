"""Temporary files of stored rows. They have no names, so no crash leaves one behind."""

import os
import tempfile
import weakref
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from quietgnn.comm.peers import Peers
from quietgnn.storage.capacity import require_disk


def mapped_zeros(
    shape: tuple[int, int], dtype: np.dtype, folder: Path, sharers: Peers
) -> np.ndarray:
    """Return a matrix of zeros that is mapped from a file in `folder`. Collective over `sharers`.

    Those of the `sharers` that are on one machine get the same matrix.
    """
    size = shape[0] * shape[1] * dtype.itemsize
    if size == 0:
        return np.zeros(shape, dtype)
    creator, path = sharers.machine_ranks[0], ""
    with ExitStack() as stack:
        if sharers.rank == creator:
            require_disk(folder, size, "stored sums")
            folder.mkdir(parents=True, exist_ok=True)
            file = stack.enter_context(tempfile.TemporaryFile(dir=folder))
            os.posix_fallocate(file.fileno(), 0, size)  # A mapped write to a full disk is fatal.
            path = f"/proc/{os.getpid()}/fd/{file.fileno()}"
        descriptor = os.open(sharers.share(path)[creator], os.O_RDWR)
        sharers.barrier()  # The path must stay valid until every rank has opened it.
    # Rows that stay on disk are read by this path, so it must last as long as the matrix.
    mapped = np.memmap(f"/proc/self/fd/{descriptor}", dtype, "r+", shape=shape)
    weakref.finalize(mapped, os.close, descriptor)
    return np.asarray(mapped)

"""Host memory that all ranks of a machine can write, and that no crash leaves behind."""

import contextlib
import mmap
import os
import tempfile
from collections.abc import Iterator

import torch
from torch import Tensor

from quietgnn.comm.peers import Peers
from quietgnn.kernels import memory


def shared_zeros(peers: Peers, rows: int, width: int) -> Tensor:
    """One float32 matrix of zeros for all ranks of a machine. Collective."""
    if peers.size == 1 or rows == 0:
        return memory.paged_zeros(rows, width)
    size, maker = 4 * rows * width, peers.neighbors[0]
    with _nameless_file(size) if peers.rank == maker else contextlib.nullcontext("") as path:
        with open(peers.share(path)[maker], "r+b") as file:
            mapping = mmap.mmap(file.fileno(), size)
        peers.barrier()
    return torch.frombuffer(mapping, dtype=torch.float32).view(rows, width)


@contextlib.contextmanager
def _nameless_file(size: int) -> Iterator[str]:
    """A path by which other processes can open a file that vanishes with its last user."""
    if hasattr(os, "memfd_create") and os.path.isdir("/proc/self/fd"):
        # Unlike a file in /dev/shm, it has no name to leak and no container limit to hit.
        with open(os.memfd_create("quietgnn"), "r+b") as file:
            file.truncate(size)
            yield f"/proc/{os.getpid()}/fd/{file.fileno()}"
    else:
        with tempfile.NamedTemporaryFile(prefix="quietgnn-") as named:
            named.truncate(size)
            yield named.name

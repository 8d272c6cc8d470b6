"""Makes the tables of embeddings. Their first values depend on neither the ranks nor the home."""

import contextlib
import mmap
import os
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from quietgnn.comm.peers import Peers
from quietgnn.graph.disk import row_chunks
from quietgnn.kernels import memory
from quietgnn.kernels.random import derive_key

_INIT_RANGE = 0.1
"""Initial values are uniform between minus and plus this."""


@dataclass(frozen=True)
class InitialRows:
    """The learned rows' first values: random, but zeros for nodes that training never sees."""

    seed: int
    unseen: Mapping[str, np.ndarray] = field(default_factory=dict)
    """A mask of the nodes that get zeros, for each type that may have any."""

    def fill_table(self, table: Tensor, name: str, part: int, parts: int) -> None:
        """Write share number `part` of a type's table, which `parts` processes fill together."""
        for chunk in list(row_chunks(*table.shape))[part::parts]:
            table[chunk] = self._values(name, chunk, table.shape[1])

    def fill_shard(self, shard: Tensor, members: np.ndarray, name: str, count: int) -> None:
        """Write into `shard` the values that its rows have in the whole table.

        Args:
            shard: [len(members), width], filled in place.
            members: The ascending ids of the shard's rows.
            name: The node type.
            count: The number of rows in the whole table.
        """
        for chunk in row_chunks(count, shard.shape[1]):
            start, stop = np.searchsorted(members, [chunk.start, chunk.stop])
            if stop > start:
                rows = torch.from_numpy(members[start:stop] - chunk.start)
                shard[start:stop] = self._values(name, chunk, shard.shape[1])[rows]

    def _values(self, name: str, chunk: slice, width: int) -> Tensor:
        """Draw the rows `chunk` of a type's table, from a generator that is the chunk's alone."""
        generator = torch.Generator().manual_seed(derive_key(self.seed, name, chunk.start))
        rows = memory.empty(chunk.stop - chunk.start, width)
        rows.uniform_(-_INIT_RANGE, _INIT_RANGE, generator=generator)
        if name in self.unseen:
            rows[torch.from_numpy(self.unseen[name][chunk])] = 0
        return rows


def shared_zeros(peers: Peers, rows: int, width: int) -> Tensor:
    """Return a float32 matrix of zeros that all ranks of a machine share. Collective.

    No crash leaks its memory.
    """
    if peers.size == 1 or rows == 0:
        return memory.paged_zeros(rows, width)
    num_bytes = 4 * rows * width
    creator = peers.machine_ranks[0]
    with _nameless_file(num_bytes) if peers.rank == creator else contextlib.nullcontext("") as path:
        with open(peers.share(path)[creator], "r+b") as file:
            mapping = mmap.mmap(file.fileno(), num_bytes)
        peers.barrier()  # The path must stay valid until every rank has opened it.
    return torch.frombuffer(mapping, dtype=torch.float32).view(rows, width)


@contextlib.contextmanager
def _nameless_file(size: int) -> Iterator[str]:
    """Yield a path by which other processes can open a file that vanishes with its last user."""
    if hasattr(os, "memfd_create") and os.path.isdir("/proc/self/fd"):
        # Unlike a file in /dev/shm, it has no name to leak and no container limit to hit.
        with open(os.memfd_create("quietgnn"), "r+b") as file:
            file.truncate(size)
            yield f"/proc/{os.getpid()}/fd/{file.fileno()}"
    else:
        with tempfile.NamedTemporaryFile(prefix="quietgnn-") as named:
            named.truncate(size)
            yield named.name

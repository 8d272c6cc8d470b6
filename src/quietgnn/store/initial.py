"""The values that embeddings start from. They depend on neither the ranks nor the home."""

import numpy as np
import torch
from torch import Tensor

from quietgnn.graph.disk import row_chunks
from quietgnn.kernels import memory
from quietgnn.kernels.random import derive_key

_RANGE = 0.1


def fill_table(table: Tensor, name: str, seed: int, part: int, parts: int) -> None:
    """One of several processes' share of a whole table."""
    for chunk in list(row_chunks(*table.shape))[part::parts]:
        table[chunk] = _values(name, chunk, table.shape[1], seed)


def fill_shard(shard: Tensor, members: np.ndarray, name: str, count: int, seed: int) -> None:
    """The rows `members` of a table of `count`."""
    for chunk in row_chunks(count, shard.shape[1]):
        start, stop = np.searchsorted(members, [chunk.start, chunk.stop])
        if stop > start:
            rows = torch.from_numpy(members[start:stop] - chunk.start)
            shard[start:stop] = _values(name, chunk, shard.shape[1], seed)[rows]


def _values(name: str, chunk: slice, width: int, seed: int) -> Tensor:
    generator = torch.Generator().manual_seed(derive_key(seed, name, chunk.start))
    rows = memory.empty(chunk.stop - chunk.start, width)
    return rows.uniform_(-_RANGE, _RANGE, generator=generator)

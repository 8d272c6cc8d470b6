"""A fixed set of rows, kept on the device in front of another table.

No copy is ever stale when it is read, so cached training equals uncached training.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from quietgnn.comm.peers import Peers
from quietgnn.kernels.aggregate import gather
from quietgnn.kernels.rows import Rows
from quietgnn.store.cache.index import SortedIndex
from quietgnn.store.host import HostTable
from quietgnn.store.table import Buffers, Lookup, Table

_PIECE_BYTES = 1 << 26
"""Rows are filled and sent home in pieces, as the cache may take most of the device's memory."""


class _Route(NamedTuple):
    slots: np.ndarray
    """Each requested row's slot, or -1."""
    misses: Lookup

    def hits(self) -> np.ndarray:
        return self.slots.compress(self.slots >= 0)


class CachedTable:
    """Writes to cached rows stay on the device until `flush`. Misses go to the table `behind`."""

    def __init__(self, ids: np.ndarray, home: HostTable, behind: Table | None = None) -> None:
        self._home = home
        self._behind = behind or home
        self._index = SortedIndex(ids, len(home.data))
        self._buffer = home.data.new_empty(len(ids), home.data.shape[1], device=home.bus.device)
        self._fill()

    @property
    def nbytes(self) -> int:
        return self._buffer.nbytes + self._index.nbytes

    def lacks(self, ids: np.ndarray) -> np.ndarray:
        return self._index.slots(ids) < 0

    def plan(self, ids: np.ndarray) -> Lookup:
        slots = self._index.slots(ids)
        missed = np.flatnonzero(slots < 0)
        misses = self._behind.plan(ids[missed])
        index = slots + misses.extent
        index[missed] = misses.index
        return Lookup(index, misses.extent + len(self._buffer), _Route(slots, misses))

    def fetch(self, lookup: Lookup) -> Buffers:
        hits = len(lookup.index) - len(lookup.route.misses.index)
        self._home.bus.ledger.tally(self._home.purpose, hits=hits)
        return (*self._behind.fetch(lookup.route.misses), self._buffer)

    def write(self, lookup: Lookup, buffers: Buffers) -> None:
        self._behind.write(lookup.route.misses, buffers[:-1])

    def flush(self) -> None:
        self._behind.flush()
        self._send_home(self._unsaved_slots())

    def refill(self) -> None:
        self._behind.refill()
        self._fill()

    def _fill(self) -> None:
        for piece in self._pieces(len(self._buffer)):
            self._buffer[piece] = self._home.copy(self._index.ids(piece))

    def _pieces(self, count: int) -> list[slice]:
        rows = max(1, _PIECE_BYTES // (self._buffer.shape[1] * self._buffer.itemsize))
        return [slice(start, start + rows) for start in range(0, count, rows)]

    def _unsaved_slots(self) -> np.ndarray:
        return np.arange(len(self._buffer))

    def _read(self, slots: np.ndarray) -> Tensor:
        return gather(Rows((self._buffer,), self._home.bus.send_index(slots)))

    def _send_home(self, slots: np.ndarray) -> None:
        for piece in self._pieces(len(slots)):
            self._home.store(self._index.ids(slots[piece]), self._read(slots[piece]))


class WriteThroughTable(CachedTable):
    """Rows that only their owner caches. Other ranks read them from home, so writes go there."""

    def write(self, lookup: Lookup, buffers: Buffers) -> None:
        super().write(lookup, buffers)
        self._send_home(lookup.route.hits())

    def _unsaved_slots(self) -> np.ndarray:
        return np.empty(0, np.int64)


class ReplicatedTable(CachedTable):
    """Rows that every rank caches. An owner sends new values to its peers, never to the host."""

    def __init__(self, ids: np.ndarray, home: HostTable, behind: Table, peers: Peers) -> None:
        super().__init__(ids, home, behind)
        self._peers = peers

    def write(self, lookup: Lookup, buffers: Buffers) -> None:
        """Collective."""
        super().write(lookup, buffers)
        peers = self._peers
        if peers.size == 1:
            return
        hits = lookup.route.hits()
        slots = peers.all_gather(torch.from_numpy(hits.astype(self._index.keys.dtype)), "ids")
        values = peers.all_gather(self._read(hits), self._home.purpose, list(map(len, slots)))
        for rank in range(peers.size):
            if rank != peers.rank:
                places = self._home.bus.send_index(slots[rank].numpy())
                self._buffer.index_copy_(0, places.long(), values[rank])

    def _unsaved_slots(self) -> np.ndarray:
        return np.flatnonzero(self._index.keys % self._peers.size == self._peers.rank)

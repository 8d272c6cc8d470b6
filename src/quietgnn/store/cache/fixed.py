"""Feature rows that stay in the cache until they are replaced all at once."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from torch import Tensor

from quietgnn.comm.bus import Bus
from quietgnn.comm.peers import Peers
from quietgnn.kernels.memory import as_tensor
from quietgnn.store.cache.index import SortedIndex, index_bytes_per_row
from quietgnn.store.features import FeatureCache, far_rows
from quietgnn.store.home import Home, Wanted

_PULL_BYTES = 1 << 26
"""A larger fill comes in several pulls, so that its rows are never in memory twice."""


class Held(NamedTuple):
    indexes: Mapping[str, SortedIndex]
    buffers: dict[str, Tensor]


@dataclass(frozen=True)
class Shelves:
    """What any feature cache needs to know of the rows that it fronts."""

    tables: Mapping[str, np.ndarray]
    """The featured types that the model reads. Only their shapes and types are used."""
    home: Home
    bus: Bus
    budget_bytes: int

    def row_bytes(self, name: str) -> int:
        return self.tables[name].shape[1] * self.tables[name].itemsize

    def slot_bytes(self, name: str) -> int:
        return self.row_bytes(name) + index_bytes_per_row(len(self.tables[name]))

    def allocate(self, name: str, rows: int) -> Tensor:
        like = as_tensor(self.tables[name][:0])
        return self.bus.for_compute(like.new_empty(rows, like.shape[1], device=self.bus.device))


class FixedCache(FeatureCache):
    def __init__(self, shelves: Shelves) -> None:
        super().__init__()
        self.shelves = shelves
        self.indexes: Mapping[str, SortedIndex] = {}

    @property
    def nbytes(self) -> int:
        return sum(self.indexes[name].nbytes + rows.nbytes for name, rows in self.buffers.items())

    def slots(self, node_type: str, ids: np.ndarray) -> np.ndarray:
        if node_type not in self.indexes:
            return super().slots(node_type, ids)
        return self.indexes[node_type].slots(ids)

    def install(self, held: Held) -> None:
        self.indexes, self.buffers = held

    def build(self, contents: Mapping[str, np.ndarray], peers: Peers) -> Held:
        """New buffers that hold `contents`. Rows held now are not fetched again. Collective."""
        shelves, bus = self.shelves, self.shelves.bus
        indexes, buffers, newcomers = {}, {}, {}
        pulls = (
            1
            + min(shelves.budget_bytes, sum(t.nbytes for t in shelves.tables.values()))
            // _PULL_BYTES
        )
        for name, table in shelves.tables.items():
            index = indexes[name] = SortedIndex(contents.get(name, np.empty(0, int)), len(table))
            buffers[name] = shelves.allocate(name, len(index.keys))
            before = self.slots(name, index.ids())
            newcomers[name] = np.array_split(np.flatnonzero(before < 0), pulls)
            for staying in filter(len, np.array_split(np.flatnonzero(before >= 0), pulls)):
                rows = self.buffers[name].index_select(0, bus.send_index(before[staying]))
                buffers[name].index_copy_(0, bus.send_index(staying).long(), rows)
        for pull in range(pulls):
            wanted = {name: Wanted(indexes[name].ids(own[pull])) for name, own in newcomers.items()}
            for name, fetched in shelves.home.fetch(wanted, peers).items():
                rows = far_rows(fetched, slice(None), bus)
                buffers[name].index_copy_(0, bus.send_index(newcomers[name][pull]).long(), rows)
                bus.ledger.count("features/fill_bytes", rows.nbytes)
        used = [name for name, buffer in buffers.items() if len(buffer)]
        return Held({name: indexes[name] for name in used}, {name: buffers[name] for name in used})

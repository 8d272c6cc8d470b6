"""The home of `parallel=data`: tables in host memory, which all ranks of a machine share."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from quietgnn.comm.bus import Bus
from quietgnn.comm.peers import Peers
from quietgnn.store.home import Fetched, Wanted
from quietgnn.store.table import Buffers, Lookup


@dataclass(frozen=True)
class HostHome:
    """Features. Every row lies beyond the link."""

    tables: Mapping[str, Tensor]
    bus: Bus

    def holders(self, node_type: str, ids: np.ndarray) -> np.ndarray:
        return np.zeros(len(ids), np.int8)

    def fetch(self, wanted: Mapping[str, Wanted], peers: Peers) -> dict[str, Fetched]:
        fetched = {}
        for name, (ids, _) in wanted.items():
            buffer, index = self.bus.read_rows(self.tables[name], ids, "features")
            fetched[name] = Fetched((buffer,), index)
            self.bus.ledger.count("features/rows", len(ids))
        return fetched


class HostTable:
    """Rows that are written too."""

    def __init__(self, data: Tensor, bus: Bus, purpose: str) -> None:
        self.data = data
        self.bus = bus
        self.purpose = purpose
        bus.pin([data], writable=True)
        self._view = bus.view(data)

    def plan(self, ids: np.ndarray) -> Lookup:
        if self._view is not None:
            return Lookup(ids, len(self.data), ids)
        return Lookup(np.arange(len(ids)), len(ids), ids)

    def fetch(self, lookup: Lookup) -> Buffers:
        self.bus.ledger.tally(self.purpose, misses=len(lookup.index))
        if self._view is None:
            return (self.copy(lookup.route),)
        self.bus.charge_rows(self.data, len(lookup.index), self.purpose)
        return (self._view,)

    def write(self, lookup: Lookup, buffers: Buffers) -> None:
        if self._view is not None:
            self.bus.charge_rows(self.data, len(lookup.index), self.purpose)
        else:
            self.store(lookup.route, *buffers)

    def flush(self) -> None:
        pass

    def refill(self) -> None:
        pass

    def copy(self, ids: np.ndarray) -> Tensor:
        return self.bus.copy_rows(self.data, ids, self.purpose)

    def store(self, ids: np.ndarray, rows: Tensor) -> None:
        self.bus.store_rows(self.data, ids, rows, self.purpose)

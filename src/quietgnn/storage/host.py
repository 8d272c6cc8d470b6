"""The home of `parallel=data`: a table in host memory, which all ranks of a machine share."""

import numpy as np
from torch import Tensor

from quietgnn.comm.host import HostLink
from quietgnn.storage.table import Buffers, Lookup


class HostTable:
    def __init__(self, data: Tensor, link: HostLink, purpose: str) -> None:
        self.data = data
        self.link = link
        self.purpose = purpose

    def plan(self, ids: np.ndarray) -> Lookup:
        if self.link.in_place:
            return Lookup(ids, len(self.data), ids)
        return Lookup(np.arange(len(ids)), len(ids), ids)

    def fetch(self, lookup: Lookup) -> Buffers:
        self.link.ledger.tally(self.purpose, misses=len(lookup.index))
        if not self.link.in_place:
            return (self.copy(lookup.route),)
        self.link.charge_rows(self.data, len(lookup.index), self.purpose)
        return (self.data,)

    def write(self, lookup: Lookup, buffers: Buffers) -> None:
        if self.link.in_place:
            self.link.charge_rows(self.data, len(lookup.index), self.purpose)
        else:
            self.store(lookup.route, *buffers)

    def flush(self) -> None:
        pass

    def refill(self) -> None:
        pass

    def copy(self, ids: np.ndarray) -> Tensor:
        return self.link.copy_rows(self.data, ids, self.purpose)

    def store(self, ids: np.ndarray, rows: Tensor) -> None:
        self.link.store_rows(self.data, ids, rows, self.purpose)

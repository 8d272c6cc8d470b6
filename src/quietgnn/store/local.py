"""A rank's own learned rows, which it updates where they lie. Ids are rows of its own tables."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from quietgnn.comm.bus import Bus
from quietgnn.comm.peers import Peers
from quietgnn.kernels.rows import Rows
from quietgnn.store.base import Access, Requests, Store, TableShape


class LocalPlan(NamedTuple):
    requests: Requests

    def traffic(self) -> Counter[str]:
        return Counter()


class LocalStore(Store):
    def __init__(
        self, tables: Mapping[str, Tensor], bus: Bus, purpose: str, resident: bool
    ) -> None:
        """If `resident`, the device has the rows, and the host's `tables` are for checkpoints."""
        self.tables, self.bus, self.purpose, self.resident = tables, bus, purpose, resident
        self.shapes = {name: TableShape.of(table) for name, table in tables.items()}
        self.current = {
            name: torch.empty_like(table, device=bus.device) if resident else table
            for name, table in tables.items()
        }
        self.reload(Peers())

    def holders(self, name: str, ids: np.ndarray, access: Access = Access.READ) -> np.ndarray:
        return np.full(len(ids), -1)

    def plan(self, requests: Requests, access: Access, peers: Peers) -> LocalPlan:
        return LocalPlan(requests)

    def fetch(self, plan: LocalPlan, peers: Peers) -> dict[str, Rows]:
        return {name: Rows((self.current[name],), own.ids) for name, own in plan.requests.items()}

    def write(self, plan: LocalPlan, rows: Mapping[str, Rows], peers: Peers) -> None:
        """They have no other copy that is read."""

    def flush(self) -> None:
        for name, table in self.tables.items() if self.resident else ():
            self.bus.copy(self.current[name], table, self.purpose)

    def reload(self, peers: Peers) -> None:
        for name, table in self.tables.items() if self.resident else ():
            self.bus.copy(table, self.current[name], self.purpose)

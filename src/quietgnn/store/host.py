"""The home of `parallel=data`: tables in host memory, which all ranks of a machine share."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from quietgnn.comm.bus import Bus, Ids
from quietgnn.comm.peers import Peers
from quietgnn.graph.absent import AbsentRows
from quietgnn.graph.sparse import FeatureRows, LazyRows
from quietgnn.kernels.memory import as_tensor, meta_rows
from quietgnn.kernels.rows import Rows
from quietgnn.store.base import Access, Requests, TableShape, spread
from quietgnn.store.disk import DiskBacked, DiskTables, TablesPlan


class LazyTable(NamedTuple):
    """A table, such as a sparse one, whose rows are made only when they are fetched."""

    shape: TableShape
    read: Callable[[np.ndarray], np.ndarray]
    """A function from ids to their dense rows."""


def host_table(rows: FeatureRows) -> Tensor | LazyTable:
    """Return a type's features in the form that a `HostStore` takes, without copying them."""
    if isinstance(rows, AbsentRows):
        return meta_rows(*rows.shape, rows.dtype)
    if isinstance(rows, LazyRows):
        dtype = torch.from_numpy(np.empty(0, rows.dtype)).dtype
        return LazyTable(TableShape(*rows.shape, dtype), rows.__getitem__)
    return as_tensor(rows)


@dataclass(frozen=True)
class HostPlan:
    """A `HostStore`'s plan, which says what must be copied to the device."""

    store: "HostStore"
    requests: Requests
    access: Access
    staged: Mapping[str, tuple[np.ndarray, Tensor]]
    """The ids to copy and the index into the copy, for each table that the host must read."""
    from_disk: TablesPlan | None

    def traffic(self) -> Counter[str]:
        shapes = self.store.shapes
        read = sum(
            int(request.wanted) * shapes[name].row_bytes
            for name, request in self.requests.items()
            if name not in self.store.on_device
        )
        written = read if self.access is Access.UPDATE else 0
        traffic = Counter({f"host/{self.store.purpose}": read + written, "written": written})
        traffic.update(self.from_disk.traffic() if self.from_disk else {})
        return traffic


class HostStore(DiskBacked):
    """A home whose rows are in host memory, beyond the bus, but for whole tables on the device.

    Where a table is pinned, its ids never leave the device.
    """

    def __init__(
        self,
        tables: Mapping[str, Tensor | LazyTable],
        bus: Bus,
        purpose: str,
        on_device: Collection[str] = (),
        copies: int = 1,
        disk: DiskTables | None = None,
    ) -> None:
        """Serve `tables`, and pin those that stay on the host.

        Args:
            tables: Each type's rows. All but features are pinned as writable.
            bus: The link to the device.
            purpose: The ledger's name for these rows.
            on_device: The types whose tables are copied to the device, and never written.
            copies: How many of this machine's ranks have such tables of their own.
            disk: The reader of the tables that stay on disk, whose entries in `tables` go unused.
        """
        self.bus, self.purpose, self.on_device, self.disk = bus, purpose, on_device, disk
        self.tables = {name: table for name, table in tables.items() if isinstance(table, Tensor)}
        self._lazy = {name: table for name, table in tables.items() if isinstance(table, LazyTable)}
        self.shapes = {
            name: TableShape.of(table) if isinstance(table, Tensor) else table.shape
            for name, table in tables.items()
        }
        self._copied = {*self._lazy, *(disk.shapes if disk else ())}
        """The types whose rows the host must gather, whatever the device can reach."""
        elsewhere = {*on_device, *self._copied}
        on_host = [table for name, table in self.tables.items() if name not in elsewhere]
        bus.pin(on_host, writable=purpose != "features", copies=copies)
        for name in on_device:
            self.tables[name] = bus.keep(self.tables[name], purpose)

    def holders(self, name: str, ids: np.ndarray, access: Access = Access.READ) -> np.ndarray:
        """Return 0 for each row that must cross the bus from the host."""
        return np.full(len(ids), -1 if name in self.on_device else 0, np.int8)

    def plan(self, requests: Requests, access: Access, peers: Peers) -> HostPlan:
        """Stage the tables that the device cannot reach. The others need no plan."""
        staged = {}
        for name, request in requests.items():
            if name in self._copied or self.bus.view(self.tables[name]) is None:
                places, ids = request.on_host(self.bus)
                index = spread(len(request.ids), torch.from_numpy(places), torch.arange(len(ids)))
                staged[name] = ids, self.bus.send_index(index)
        staged_ids = {name: ids for name, (ids, _) in staged.items()}
        from_disk = self.disk.plan(staged_ids, access) if self.disk else None
        return HostPlan(self, requests, access, staged, from_disk)

    def fetch(self, plan: HostPlan, peers: Peers) -> dict[str, Rows]:
        gathered = self.disk.read(plan.from_disk) if self.disk and plan.from_disk else {}
        rows = {}
        for name, request in plan.requests.items():
            rows[name] = self._fetch_table(name, plan, gathered.get(name))
            if name in self.on_device:
                continue
            self.bus.ledger.count(f"{self.purpose}/rows", request.wanted)
            if plan.access is not Access.FILL:
                self.bus.ledger.add(f"misses/{self.purpose}", request.wanted)
        return rows

    def write(self, plan: HostPlan, rows: Mapping[str, Rows], peers: Peers) -> None:
        for name, request in plan.requests.items():
            if name in plan.staged:
                ids, _ = plan.staged[name]
                self.put(name, ids, rows[name].buffers[0])
            else:  # The device has changed the host's table in place.
                self.bus.charge_rows(self.tables[name], request.wanted, self.purpose)

    def put(self, name: str, ids: Ids, rows: Tensor) -> None:
        self.bus.store_rows(self.tables[name], ids, rows, self.purpose)

    def _fetch_table(self, name: str, plan: HostPlan, gathered: Tensor | None) -> Rows:
        """Return one type's rows, which the disk may have `gathered` already.

        Those of a pinned table are updated where they lie.
        """
        if name in self._copied:
            ids, index = plan.staged[name]
            dense = torch.from_numpy(self._lazy[name].read(ids)) if gathered is None else gathered
            return Rows((self.bus.to_device(dense, self.purpose),), index)
        table, request = self.tables[name], plan.requests[name]
        view = self.bus.view(table)
        if view is None:
            ids, index = plan.staged[name]
            return Rows((self.bus.copy_rows(table, ids, self.purpose),), index)
        if plan.access is Access.UPDATE:
            self.bus.charge_rows(table, request.wanted, self.purpose)
            return Rows((view,), request.ids)
        return self.bus.read_rows(table, request.ids, self.purpose, request.wanted)

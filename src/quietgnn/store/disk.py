"""Feature rows that stay on disk, behind a cache in host memory.

`DiskStore` is a home like any other, so every cache can wrap it. `DiskTables` holds both for the
home of a strategy, which asks it for the rows that it would otherwise read from a mapped file.
"""

from collections import Counter
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from quietgnn.comm.bus import Bus
from quietgnn.comm.ledger import Count, Ledger
from quietgnn.comm.peers import Peers
from quietgnn.graph.row_files import Reads, RowFile, RowLayout
from quietgnn.kernels.memory import HOST, meta_rows
from quietgnn.kernels.numba.rows import gather_into_first
from quietgnn.kernels.rows import Rows
from quietgnn.store.base import Access, Plan, Requests, RowRequest, Store, TableShape

_ALONE = Peers()
"""A rank reads its disk without the others."""


@dataclass(frozen=True)
class DiskPlan:
    """A `DiskStore`'s plan: the ranges of each file to read."""

    store: "DiskStore"
    reads: Mapping[str, Reads]
    access: Access

    def traffic(self) -> Counter[str]:
        traffic = Counter[str]()
        for name, reads in self.reads.items():
            num_rows = len(reads.places)
            traffic["disk/features"] += int(reads.sizes.sum())
            traffic["fetches/disk/reads"] += len(reads.sizes)
            traffic["fetches/disk/row_bytes"] += num_rows * self.store.shapes[name].row_bytes
            traffic["misses/memory"] += 0 if self.access is Access.FILL else num_rows
        return traffic


class DiskStore(Store):
    """A home whose rows lie in files. It serves them in host memory."""

    purpose = "memory"

    def __init__(self, files: Mapping[str, RowLayout], rows: Mapping[str, int], bus: Bus) -> None:
        """Serve tables with so many `rows`. Those that a file lacks at its end are zeros."""
        self.files, self.bus = files, bus
        self.shapes = {
            name: TableShape.of(meta_rows(rows[name], file.shape[1], file.dtype))
            for name, file in files.items()
        }

    def holders(self, name: str, ids: np.ndarray, access: Access = Access.READ) -> np.ndarray:
        return np.zeros(len(ids), np.int8)

    def plan(self, requests: Requests, access: Access, peers: Peers) -> DiskPlan:
        reads = {name: self.files[name].reads(ids.numpy()) for name, (ids, *_) in requests.items()}
        return DiskPlan(self, reads, access)

    def fetch(self, plan: DiskPlan, peers: Peers) -> dict[str, Rows]:
        """Return a buffer with a row for each requested id, and so with room for a cache's."""
        fetched = {}
        for name, reads in plan.reads.items():
            file = self.files[name]
            assert isinstance(file, RowFile)  # Only a dry run has layouts without files.
            fetched[name] = Rows.of(torch.from_numpy(file.read(reads)))
        self.bus.ledger.merge(plan.traffic())
        return fetched


@dataclass(frozen=True)
class TablesPlan:
    """The plan of a read from `DiskTables`, and the store that has made it."""

    store: Store
    inner: Plan

    def traffic(self) -> Counter[str]:
        counts = self.inner.traffic().items()
        return Counter({key: count for key, count in counts if not _is_on_the_bus(key)})


class DiskTables:
    """A rank's tables on disk, with the cache that keeps some of their rows in host memory."""

    def __init__(self, files: Mapping[str, RowLayout], rows: Mapping[str, int], bus: Bus) -> None:
        """Start without a cache. `rows` are the tables' lengths, and `bus` is the job's."""
        self.home = DiskStore(files, rows, Bus(HOST, _HostLedger(bus.ledger), dry=bus.dry))
        self.shapes = self.home.shapes
        self._cache: Store = self.home
        self._follows_reads = False

    def use_cache(self, cache: Store, follows_reads: bool = False) -> None:
        """Read through a cache around `home`, which may follow all reads as it does training's."""
        self._cache, self._follows_reads = cache, follows_reads

    def epoch(self, number: int, first: int = 0) -> AbstractContextManager[None]:
        """Return the context of a training epoch, for a cache that follows the schedule."""
        return self._cache.epoch(number, first)

    def plan(self, ids: Mapping[str, np.ndarray], access: Access) -> TablesPlan:
        """Decide where these distinct rows of each table come from."""
        requests = {name: RowRequest.of(torch.from_numpy(ids[name]).long()) for name in self.shapes}
        if access is Access.FILL:  # It may come from another thread, while the cache changes.
            return TablesPlan(self.home, self.home.plan(requests, access, _ALONE))
        access = Access.TRAIN if self._follows_reads else access
        return TablesPlan(self._cache, self._cache.plan(requests, access, _ALONE))

    def read(self, plan: TablesPlan) -> dict[str, Tensor]:
        """Return a copy of the planned rows. Plans must be read in the order of their making."""
        fetched = plan.store.fetch(plan.inner, _ALONE)
        copies = {name: gather_into_first(rows) for name, rows in fetched.items()}
        plan.store.release(plan.inner)
        return copies


class DiskBacked(Store):
    """A home that may have some of its tables on disk."""

    disk: DiskTables | None = None

    def epoch(self, number: int, first: int = 0) -> AbstractContextManager[None]:
        return self.disk.epoch(number, first) if self.disk else nullcontext()


class _HostLedger(Ledger):
    """A ledger that passes its counts on, but for those of a bus, which host memory has none of."""

    def __init__(self, outer: Ledger) -> None:
        super().__init__()
        self._outer = outer

    def add(self, key: str, number: Count, each: int = 1) -> None:
        if not _is_on_the_bus(key):
            self._outer.add(key, int(number), each)


def _is_on_the_bus(key: str) -> bool:
    return key.startswith("host/")

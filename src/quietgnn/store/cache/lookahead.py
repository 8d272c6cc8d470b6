"""Belady's rule: of the rows held and the rows that arrive anyway, keep those needed soonest.

It needs no fills and no second buffer. For rows of one width, over the window that it sees, no
cache of the same size misses less.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np

from quietgnn.comm.peers import Peers
from quietgnn.store.cache.fixed import FixedCache
from quietgnn.store.cache.future import Future
from quietgnn.store.cache.index import SortedIndex
from quietgnn.store.cache.window import Window
from quietgnn.store.features import Admission, FeatureCache

_LEAST_WINDOW = 32
_SLOT_NUMBER_BYTES = 4


@dataclass(frozen=True)
class Lookahead:
    window: int | None = None
    """In steps."""

    def open(self, future: Future, peers: Peers) -> "BeladyCache":
        return BeladyCache(future, self.window or max(_LEAST_WINDOW, future.steps_per_epoch), peers)


class Belady:
    """Which row of one type is in which slot."""

    def __init__(self, capacity: int, table_rows: int) -> None:
        self.capacity, self._table_rows = capacity, table_rows
        self._index = SortedIndex(np.empty(0, int), table_rows)
        self._slots = np.empty(0, np.int32)  # In the order of the index's keys.

    @property
    def nbytes(self) -> int:
        return self._index.nbytes + self._slots.nbytes

    @property
    def room(self) -> int:
        return self.capacity - len(self._slots)

    def ids(self) -> np.ndarray:
        return self._index.ids()

    def slots(self, ids: np.ndarray) -> np.ndarray:
        found = self._index.slots(ids)
        return np.where(found < 0, found, self._slots[found]) if len(self._slots) else found

    def admit(self, arriving: np.ndarray, next_use: np.ndarray) -> Admission:
        held = self._index.keys
        keep = _soonest(next_use[np.concatenate([held, arriving])], self.capacity)
        stays, which = keep[: len(held)], np.flatnonzero(keep[len(held) :])
        which = which[np.argsort(arriving[which])]
        unused = len(held) + np.arange(len(which) - np.count_nonzero(~stays))
        slots = np.concatenate([self._slots[~stays], unused])
        if len(which):
            places = np.searchsorted(held[stays], arriving[which])
            self._slots = np.insert(self._slots[stays], places, slots)
            keys = np.insert(held[stays], places, arriving[which])
            self._index = SortedIndex(keys, self._table_rows)
        return Admission(which, slots)


def _soonest(uses: np.ndarray, count: int) -> np.ndarray:
    """Marks the `count` smallest. Among equals the first win, so held rows are not churned."""
    if len(uses) <= count:
        return np.ones(len(uses), bool)
    limit = np.partition(uses, count)[count]
    keep = uses < limit
    keep[np.flatnonzero(uses == limit)[: count - np.count_nonzero(keep)]] = True
    return keep


def divide_budget(
    occupancy: np.ndarray, slot_bytes: np.ndarray, most: np.ndarray, budget_bytes: int
) -> np.ndarray:
    """Slots for each type, such that all keep rows for about the same number of steps.

    A miss costs what its row takes to hold, so by bytes a wait is worth the same at any width.
    `occupancy` is [types, gaps], and `most` is how many rows of each type could be held.
    """
    levels = np.column_stack([np.minimum(occupancy, most[:, None]), most])
    totals = slot_bytes @ levels
    return np.array([np.interp(budget_bytes, totals, own) for own in levels]).astype(int)


class BeladyCache(FeatureCache):
    def __init__(self, future: Future, length: int, peers: Peers) -> None:
        super().__init__()
        self._future, self._length, self._peers = future, length, peers
        self._at_start: dict[str, np.ndarray] = {}
        self._window: Window | None = None
        self._types: dict[str, Belady] = {}

    @property
    def nbytes(self) -> int:
        return sum(self._types[name].nbytes + rows.nbytes for name, rows in self.buffers.items())

    def slots(self, node_type: str, ids: np.ndarray) -> np.ndarray:
        return self._types[node_type].slots(ids)

    @contextmanager
    def epoch(self, number: int, first: int = 0) -> Iterator[None]:
        if self._window is None and self._future.shelves.tables:
            self._start(number, first)
        elif self._window is not None:
            self._window.rescan()  # So that what it sees does not depend on where the run began.
        self._at_start = self.history()
        yield
        self._at_start = {}

    def history(self) -> dict[str, np.ndarray]:
        if self._at_start or self._window is None:
            return self._at_start
        capacities = [
            getattr(self._types.get(t), "capacity", 0) for t in self._future.shelves.tables
        ]
        held = {f"ids/{name}": rule.ids() for name, rule in self._types.items()}
        return {**held, "capacities": np.array(capacities), "length": np.array(self._length)}

    def recall(self, history: Mapping[str, np.ndarray], epoch: int) -> None:
        shelves, self._length = self._future.shelves, int(history["length"])
        self._window = self._open_window(epoch, 0, bounded=False)
        self._allocate(history["capacities"])
        held = {name: history[f"ids/{name}"] for name in self._types}
        for name, ids in held.items():
            self._types[name].admit(ids, self._window.next_use[name])  # They fill the first slots.
        for name, rows in FixedCache(shelves).build(held, self._peers).buffers.items():
            self.buffers[name][: len(rows)] = rows

    def welcome(self, node_type: str, ids: np.ndarray) -> np.ndarray:
        rule = self._types[node_type]
        if self._window is not None and rule.room:
            returning = self._window.returning(node_type)
            if np.count_nonzero(rule.slots(returning) < 0) <= rule.room:
                return np.isin(ids, returning, assume_unique=True)
        return super().welcome(node_type, ids)

    def admit(self, arriving: Mapping[str, np.ndarray]) -> dict[str, Admission]:
        if self._window is None or not self._types:
            return {}
        self._window.advance()
        admissions = {}
        for name, rule in self._types.items():
            far = np.flatnonzero(self._future.shelves.home.holders(name, arriving[name]) >= 0)
            which, slots = rule.admit(arriving[name][far], self._window.next_use[name])
            admissions[name] = Admission(far[which], slots)
        return admissions

    def _start(self, epoch: int, first: int) -> None:
        shelves = self._future.shelves
        num_rows = {name: len(table) for name, table in shelves.tables.items()}
        self._window = self._open_window(epoch, first, bounded=True)
        self._length = len(self._window)
        capacities = divide_budget(
            np.stack([self._window.occupancy(name) for name in num_rows]),
            np.array([shelves.slot_bytes(name) + _SLOT_NUMBER_BYTES for name in num_rows]),
            np.array(
                [np.sum(shelves.home.holders(t, np.arange(n)) >= 0) for t, n in num_rows.items()]
            ),
            shelves.budget_bytes,
        )
        self._allocate(capacities)

    def _open_window(self, epoch: int, first: int, bounded: bool) -> Window:
        future = self._future
        num_rows = {name: len(table) for name, table in future.shelves.tables.items()}
        steps = chain.from_iterable(map(future.needs, range(epoch, future.epochs)))
        return Window(islice(steps, first, None), num_rows, self._length, bounded)

    def _allocate(self, capacities: np.ndarray) -> None:
        shelves = self._future.shelves
        for (name, table), capacity in zip(
            shelves.tables.items(), capacities.tolist(), strict=True
        ):
            if capacity:
                self._types[name] = Belady(capacity, len(table))
                self.buffers[name] = shelves.allocate(name, capacity)

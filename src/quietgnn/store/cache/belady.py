"""Belady's rule: of the rows held and the rows that arrive anyway, keep those needed soonest.

For rows of one width, over the window that it sees, no cache of the same size misses less.
"""

from typing import NamedTuple

import numpy as np

from quietgnn.store.cache.index import SortedIndex


class Admission(NamedTuple):
    which: np.ndarray
    """Positions among the rows that arrive."""
    slots: np.ndarray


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

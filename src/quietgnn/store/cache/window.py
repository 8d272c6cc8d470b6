"""When each row is next needed, over a window that slides along the schedule."""

from collections import deque
from collections.abc import Iterator, Mapping

import numpy as np

from quietgnn.store.cache.future import Needs

NEVER = 2**31 - 1
_MOST_IDS = 1 << 25
"""The window shortens rather than hold more: with their next uses, they take 400 MB."""
_RESCANS_PER_WINDOW = 4


class Window:
    def __init__(
        self, steps: Iterator[Needs], num_rows: Mapping[str, int], length: int, bounded: bool = True
    ) -> None:
        """Unless `bounded`, it takes `length` steps however many ids they have."""
        self.next_use = {name: np.full(count, NEVER, np.int32) for name, count in num_rows.items()}
        """For every row, the first step in the window that needs it."""
        self._coming = steps
        self._steps: deque[Needs] = deque()
        self._following: deque[Needs] = deque()
        self._now = held = 0
        while len(self._steps) < length and (held < _MOST_IDS or not bounded) and self._extend():
            held += sum(map(len, self._steps[-1].values()))
        self.rescan()

    def __len__(self) -> int:
        return len(self._steps)

    def returning(self, name: str) -> np.ndarray:
        """The first step's rows that a later step needs too."""
        return self._steps[0][name][self._following[0][name] != NEVER]

    def advance(self) -> None:
        """Leave the first step behind."""
        needs, following = self._steps.popleft(), self._following.popleft()
        for name, ids in needs.items():
            self.next_use[name][ids] = following[name]
        self._now += 1
        self._extend()
        if (len(self._steps) - len(self._following)) * _RESCANS_PER_WINDOW >= len(self._steps):
            self.rescan()

    def occupancy(self, name: str) -> np.ndarray:
        """At g: the mean number of rows held, if all that are needed within g steps are kept."""
        waits = np.zeros(len(self._steps) + 1)
        for step, following in enumerate(self._following, self._now):
            gaps = following[name][following[name] != NEVER] - step
            waits += np.bincount(gaps, minlength=len(waits))
        return np.cumsum(waits * np.arange(len(waits))) / max(1, len(self._steps))

    def _extend(self) -> bool:
        if (needs := next(self._coming, None)) is not None:
            self._steps.append(needs)
        return needs is not None

    def rescan(self) -> None:
        """Walk the window backwards, noting at each use of a row when it is used again."""
        for needs in self._steps:
            for name, ids in needs.items():
                self.next_use[name][ids] = NEVER
        self._following.clear()
        for step, needs in reversed(list(enumerate(self._steps, self._now))):
            self._following.appendleft({t: self.next_use[t][ids] for t, ids in needs.items()})
            for name, ids in needs.items():
                self.next_use[name][ids] = step

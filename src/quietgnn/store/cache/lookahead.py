"""A cache that follows Belady's rule along the schedule."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain, islice
from typing import Annotated

import numpy as np

from quietgnn.comm.peers import Peers
from quietgnn.options import POSITIVE
from quietgnn.store.base import Access
from quietgnn.store.cache.belady import NEVER, divide_budget
from quietgnn.store.cache.dynamic import DynamicCache
from quietgnn.store.cache.future import Future
from quietgnn.store.cache.index import SortedIndex
from quietgnn.store.cache.window import Uses, Window

_MIN_WINDOW = 32
"""The default window has this many steps if an epoch has fewer."""


@dataclass(frozen=True)
class Lookahead:
    """The policy that keeps the rows which the coming steps need soonest."""

    window: Annotated[int | None, POSITIVE] = None
    """The number of steps to look ahead. The default is an epoch, but at least `_MIN_WINDOW`."""

    def open(self, future: Future, budget_bytes: int, peers: Peers) -> "LookaheadCache":
        """Return a cache of `budget_bytes` around `future.home`."""
        length = self.window or max(_MIN_WINDOW, future.sampling.steps_per_epoch)
        return LookaheadCache(future, budget_bytes, length, peers)


class LookaheadCache(DynamicCache):
    """A dynamic cache that learns each row's next use from a window of `length` coming steps."""

    def __init__(self, future: Future, budget_bytes: int, length: int, peers: Peers) -> None:
        super().__init__(future.home, budget_bytes, peers)
        self._future, self._length = future, length
        self._window: Window | None = None
        self._next_step = 0
        """The number of the window's first step, counted from the start of epoch 0."""

    def holders(self, name: str, ids: np.ndarray, access: Access = Access.READ) -> np.ndarray:
        """Return the holders, with -1 in training also for the rows that the cache will admit."""
        holders = super().holders(name, ids, access)
        if name not in self._rules or access is not Access.TRAIN:
            return holders
        # If those were pushed down into a mean, they could not be kept, and would come again.
        return np.where(self._would_admit(name, ids), -1, holders)

    def _begin(self, number: int, first: int) -> None:
        """Keep the window if the epoch starts where the window stands, and else open a new one."""
        step = number * self._future.sampling.steps_per_epoch + first
        if self._window is None:
            self._start(number, first)
        elif step == self._next_step and len(self._window):
            self._window.rescan()  # So that what it sees does not depend on where the run began.
        else:
            self._open_window(number, first, bounded=False)

    def _contents(self) -> dict[str, np.ndarray]:
        if self._window is None:
            return {}
        return super()._contents() | {"length": np.array(self._length)}

    def load_state_dict(self, state: Mapping[str, np.ndarray], epoch: int) -> None:
        self._length = int(state["length"])
        super().load_state_dict(state, epoch)
        self._open_window(epoch, 0, bounded=False)

    def _advance(self, ids: Mapping[str, np.ndarray]) -> Mapping[str, np.ndarray]:
        if self._window is None:
            return {}
        passed = self._window.advance()
        self._next_step += 1
        next_uses = {}
        for name, type_ids in ids.items():
            if len(passed[name].ids) > len(type_ids):
                self._pass_over(name, passed[name])
            places = SortedIndex(passed[name].ids, self.shapes[name].rows).slots(type_ids)
            # An id that the window lacks has the place -1, which picks the appended NEVER.
            next_uses[name] = np.append(passed[name].following, NEVER).astype(np.int32)[places]
        return next_uses

    def _pass_over(self, name: str, uses: Uses) -> None:
        """Move the held rows of a step on to their next uses, though not all were asked for.

        A cache in front of this one may have served them. They would else seem due for ever.
        """
        slots = self._rules[name].slots(uses.ids)
        self._rules[name].expect(slots[slots >= 0], uses.following[slots >= 0])

    def _foresee(self, name: str, ids: np.ndarray, step: int) -> None:
        """Tell the type's rule, if it has one, that `step` will need `ids`."""
        if name in self._rules:
            self._rules[name].foresee(ids, step)

    def _would_admit(self, name: str, ids: np.ndarray) -> np.ndarray:
        """Return a mask of the next step's `ids` that the cache will admit and read again.

        It is all False unless the free slots suffice for every returning row that is not held.
        """
        rule = self._rules[name]
        if self._window is not None and rule.room:
            returning = self._window.returning(name)
            if np.count_nonzero(rule.slots(returning) < 0) <= rule.room:
                return np.isin(ids, returning, assume_unique=True)
        return np.zeros(len(ids), bool)

    def _start(self, epoch: int, first: int) -> None:
        """Open the first window, and divide the budget among the types by what it shows."""
        if not self.shapes:
            return
        window = self._open_window(epoch, first, bounded=True)
        self._length = len(window)
        occupancy = np.stack(list(map(window.occupancy, self.shapes)))
        slot_bytes, remote_rows = self._limits()
        self._allocate(divide_budget(occupancy, slot_bytes, remote_rows, self.budget_bytes))

    def _open_window(self, epoch: int, first: int, bounded: bool) -> Window:
        """Start a new window at step `first` of `epoch`, and forget all next uses from before.

        If `bounded`, the window is shortened where its steps have too many ids.
        """
        future = self._future
        num_rows = {name: shape.rows for name, shape in self.shapes.items()}
        epochs = range(epoch, max(future.epochs, epoch + 1))
        steps = islice(chain.from_iterable(map(future.needs, epochs)), first, None)
        for rule in self._rules.values():
            rule.forget()
        self._window = Window(steps, num_rows, self._length, self._foresee, bounded)
        self._next_step = epoch * future.sampling.steps_per_epoch + first
        return self._window

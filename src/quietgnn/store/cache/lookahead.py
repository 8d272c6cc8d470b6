"""A cache that follows Belady's rule along the schedule. It needs no fills and no second buffer."""

from collections import Counter, deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Annotated, NamedTuple

import numpy as np
from torch import Tensor

from quietgnn.bounds import POSITIVE
from quietgnn.comm.peers import Peers
from quietgnn.kernels.aggregate import gather, overlay
from quietgnn.kernels.rows import Rows
from quietgnn.store.base import Access, Request, Requests
from quietgnn.store.cache.belady import Admission, Belady, divide_budget
from quietgnn.store.cache.fixed import Cache, CachePlan, slot_bytes
from quietgnn.store.cache.future import Future
from quietgnn.store.cache.window import Window

_LEAST_WINDOW = 32
_SLOT_NUMBER_BYTES = 4


@dataclass(frozen=True)
class Lookahead:
    window: Annotated[int | None, POSITIVE] = None
    """In steps."""

    def open(self, future: Future, budget_bytes: int, peers: Peers) -> "LookaheadCache":
        length = self.window or max(_LEAST_WINDOW, future.sampling.steps_per_epoch)
        return LookaheadCache(future, budget_bytes, length, peers)


@dataclass(frozen=True)
class LookaheadPlan(CachePlan):
    slots: Mapping[str, np.ndarray] = field(default_factory=dict)
    admissions: Mapping[str, Admission] = field(default_factory=dict)


class _Admitted(NamedTuple):
    """A step's new rows. Their slots are still being read, so until its release they wait here."""

    plan: LookaheadPlan
    rows: Mapping[str, Tensor]


class LookaheadCache(Cache):
    def __init__(self, future: Future, budget_bytes: int, length: int, peers: Peers) -> None:
        super().__init__(future.home, budget_bytes)
        self._future, self._length, self._peers = future, length, peers
        self._rules: dict[str, Belady] = {}
        self._buffers: dict[str, Tensor] = {}
        self._waiting: deque[_Admitted] = deque()
        self._window: Window | None = None
        self._next_step = 0
        """Counted from the start of epoch 0."""
        self._at_start: dict[str, np.ndarray] = {}

    @property
    def nbytes(self) -> int:
        return sum(self._rules[name].nbytes + rows.nbytes for name, rows in self._buffers.items())

    def holders(self, name: str, ids: np.ndarray, access: Access = Access.READ) -> np.ndarray:
        holders = self.inner.holders(name, ids, access)
        if name not in self._rules:
            return holders
        stays = self._rules[name].slots(ids) >= 0
        if access is Access.TRAIN:  # A mean of rows that it would admit would have to come again.
            stays |= self._would_admit(name, ids)
        return np.where(stays, -1, holders)

    def plan(self, requests: Requests, access: Access, peers: Peers) -> LookaheadPlan:
        window = self._window if access is Access.TRAIN else None
        if window is not None:
            window.advance()
            self._next_step += 1
        misses, slots, admissions, indexes = dict(requests), {}, {}, 0
        for name, rule in self._rules.items():
            ids = self.bus.read_back(requests[name].ids)
            found = slots[name] = rule.slots(ids)
            missed = self.bus.send_ids(np.where(found < 0, ids, -1))
            misses[name] = Request(missed, int(np.count_nonzero(found < 0)), requests[name].means)
            indexes += len(ids)
            if window is not None:
                far = np.flatnonzero((found < 0) & (self.inner.holders(name, ids) >= 0))
                which, goals = rule.admit(ids[far], window.next_use[name])
                admissions[name] = Admission(far[which], goals)
                indexes += 2 * len(which)
        inner, traffic = (
            self.inner.plan(misses, access, peers),
            Counter({"host/blocks": 4 * indexes}),
        )
        return LookaheadPlan(inner, access, {}, traffic, slots, admissions)

    def fetch(self, plan: CachePlan, peers: Peers) -> dict[str, Rows]:
        assert isinstance(plan, LookaheadPlan)
        bus, rows = self.bus, self.inner.fetch(plan.inner, peers)
        waiting, admitted = list(self._waiting.copy()), {}
        for name, slots in plan.slots.items():
            buffers = [self._buffers[name]]
            bus.ledger.add(f"hits/{self.purpose}", int(np.count_nonzero(slots >= 0)))
            if waiting:
                places = np.append(np.arange(len(buffers[0])), -1)
                for earlier in waiting:
                    goals = earlier.plan.admissions[name].slots
                    places[goals] = sum(map(len, buffers)) + np.arange(len(goals))
                    buffers.append(earlier.rows[name])
                slots = places[slots]
            rows[name] = overlay(rows[name], tuple(buffers), bus.send_index(slots))
        for name, (which, _) in plan.admissions.items():
            copies = gather(rows[name], bus.send_index(which)).to(self.shapes[name].dtype)
            admitted[name] = bus.for_compute(copies)
        if admitted:
            self._waiting.append(_Admitted(plan, admitted))
        return rows

    def release(self, plan: LookaheadPlan) -> None:
        while any(own.plan is plan for own in self._waiting.copy()):
            oldest = self._waiting[0]
            for name, rows in oldest.rows.items():
                slots = self.bus.send_ids(oldest.plan.admissions[name].slots)
                self._buffers[name].index_copy_(0, slots, rows)
            self._waiting.popleft()  # Only now, as another thread may be fetching.

    @contextmanager
    def epoch(self, number: int, first: int = 0) -> Iterator[None]:
        step = number * self._future.sampling.steps_per_epoch + first
        if self._window is None:
            self._start(number, first)
        elif step == self._next_step and len(self._window):
            self._window.rescan()  # So that what it sees does not depend on where the run began.
        else:
            self._open_window(number, first, bounded=False)
        self._at_start = self.state_dict()
        yield
        self._at_start = {}

    def state_dict(self) -> dict[str, np.ndarray]:
        if self._at_start or self._window is None:
            return self._at_start
        capacities = [len(self._buffers.get(name, ())) for name in self.shapes]
        held = {f"ids/{name}": rule.ids() for name, rule in self._rules.items()}
        return {**held, "capacities": np.array(capacities), "length": np.array(self._length)}

    def load_state_dict(self, state: Mapping[str, np.ndarray], epoch: int) -> None:
        self._length = int(state["length"])
        window, missing = self._open_window(epoch, 0, bounded=False), {}
        self._allocate(state["capacities"])
        for name in self.shapes:
            ids = state.get(f"ids/{name}", np.empty(0, np.int64))
            if name in self._rules:
                self._rules[name].admit(ids, window.next_use[name])  # They fill the first slots.
            missing[name] = (
                self._buffers.get(name, self.allocate(name, 0)),
                ids,
                np.arange(len(ids)),
            )
        self.pull(missing, self._peers)

    def _would_admit(self, name: str, ids: np.ndarray) -> np.ndarray:
        """Marks those of the next step's rows that it has room for and will read again."""
        rule = self._rules[name]
        if self._window is not None and rule.room:
            returning = self._window.returning(name)
            if np.count_nonzero(rule.slots(returning) < 0) <= rule.room:
                return np.isin(ids, returning, assume_unique=True)
        return np.zeros(len(ids), bool)

    def _start(self, epoch: int, first: int) -> None:
        if not self.shapes:
            return
        window = self._open_window(epoch, first, bounded=True)
        self._length = len(window)
        far = (self.inner.holders(t, np.arange(own.rows)) >= 0 for t, own in self.shapes.items())
        capacities = divide_budget(
            np.stack(list(map(window.occupancy, self.shapes))),
            np.array([slot_bytes(shape) + _SLOT_NUMBER_BYTES for shape in self.shapes.values()]),
            np.array(list(map(np.count_nonzero, far))),
            self.budget_bytes,
        )
        self._allocate(capacities)

    def _open_window(self, epoch: int, first: int, bounded: bool) -> Window:
        future, num_rows = self._future, {name: own.rows for name, own in self.shapes.items()}
        steps = chain.from_iterable(map(future.needs, range(epoch, max(future.epochs, epoch + 1))))
        self._window = Window(islice(steps, first, None), num_rows, self._length, bounded)
        self._next_step = epoch * future.sampling.steps_per_epoch + first
        return self._window

    def _allocate(self, capacities: np.ndarray) -> None:
        for (name, shape), capacity in zip(self.shapes.items(), capacities.tolist(), strict=True):
            if capacity:
                self._rules[name] = Belady(capacity, shape.rows)
                self._buffers[name] = self.allocate(name, capacity)

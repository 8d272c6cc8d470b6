"""A cache that keeps some of the rows that arrive anyway. It needs no fill or second buffer."""

from abc import abstractmethod
from collections import Counter, deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from torch import Tensor

from quietgnn.comm.peers import Peers
from quietgnn.kernels.aggregate import gather, overlay
from quietgnn.kernels.rows import Rows
from quietgnn.store.base import Access, Request, Requests, Store
from quietgnn.store.cache.belady import Admission, Belady
from quietgnn.store.cache.fixed import Cache, CachePlan, slot_bytes

_SLOT_NUMBER_BYTES = 4


@dataclass(frozen=True)
class DynamicPlan(CachePlan):
    slots: Mapping[str, np.ndarray] = field(default_factory=dict)
    admissions: Mapping[str, Admission] = field(default_factory=dict)


class _Admitted(NamedTuple):
    """A step's new rows. Their slots are still being read, so until its release they wait here."""

    plan: DynamicPlan
    rows: Mapping[str, Tensor]


class DynamicCache(Cache):
    """It keeps the rows that a subclass expects to need soonest."""

    def __init__(self, home: Store, budget_bytes: int, peers: Peers) -> None:
        super().__init__(home, budget_bytes)
        self._peers = peers
        self._rules: dict[str, Belady] = {}
        self._buffers: dict[str, Tensor] = {}
        self._waiting: deque[_Admitted] = deque()

    @abstractmethod
    def _advance(self, ids: Mapping[str, np.ndarray]) -> Mapping[str, np.ndarray]:
        """A step of training reads these. For each type, returns when every row is next needed."""

    @property
    def nbytes(self) -> int:
        return sum(self._rules[name].nbytes + rows.nbytes for name, rows in self._buffers.items())

    def holders(self, name: str, ids: np.ndarray, access: Access = Access.READ) -> np.ndarray:
        holders = self.inner.holders(name, ids, access)
        rule = self._rules.get(name)
        return holders if rule is None else np.where(rule.slots(ids) < 0, holders, -1)

    def plan(self, requests: Requests, access: Access, peers: Peers) -> DynamicPlan:
        wanted = {name: self.bus.read_back(requests[name].ids) for name in self._rules}
        next_use = self._advance(wanted) if access is Access.TRAIN else {}
        misses, slots, admissions, indexes = dict(requests), {}, {}, 0
        for name, ids in wanted.items():
            found = slots[name] = self._rules[name].slots(ids)
            missed = self.bus.send_ids(np.where(found < 0, ids, -1))
            misses[name] = Request(missed, int(np.count_nonzero(found < 0)), requests[name].means)
            indexes += len(ids)
            if next_use:
                far = np.flatnonzero((found < 0) & (self.inner.holders(name, ids) >= 0))
                which, goals = self._rules[name].admit(ids[far], next_use[name])
                admissions[name] = Admission(far[which], goals)
                indexes += 2 * len(which)
        traffic = Counter({"host/blocks": 4 * indexes})
        return DynamicPlan(
            self.inner.plan(misses, access, peers), access, {}, traffic, slots, admissions
        )

    def fetch(self, plan: CachePlan, peers: Peers) -> dict[str, Rows]:
        assert isinstance(plan, DynamicPlan)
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

    def release(self, plan: DynamicPlan) -> None:
        while any(own.plan is plan for own in self._waiting.copy()):
            oldest = self._waiting[0]
            for name, rows in oldest.rows.items():
                slots = self.bus.send_ids(oldest.plan.admissions[name].slots)
                self._buffers[name].index_copy_(0, slots, rows)
            self._waiting.popleft()  # Only now, as another thread may be fetching.

    def _limits(self) -> tuple[np.ndarray, np.ndarray]:
        """For each type, what a slot takes of the budget, and how many rows lie beyond the link."""
        far = (self.inner.holders(t, np.arange(own.rows)) >= 0 for t, own in self.shapes.items())
        sizes = [slot_bytes(shape) + _SLOT_NUMBER_BYTES for shape in self.shapes.values()]
        return np.array(sizes), np.array(list(map(np.count_nonzero, far)))

    def _allocate(self, capacities: np.ndarray) -> None:
        for (name, shape), capacity in zip(self.shapes.items(), capacities.tolist(), strict=True):
            if capacity:
                self._rules[name] = Belady(capacity, shape.rows)
                self._buffers[name] = self.allocate(name, capacity)

    def _contents(self) -> dict[str, np.ndarray]:
        capacities = [len(self._buffers.get(name, ())) for name in self.shapes]
        held = {f"ids/{name}": rule.ids() for name, rule in self._rules.items()}
        return {**held, "capacities": np.array(capacities)}

    def _restore(self, state: Mapping[str, np.ndarray], next_use: Mapping[str, np.ndarray]) -> None:
        """Hold those `_contents` again. Collective."""
        self._allocate(state["capacities"])
        missing = {}
        for name in self.shapes:
            ids = state.get(f"ids/{name}", np.empty(0, np.int64))
            if name in self._rules:
                self._rules[name].admit(ids, next_use[name])  # They fill the first slots.
            buffer = self._buffers.get(name, self.allocate(name, 0))
            missing[name] = buffer, ids, np.arange(len(ids))
        self.pull(missing, self._peers)

"""A cache that keeps some of the rows that arrive anyway. It needs no fill or second buffer."""

from abc import abstractmethod
from collections import Counter, deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from torch import Tensor

from quietgnn.comm.peers import Peers
from quietgnn.kernels.aggregate import gather, overlay
from quietgnn.kernels.ids import relabel
from quietgnn.kernels.rows import Rows
from quietgnn.storage import spill
from quietgnn.store.base import Access, Requests, RowRequest, Store
from quietgnn.store.cache.belady import NEVER, SLOT_BYTES, Admission, Belady
from quietgnn.store.cache.fixed import Cache, CachePlan


@dataclass(frozen=True)
class DynamicPlan(CachePlan):
    """The plan of a `DynamicCache`: which rows it has, and which of the others it will keep."""

    slots: Mapping[str, np.ndarray]
    """The slot of each requested id, or -1, by type."""
    admissions: Mapping[str, Admission]
    """The positions in the request of the rows to keep, and their slots, by type."""


class _Admitted(NamedTuple):
    """A step's new rows, which wait here until its release, as their slots are still being read."""

    plan: DynamicPlan
    rows: Mapping[str, Tensor]


class DynamicCache(Cache):
    """A cache that keeps the rows that a subclass expects to need soonest."""

    def __init__(self, home: Store, budget_bytes: int, peers: Peers) -> None:
        super().__init__(home, budget_bytes)
        self._peers = peers
        self._rules: dict[str, Belady] = {}
        self._buffers: dict[str, Tensor] = {}
        self._waiting: deque[_Admitted] = deque()
        """The admitted rows that are not yet in their slots, oldest first."""
        self._at_start: dict[str, np.ndarray] = {}
        """The state as it was when the current epoch began. It is empty between epochs."""

    @abstractmethod
    def _advance(self, ids: Mapping[str, np.ndarray]) -> Mapping[str, np.ndarray]:
        """Move past a training step that reads `ids`, and return each one's next use, as int32."""

    @contextmanager
    def epoch(self, number: int, first: int = 0) -> Iterator[None]:
        self._begin(number, first)
        self._at_start = self.state_dict()
        with self.inner.epoch(number, first):
            yield
        self._at_start = {}

    def _begin(self, number: int, first: int) -> None:
        """Get ready for the epoch `number`, from its step `first` on."""

    def state_dict(self) -> dict[str, np.ndarray]:
        return self._at_start or self._contents()

    def holders(self, name: str, ids: np.ndarray, access: Access = Access.READ) -> np.ndarray:
        holders = self.inner.holders(name, ids, access)
        rule = self._rules.get(name)
        return holders if rule is None else np.where(rule.slots(ids) < 0, holders, -1)

    def plan(self, requests: Requests, access: Access, peers: Peers) -> DynamicPlan:
        """Ask the inner store for the misses, and in training decide which of them to keep."""
        wanted = {name: self.bus.read_back(requests[name].ids) for name in self._rules}
        next_uses = self._advance(wanted) if access is Access.TRAIN else {}
        misses = dict(requests)
        slots, admissions = {}, {}
        index_entries = 0
        for name, ids in wanted.items():
            slots[name] = self._rules[name].slots(ids)
            is_miss = slots[name] < 0
            missed_ids = self.bus.send_ids(np.where(is_miss, ids, -1))
            num_missed = int(np.count_nonzero(is_miss))
            misses[name] = RowRequest(missed_ids, num_missed, requests[name].means)
            index_entries += len(ids)
            if next_uses:
                admissions[name] = self._admit(name, ids, slots[name], next_uses[name])
                index_entries += 2 * len(admissions[name].slots)  # A position and a slot for each.
        traffic = Counter({"host/blocks": 4 * index_entries})  # Indexes go as int32.
        inner = self.inner.plan(misses, access, peers)
        return DynamicPlan(inner, access, {}, slots, admissions, added_traffic=traffic)

    def fetch(self, plan: CachePlan, peers: Peers) -> dict[str, Rows]:
        """Lay the cached rows over the inner store's, and set aside copies of the admitted ones."""
        assert isinstance(plan, DynamicPlan)
        bus = self.bus
        rows = self.inner.fetch(plan.inner, peers)
        waiting = list(self._waiting.copy())
        for name, slots in plan.slots.items():
            buffers = [self._buffers[name]]
            bus.ledger.add(f"hits/{self.purpose}", int(np.count_nonzero(slots >= 0)))
            if waiting:  # Rows that earlier steps admitted are read where they wait.
                pending = np.concatenate([step.plan.admissions[name].slots for step in waiting])
                slots = _redirect_to_waiting(slots, pending, len(buffers[0]))
                buffers += [step.rows[name] for step in waiting]
            rows[name] = overlay(rows[name], tuple(buffers), bus.send_index(slots))
        admitted = {}
        for name, (positions, _) in plan.admissions.items():
            copies = gather(rows[name], bus.send_index(positions)).to(self.shapes[name].dtype)
            admitted[name] = bus.for_compute(copies)
        if admitted:
            self._waiting.append(_Admitted(plan, admitted))
        return rows

    def release(self, plan: DynamicPlan) -> None:
        """Write the rows that this plan and the earlier ones admitted into their slots."""
        while any(step.plan is plan for step in self._waiting.copy()):
            oldest = self._waiting[0]
            for name, rows in oldest.rows.items():
                slots = self.bus.send_ids(oldest.plan.admissions[name].slots)
                self._buffers[name].index_copy_(0, slots, rows)
            self._waiting.popleft()  # Only now, as another thread may be fetching.

    def _admit(
        self, name: str, ids: np.ndarray, slots: np.ndarray, next_uses: np.ndarray
    ) -> Admission:
        """Record the next uses of a request's hits, and choose which remote misses to keep."""
        rule = self._rules[name]
        is_hit = slots >= 0
        rule.expect(slots[is_hit], next_uses[is_hit])
        remote = np.flatnonzero(~is_hit & (self.inner.holders(name, ids) >= 0))
        chosen, new_slots = rule.admit(ids[remote], next_uses[remote])
        return Admission(remote[chosen], new_slots)

    def _limits(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the bytes that a slot takes, and the number of rows beyond the link, by type."""
        slot_bytes, remote_rows = [], []
        for name, shape in self.shapes.items():
            count = 0
            for chunk in spill.chunks(shape.rows):
                holders = self.inner.holders(name, np.arange(chunk.start, chunk.stop))
                count += int((holders >= 0).sum())
            slot_bytes.append(shape.row_bytes + SLOT_BYTES)
            remote_rows.append(count)
        return np.array(slot_bytes), np.array(remote_rows)

    def _allocate(self, capacities: np.ndarray) -> None:
        """Make an empty buffer and a rule for each type whose capacity, in rows, is not 0."""
        for (name, shape), capacity in zip(self.shapes.items(), capacities.tolist(), strict=True):
            if capacity:
                self._rules[name] = Belady(capacity, shape.rows)
                self._buffers[name] = self.allocate(name, capacity)

    def _contents(self) -> dict[str, np.ndarray]:
        """Return the state as it is now: each type's held ids, and the capacities."""
        capacities = [len(self._buffers.get(name, ())) for name in self.shapes]
        ids = {f"ids/{name}": rule.ids() for name, rule in self._rules.items()}
        return {**ids, "capacities": np.array(capacities)}

    def load_state_dict(self, state: Mapping[str, np.ndarray], epoch: int) -> None:
        """Hold the rows that `state` lists again, with no next use known. Collective."""
        self._allocate(state["capacities"])
        to_fill = {}
        for name in self.shapes:
            ids = state.get(f"ids/{name}", np.empty(0, np.int64))
            for chunk in spill.chunks(len(ids)):  # They fill the first slots, in order.
                self._rules[name].admit(ids[chunk], np.full(len(ids[chunk]), NEVER, np.int32))
            to_fill[name] = self._buffers.get(name, self.allocate(name, 0)), ids
        self.pull(to_fill, self._peers)


def _redirect_to_waiting(slots: np.ndarray, pending: np.ndarray, capacity: int) -> np.ndarray:
    """Return `slots`, with those whose new row is still waiting pointed at that row.

    `pending` has the slot of each waiting row, oldest first. Waiting row i has the index
    `capacity + i`. Of several that wait for one slot, the last is the current one.
    """
    hits = np.flatnonzero(slots >= 0)
    # Each distinct slot starts as its own location, which a waiting row's index then replaces.
    locations, numbers = relabel(np.concatenate([pending, slots[hits]]), capacity)
    pending_numbers, hit_numbers = numbers[: len(pending)], numbers[len(pending) :]
    np.maximum.at(locations, pending_numbers, capacity + np.arange(len(pending)))
    redirected = slots.copy()
    redirected[hits] = locations[hit_numbers]
    return redirected

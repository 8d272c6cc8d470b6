"""A block's read-only input rows: from a cache where it has them, and else from their home."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from torch import Tensor

from quietgnn.comm.bus import Bus
from quietgnn.comm.peers import Peers
from quietgnn.kernels.rows import Rows
from quietgnn.sampling.block import Block
from quietgnn.store.home import NO_MEANS, Fetched, Home, Wanted
from quietgnn.store.pushdown import push_down


class Admission(NamedTuple):
    which: np.ndarray
    """Positions among the rows that were offered."""
    slots: np.ndarray


class FeatureCache:
    """Feature rows held on the device, in front of their home. This one holds none."""

    def __init__(self) -> None:
        self.buffers: dict[str, Tensor] = {}

    def slots(self, node_type: str, ids: np.ndarray) -> np.ndarray:
        """Each row's place in the buffer of a type that has one, or -1."""
        return np.full(len(ids), -1)

    @contextmanager
    def epoch(self, number: int, first: int = 0) -> Iterator[None]:
        """Surrounds an epoch of training, from its step `first` on. Collective."""
        yield

    def welcome(self, node_type: str, ids: np.ndarray) -> np.ndarray:
        """Marks those of the next training step's rows that it has room for and will read again."""
        return np.zeros(len(ids), bool)

    def history(self) -> dict[str, np.ndarray]:
        """What earlier epochs have left, as it was when the current or the next one began."""
        return {}

    def recall(self, history: Mapping[str, np.ndarray], epoch: int) -> None:
        """Go back to that, at the start of `epoch`. Collective."""

    def admit(self, arriving: Mapping[str, np.ndarray]) -> dict[str, Admission]:
        """Choose among the rows that a training step fetches. Called once a step, in order.

        From then on `slots` finds them. They are written once that step has been computed.
        """
        return {}


@dataclass(frozen=True)
class FeaturePlan:
    block: Block
    """The block to compute with, which push-down may have changed."""
    wanted: dict[str, Wanted]
    slots: dict[str, np.ndarray]
    """For the types that the cache has a buffer for."""
    admissions: dict[str, Admission]
    """With positions in `wanted`."""


class FeatureRows(NamedTuple):
    rows: dict[str, Rows]
    admitted: dict[str, tuple[Tensor, Tensor]]
    """Slots, and the rows to write there."""


@dataclass(frozen=True)
class Features:
    """They never change, so they can be fetched ahead."""

    tables: Mapping[str, np.ndarray]
    """Only their widths and types are read."""
    home: Home
    cache: FeatureCache
    bus: Bus
    peers: Peers
    """A channel that only the thread that fetches uses."""
    pushdown: bool = False

    def plan(self, block: Block, training: bool) -> FeaturePlan:
        """Decide, from ids alone, what must move."""
        wanted, slots = {}, {}
        for name in [name for name in block.sources if name in self.tables]:
            ids, means = block.sources[name], NO_MEANS
            cached = name in self.cache.buffers
            found = self.cache.slots(name, ids) if cached else np.full(len(ids), -1)
            if self.pushdown:
                holders = np.where(found < 0, self.home.holders(name, ids), -1)
                if cached and training:  # A mean of them would have to come again.
                    holders[self.cache.welcome(name, ids)] = -1
                table = self.tables[name]
                block, kept, means = push_down(block, name, holders, table.shape[1], table.itemsize)
                ids, found = ids[kept], found[kept]
            wanted[name] = Wanted(ids.compress(found < 0) if cached else ids, means)
            if cached:
                slots[name] = found
        arriving = {name: own.ids for name, own in wanted.items()}
        return FeaturePlan(block, wanted, slots, self.cache.admit(arriving) if training else {})

    def fetch(self, plan: FeaturePlan) -> FeatureRows:
        """Collective."""
        rows, admitted = {}, {}
        for name, fetched in self.home.fetch(plan.wanted, self.peers).items():
            buffers, index = fetched.buffers, fetched.places
            near = fetched.extent - len(buffers[-1])
            hits = len(plan.slots[name]) - len(index) if name in plan.slots else 0
            self.bus.ledger.tally("features", hits, int(np.count_nonzero(index >= near)))
            if name in plan.admissions:
                which, slots = plan.admissions[name]
                admitted[name] = self.bus.send_index(slots), far_rows(fetched, which, self.bus)
            if name in plan.slots:
                buffers, index = (
                    (*buffers, self.cache.buffers[name]),
                    plan.slots[name] + fetched.extent,
                )
                index[np.flatnonzero(plan.slots[name] < 0)] = fetched.places
            rows[name] = with_means(buffers, index, fetched.means, self.bus)
        return FeatureRows(rows, admitted)

    def commit(self, fetched: FeatureRows) -> None:
        """Once the step has been computed, overwrite the slots that it no longer reads."""
        for name, (slots, rows) in fetched.admitted.items():
            self.cache.buffers[name].index_copy_(0, slots.long(), rows)


def far_rows(fetched: Fetched, which: np.ndarray | slice, bus: Bus) -> Tensor:
    """A copy, in the stored type, of some of the wanted rows that crossed the link."""
    last = fetched.buffers[-1]
    index = bus.send_index(fetched.places[which] - fetched.extent + len(last))
    return bus.for_compute(last.index_select(0, index))


def with_means(
    buffers: tuple[Tensor, ...], index: np.ndarray, means: Tensor | None, bus: Bus
) -> Rows:
    """The indexed rows, followed by the means. It copies none: a slot may be unfilled as yet."""
    if means is None:
        return Rows(buffers, bus.send_index(index))
    after = sum(map(len, buffers)) + np.arange(len(means))
    return Rows((*buffers, means), bus.send_index(np.concatenate([index, after])))

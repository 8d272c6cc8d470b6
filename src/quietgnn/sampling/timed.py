"""The seedings in which each seed sees the graph as it was just before a time of its own."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from quietgnn.graph.graph import Split
from quietgnn.sampling.copies import distinct_copies
from quietgnn.sampling.schedule import SeedOrder, Step
from quietgnn.sampling.seeding import EdgeSeeding, Hidden, Pairs, Query, hide

_PERIODS = 32, 2, 4
"""How many periods of a grid the training, validation and test sets are cut into."""


class TimeGrid(NamedTuple):
    """The fixed times as of which the targets of links are seen.

    The links of one period then share their negatives and their candidates, and a target's time
    does not tell whether it is the true one.
    """

    points: tuple[float, ...]
    """The ascending times. Beyond the last, the grid goes on in steps as long as its last."""

    @classmethod
    def of(cls, times: np.ndarray, split: Split) -> "TimeGrid":
        """Return the grid that cuts each set, which is in order of time, into even periods."""
        starts = [
            seeds[np.arange(count) * len(seeds) // count]
            for seeds, count in zip(split, _PERIODS, strict=True)
            if len(seeds)
        ]
        return cls(tuple(np.unique(times[np.concatenate(starts)]).tolist()))

    def floor(self, times: np.ndarray) -> np.ndarray:
        """Return the latest time of the grid that is not after each of `times`.

        A time before the grid, and infinity, stay as they are.
        """
        points = np.array(self.points)
        within = points[np.maximum(np.searchsorted(points, times, "right") - 1, 0)]
        step = points[-1] - points[-2] if len(points) > 1 else 1.0
        steps_beyond = np.floor(np.maximum(times - points[-1], 0) / step)
        return np.minimum(within + step * steps_beyond, times)


@dataclass(frozen=True)
class TimedNodeSeeding:
    """The seeding of nodes at times: seed i is the node `nodes[i]` as of `times[i]`."""

    node_type: str
    nodes: np.ndarray
    times: np.ndarray
    cutoff = None
    hidden = None
    order = SeedOrder()

    @property
    def key(self) -> list[object]:
        return []

    def owners(self, node_owners: Mapping[str, np.ndarray]) -> np.ndarray:
        return node_owners[self.node_type][self.nodes]

    def query(self, step: Step, rank: int) -> Query:
        seeds = step.seeds[rank]
        return _at_times({self.node_type: self.nodes[seeds]}, {self.node_type: self.times[seeds]})


@dataclass(frozen=True)
class TimedEdgeSeeding(EdgeSeeding):
    """The seeding of edges under `task.history=rolling`: both ends are seen as of the edge's time.

    No edge sees itself, as it is not earlier than its own time. In a relation that has no times,
    the pairs of the global batch are hidden.
    """

    grid: TimeGrid | None = None
    """The times as of which targets and negatives are seen instead, where links are predicted."""

    @property
    def key(self) -> list[object]:
        return [*super().key, "rolling", self.grid]

    @property
    def order(self) -> SeedOrder:
        """Edges that share negatives go in order of time, and no batch spans two periods."""
        return SeedOrder(True, self._period_starts) if self.negatives else SeedOrder()

    def query(self, step: Step, rank: int) -> Query:
        batch = self._global_batch(step)
        seeds = step.seeds[rank]
        sources, targets = self._ends_and_negatives(seeds, batch.negatives, step.key)
        source_times, target_times = self._times(seeds), self._target_times(seeds)
        negative_times = target_times[:1].repeat(len(targets) - len(seeds))
        ends = np.append(sources, targets)
        end_times = np.concatenate([source_times, target_times, negative_times])

        source_type, _, target_type = self.edges.relation
        spans = {source_type: slice(None)}
        if source_type != target_type:
            spans = {source_type: slice(len(seeds)), target_type: slice(len(seeds), None)}
        nodes, times, places = {}, {}, np.empty(len(ends), np.int64)
        first_row = 0
        for name, span in spans.items():
            numbers, count = distinct_copies(ends[span], end_times[span])
            nodes[name], times[name] = np.empty(count, np.int64), np.empty(count)
            nodes[name][numbers], times[name][numbers] = ends[span], end_times[span]
            places[span] = first_row + numbers
            first_row += count
        pairs = self._pairs(seeds, places, targets, batch)
        return _at_times(nodes, times, pairs, hide(self.graph, batch.ends))

    def _times(self, seeds: np.ndarray) -> np.ndarray:
        """Return the edges' times. Pairs that were given none are asked about at present."""
        return np.full(len(seeds), np.inf) if self.edges.times is None else self.edges.times[seeds]

    def _target_times(self, seeds: np.ndarray) -> np.ndarray:
        return self.grid.floor(self._times(seeds)) if self.grid else self._times(seeds)

    def _period_starts(self, seeds: np.ndarray) -> np.ndarray:
        """Return the positions among `seeds` at which the targets' time changes."""
        times = self._target_times(seeds)
        return 1 + np.flatnonzero(times[1:] != times[:-1])


def _at_times(
    nodes: Mapping[str, np.ndarray],
    times: Mapping[str, np.ndarray],
    pairs: Pairs | None = None,
    hidden: Hidden | None = None,
) -> Query:
    """Return the query of nodes at their times.

    Its one cutoff is the earliest of them, for whatever asks about other nodes of the graph.
    """
    earliest = min(float(part.min(initial=np.inf)) for part in times.values())
    return Query(nodes, pairs, hidden or {}, earliest, times=times)

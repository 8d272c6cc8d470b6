"""What a step's seeds stand for: the nodes to compute, and the edges that they may not see."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple, Protocol

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from quietgnn.graph.graph import Relation, TargetEdges, TypedGraph
from quietgnn.kernels.random import derive_key, draw_each
from quietgnn.sampling.schedule import Drift, SeedOrder, Step
from quietgnn.storage import spill


class Pairs(NamedTuple):
    """The edges that a batch scores, as rows of the model's output.

    The output has the nodes of each of the query's types in turn.
    """

    sources: Tensor
    targets: Tensor
    negatives: Tensor
    """The negative targets, which all the pairs share."""
    features: Tensor
    """The edges' features, [pairs, width]. The width may be 0."""
    log_chances: Tensor
    """For each pair's target and then each negative, the logarithm of its chance to be drawn as a
    negative. It is empty unless the negatives are `mixed`."""

    def moved(self, move: Callable[[Tensor], Tensor]) -> "Pairs":
        """Return the pairs with `move` applied to each tensor, such as a copy to a device."""
        return Pairs(*map(move, self))


Negatives = Literal["uniform", "in_batch", "mixed"]
"""Where negatives are drawn from: all nodes, the global batch's targets, or half from each."""

Hidden = Mapping[Relation, np.ndarray]
"""The edges that carry no message, by relation.

Each is the key `target * number of source nodes + source`. A relation's keys are sorted and
distinct.
"""


@dataclass(frozen=True)
class Query:
    """What one rank computes in one step, and which edges it may not see."""

    nodes: Mapping[str, np.ndarray]
    """The nodes to compute, by type. They are distinct, unless they have `times`."""
    pairs: Pairs | None = None
    hidden: Hidden = field(default_factory=dict)
    cutoff: float | None = None
    """No edge from this time on carries a message."""
    drift: Drift | None = None
    times: Mapping[str, np.ndarray] | None = None
    """Each node's own cutoff, which holds at every hop. Infinity stands for the present."""


class Seeding(Protocol):
    """The rule that turns a step's seeds, which are nodes or edges, into each rank's query."""

    @property
    def key(self) -> list[object]:
        """The settings that its queries depend on, besides the graph and its split."""

    @property
    def order(self) -> SeedOrder:
        """How the seeds must be cut into batches."""

    @property
    def cutoff(self) -> float | None:
        """The time from which no seed sees an edge, if all have the same."""

    @property
    def hidden(self) -> Hidden | None:
        """The edges that no seed sees, if all have the same."""

    def owners(self, node_owners: Mapping[str, np.ndarray]) -> np.ndarray:
        """Return the owning rank of every possible seed, given each type's nodes' owners."""

    def query(self, step: Step, rank: int) -> Query:
        """Return a rank's query for a step. Like sampling, this is a pure function."""


@dataclass(frozen=True)
class NodeSeeding:
    """The seeding of a task on nodes: each seed is a node of `node_type`."""

    node_type: str
    cutoff: float | None = None
    hidden: Hidden | None = None
    order = SeedOrder()

    @property
    def key(self) -> list[object]:
        return []

    def owners(self, node_owners: Mapping[str, np.ndarray]) -> np.ndarray:
        return node_owners[self.node_type]

    def query(self, step: Step, rank: int) -> Query:
        return Query({self.node_type: step.seeds[rank]}, None, self.hidden or {}, self.cutoff)


class GlobalBatch(NamedTuple):
    """The edges that all ranks score in one step."""

    seeds: np.ndarray
    """The edges' numbers, in ascending order."""
    ends: np.ndarray
    """Their sources and targets, [2, seeds]."""
    negatives: np.ndarray
    pool_size: int
    """The number of nodes among which a uniform negative is drawn."""


@dataclass(frozen=True)
class EdgeSeeding:
    """The seeding of a task on edges: each seed is the number of one of the target's edges.

    An edge belongs to the rank that owns its source.
    """

    graph: TypedGraph
    edges: TargetEdges
    training: bool = False
    """Whether the global batch's edges are hidden, and an undirected edge may be flipped."""
    cutoff: float | None = None
    """The time from which edges are unseen.

    If None, and edges have times, it is the time of the global batch's first edge.
    """
    negatives: int = 0
    """The number of negative targets, which all of a batch's pairs share."""
    drawn_from: Negatives = "uniform"
    hidden: Hidden | None = None
    """The edges to hide.

    If None, training hides the global batch's edges. Evaluation hides only those of them that carry
    messages, which `edges.asked` lists.
    """

    @property
    def key(self) -> list[object]:
        return [self.negatives, self.drawn_from]

    @property
    def order(self) -> SeedOrder:
        """Edges that have times are trained on in that order, as a batch has one cutoff."""
        return SeedOrder(in_order=self.edges.times is not None)

    def owners(self, node_owners: Mapping[str, np.ndarray]) -> np.ndarray:
        sources = self.edges.pairs[0]
        source_owners = node_owners[self.edges.relation.source]
        owners = spill.zeros(len(sources), source_owners.dtype)
        for chunk in spill.chunks(len(sources)):
            owners[chunk] = source_owners[sources[chunk]]
        return owners

    def query(self, step: Step, rank: int) -> Query:
        # The negatives, the cutoff and the hidden edges follow from the global batch.
        batch = self._global_batch(step)
        seeds = step.seeds[rank]
        sources, targets = self._ends_and_negatives(seeds, batch.negatives, step.key)
        nodes, places = self._number_nodes(sources, targets)

        cutoff = self.cutoff
        if cutoff is None and self.edges.times is not None:
            cutoff = float(self.edges.times[batch.seeds].min(initial=np.inf))
        hidden = self.hidden
        if hidden is None:
            ends = batch.ends
            if not self.training:
                ends = ends[:, _are_among(batch.seeds, self.edges.asked)]
            hidden = hide(self.graph, ends)
        return Query(nodes, self._pairs(seeds, places, targets, batch), hidden, cutoff)

    def _global_batch(self, step: Step) -> GlobalBatch:
        """Return all ranks' edges, with the negatives that they share."""
        seeds = np.sort(np.concatenate(step.seeds))
        ends = self._endpoints(seeds, step.key)
        key = derive_key(step.key, *seeds[:1].tolist())
        draws = draw_each(key, torch.arange(self.negatives)).numpy()
        in_batch, uniform = np.split(draws, [self._num_in_batch])
        pool = self._pool(seeds)
        drawn = uniform % len(pool)
        drawn = drawn if isinstance(pool, range) else pool[drawn]
        negatives = np.append(ends[1, in_batch % len(seeds)], drawn)
        return GlobalBatch(seeds, ends, negatives, len(pool))

    @property
    def _num_in_batch(self) -> int:
        """How many of the negatives are drawn from the global batch's targets."""
        counts = {"uniform": 0, "in_batch": self.negatives, "mixed": self.negatives // 2}
        return counts[self.drawn_from]

    def _pool(self, seeds: np.ndarray) -> np.ndarray | range:
        """Return the nodes of the target type that have come to be by the last of these edges."""
        target_type, times = self.edges.relation.target, self.edges.times
        if times is None or target_type not in self.graph.node_times or not self.negatives:
            return range(self.graph.num_nodes[target_type])
        oldest_first, births = self._targets_by_age
        return oldest_first[: np.searchsorted(births, times[seeds].max(), "right")]

    def _ends_and_negatives(
        self, seeds: np.ndarray, negatives: np.ndarray, key: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the seeds' sources, and their targets followed by the negatives, if any seed."""
        sources, targets = self._endpoints(seeds, key)
        return sources, np.append(targets, negatives) if len(seeds) else targets

    def _pairs(
        self, seeds: np.ndarray, places: np.ndarray, targets: np.ndarray, batch: GlobalBatch
    ) -> Pairs:
        """Return the pairs to score.

        `places` has the output row of each source, target and negative. `targets` has the nodes of
        the latter two.
        """
        rows = np.split(places.astype(np.int32), [len(seeds), 2 * len(seeds)])
        features = np.empty((len(seeds), 0), np.float32)
        if self.edges.features is not None:
            features = self.edges.features[seeds]
        log_chances = np.empty(0, np.float32)
        if self.negatives and self.drawn_from == "mixed":
            log_chances = np.log(self._chances(targets, len(seeds), batch)).astype(np.float32)
        return Pairs(*map(torch.from_numpy, (*rows, features, log_chances)))

    def _chances(self, targets: np.ndarray, num_pairs: int, batch: GlobalBatch) -> np.ndarray:
        """Return each target's chance in one draw of a mixed negative, over a uniform draw's.

        The first `num_pairs` are true targets. Their own edges are not counted, as the chance must
        not tell them from the negatives.
        """
        in_batch = np.sort(batch.ends[1])
        counts = np.searchsorted(in_batch, targets, "right") - np.searchsorted(in_batch, targets)
        counts[:num_pairs] -= 1
        share = self._num_in_batch / self.negatives
        return 1 - share + share * counts * batch.pool_size / len(in_batch)

    def _endpoints(self, seeds: np.ndarray, key: int) -> np.ndarray:
        """Return [2, seeds]: the sources and the targets of the edges.

        Negatives replace only targets, so in training with them an undirected edge is flipped at
        random.
        """
        ends = self.edges.pairs[:, seeds].astype(np.int64)
        if not (self.negatives and self.training and self.edges.undirected):
            return ends
        flipped = draw_each(derive_key(key, "turn"), torch.from_numpy(seeds.astype(np.int64))) & 1
        return np.where(flipped.numpy(), ends[::-1], ends)

    @cached_property
    def _targets_by_age(self) -> tuple[np.ndarray, np.ndarray]:
        """The nodes of the target type in the order in which they came to be, and their times."""
        births = self.graph.node_times[self.edges.relation.target]
        order = births.argsort(kind="stable")
        return order, births[order]

    def _number_nodes(
        self, sources: np.ndarray, targets: np.ndarray
    ) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Return the distinct nodes by type, and the output row of each source and then target."""
        source_type, _, target_type = self.edges.relation
        if source_type == target_type:
            places, nodes = pd.factorize(np.append(sources, targets))
            return {source_type: nodes}, places
        source_places, source_nodes = pd.factorize(sources)
        target_places, target_nodes = pd.factorize(targets)
        places = np.append(source_places, len(source_nodes) + target_places)
        return {source_type: source_nodes, target_type: target_nodes}, places


def hide(graph: TypedGraph, pairs: np.ndarray) -> Hidden:
    """Return the keys that hide `pairs`, and their reverses, in each relation that may hold them.

    `pairs` is [2, edges]: the sources and the targets of some of the edges that are predicted.
    """
    edges = graph.target.edges
    assert edges is not None
    if pairs.size == 0:
        return {}
    if edges.relation.source == edges.relation.target:
        pairs = np.hstack([pairs, pairs[::-1]])
    hidden = {}
    for relation in edges.holders:
        sources, targets = pairs if relation.source == edges.relation.source else pairs[::-1]
        num_sources = graph.num_nodes[relation.source]
        hidden[relation] = np.unique(targets.astype(np.int64) * num_sources + sources)
    return hidden


def _are_among(numbers: np.ndarray, ascending: np.ndarray) -> np.ndarray:
    """Return a mask of the `numbers` that occur in the sorted array `ascending`."""
    return np.searchsorted(ascending, numbers, "right") > np.searchsorted(ascending, numbers)

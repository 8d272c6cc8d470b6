"""Link prediction: which targets a source will have an edge to.

Each step draws one set of negatives, which all its edges share, so that they add few rows.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from quietgnn.comm.runtime import Runtime
from quietgnn.datasets.targets.mirrors import pair_keys
from quietgnn.graph.graph import TypedGraph
from quietgnn.kernels.random import derive_key, draw_each, shuffled
from quietgnn.models.network import Network
from quietgnn.options import NOT_NEGATIVE, POSITIVE
from quietgnn.sampling.copies import distinct_copies
from quietgnn.sampling.seeding import EdgeSeeding, Negatives, NodeSeeding, Seeding
from quietgnn.sampling.timed import TimedEdgeSeeding, TimedNodeSeeding, TimeGrid
from quietgnn.tasks.base import Predictor, Task
from quietgnn.tasks.heads import Biased, DistMult, Dot
from quietgnn.tasks.metrics import LINK_METRICS, Scores, ranking_scores
from quietgnn.tasks.ranking import Encoded, Ranker, are_known, within_cap
from quietgnn.tasks.sharpness import fit_sharpness

MOST_CANDIDATES = 1 << 20
"""The size of the fixed sample of target nodes that are candidates, where there are more."""
MOST_SCORES = 1 << 31
"""The scores that ranking may take, however small the training set is."""
_FINAL_SCORES_A_TRAINING_EDGE = 1 << 15
"""How many the final ranking may take for each training edge, which costs a few epochs' time.
Beyond that, a fixed sample of the sources is ranked."""
_SCORES_A_TRAINING_EDGE = 1 << 12
"""How many scores an epoch's validation may take for each edge that the epoch has trained on."""
_FEWEST_EDGES = 1 << 14
"""An epoch of fewer edges may take as much validation as one of so many."""
_EDGES_TO_SHARPEN_ON = 2048
_RECALL_AT = 20


class _Period(NamedTuple):
    """The sources that are ranked against one state of the candidates."""

    nodes: np.ndarray
    """The sources in ascending order. A node is listed once for each of its times."""
    times: np.ndarray | None
    """The sources' own times, under `task.history=rolling`."""
    cutoff: float | None
    """The time as of which the candidates are seen, and the sources if they have no own times."""


_Encode = Callable[[_Period, np.ndarray], tuple[Encoded, Encoded]]
"""Takes a period and the candidates' ids, and returns this rank's share of the sources and of the
candidates, as rows whose dot products are the scores. A source's id is its place in the period."""


class LinkPrediction(Task):
    """The task of ranking each source's targets.

    `measure` gets the held-out pairs, [edges, 2], and their ranks, which count from 1.
    """

    reads = "edges"
    metrics = LINK_METRICS
    label_bytes = 0

    def __init__(
        self,
        graph: TypedGraph,
        runtime: Runtime,
        hidden: int = 0,
        head: Literal["dot", "distmult"] = "dot",
        negatives: Negatives = "uniform",
        num_negatives: Annotated[int, POSITIVE] = 128,
        temperature: Annotated[float, NOT_NEGATIVE] = 0.125,
        all_links: bool = False,
    ) -> None:
        """Set up the head, and the drawing of negatives.

        Args:
            negatives: Whether they are drawn from all nodes, from the batch's targets, or both.
            num_negatives: How many negatives each step draws.
            temperature: The divisor of a pair's cosine. With 0, a score is the plain product.
            all_links: Not used here. `select_target` reads it, and has chosen the edges already.
        """
        super().__init__(graph, runtime, width=1, hidden=hidden)
        assert graph.target.edges is not None
        self._edges = graph.target.edges
        self._head_name = head
        self._temperature = temperature
        self._drawn_from, self._num_negatives = negatives, num_negatives
        trained = len(self.target.split.train) if self.target.split else 0
        self._most_candidates = MOST_CANDIDATES
        self._most_scores = max(MOST_SCORES, _FINAL_SCORES_A_TRAINING_EDGE * trained)
        self._grid = None
        if self.target.rolling and self.target.split and self._edges.times is not None:
            self._grid = TimeGrid.of(self._edges.times, self.target.split)

    def details(self) -> dict[str, Any]:
        return {"time_grid": list(self._grid.points)} if self._grid else {}

    def restore(self, details: Mapping[str, Any]) -> None:
        points = details.get("time_grid")
        self._grid = TimeGrid(tuple(points)) if points else None

    def make_head(self) -> Dot:
        if self._head_name == "distmult":
            return DistMult(self.outputs, self._temperature)
        return Dot(self._temperature)

    def attach(self, model: Network) -> None:
        head, relation = self.make_head(), self._edges.relation
        if model.bias_columns:
            head = Biased(head, model.bias_columns, one_type=relation.source == relation.target)
        model.head = head

    def seeding(self, split: str | None) -> Seeding:
        seeding = super().seeding(split)
        assert isinstance(seeding, EdgeSeeding)
        return replace(seeding, negatives=self._num_negatives, drawn_from=self._drawn_from)

    def _edge_seeding(self) -> EdgeSeeding:
        seeding = super()._edge_seeding()
        return (
            replace(seeding, grid=self._grid) if isinstance(seeding, TimedEdgeSeeding) else seeding
        )

    def loss_sum(self, outputs: Tensor, seeds: np.ndarray) -> Tensor:
        """Return the summed cross-entropy of each edge's target (column 0) among its negatives."""
        return (outputs.logsumexp(1) - outputs[:, 0]).sum()

    def scores(self, model: Predictor, split: str, metric: str) -> Scores:
        source_type, _, target_type = self._edges.relation

        def encode(period: _Period, candidates: np.ndarray) -> tuple[Encoded, Encoded]:
            nodes, times, cutoff = period
            encoded_candidates = encode_nodes(model, candidates, NodeSeeding(target_type, cutoff))
            if times is not None:
                seeding = TimedNodeSeeding(source_type, nodes, times)
                places, rows = encode_nodes(model, np.arange(len(nodes)), seeding)
            else:
                if source_type == target_type:
                    ids, rows = encoded_candidates.take(nodes)
                else:
                    ids, rows = encode_nodes(model, nodes, NodeSeeding(source_type, cutoff))
                places = np.searchsorted(nodes, ids)
            return Encoded(places, queries_of(model, rows)), encoded_candidates

        return self._score_ranking(split, encode)

    def adapt(self, model: Predictor) -> None:
        seeds = self.seeds("validation")
        if isinstance(model.head, Biased) and self._temperature and len(seeds):
            sample = seeds[:: math.ceil(len(seeds) / _EDGES_TO_SHARPEN_ON)]
            fit_sharpness(model.head, model, sample, self.seeding("validation"), self._runtime)

    def for_validation(self, trained: int) -> "LinkPrediction":
        """Return a task that ranks a fixed sample, if ranking all would outweigh the training."""
        trained = max(trained, _FEWEST_EDGES)
        sampled = copy(self)
        sampled._most_candidates = min(self._most_candidates, trained)
        sampled._most_scores = min(MOST_SCORES, _SCORES_A_TRAINING_EDGE * trained)
        ranks_as_much = sampled._ranked_sizes("validation") == self._ranked_sizes("validation")
        return self if ranks_as_much else sampled

    def compare(self, scores: Scores, split: str, metric: str) -> dict[str, Any]:
        """Compare the scores with those of ranking targets by the edges that the model sees."""
        peers, edges = self._runtime.peers, self._edges
        stripe = slice(peers.rank, None, peers.size)

        def popularity(cutoff: float | None) -> np.ndarray:
            """Count each target's training edges, or under `rolling` all before the cutoff."""
            seen = self.seeds("train")
            if self._grid and edges.times is not None:
                seen = np.flatnonzero(edges.times < cutoff)
            targets = edges.pairs[:, seen].ravel() if edges.undirected else edges.pairs[1, seen]
            return np.bincount(targets, minlength=self._num_nodes(edges.relation.target))

        def encode_as_column(ids: np.ndarray, values: np.ndarray) -> Encoded:
            rows = torch.from_numpy(values[stripe, None].astype(np.float32))
            return Encoded(ids[stripe], self._bus.to_device(rows, "control"))

        def encode(period: _Period, candidates: np.ndarray) -> tuple[Encoded, Encoded]:
            """Encode the nodes so that a pair's dot product is its target's popularity."""
            queries = encode_as_column(np.arange(len(period.nodes)), np.ones(len(period.nodes)))
            return queries, encode_as_column(candidates, popularity(period.cutoff)[candidates])

        baseline = self._score_ranking(split, encode)
        details = self._compare_with_baseline("popularity", baseline, scores, split, metric)
        return details | {"ranked": self._ranked_sizes(split)}

    def _ranked_sizes(self, split: str) -> dict[str, int]:
        """Count the edges of a split that are ranked, and their candidates."""
        pairs = self._ranked_pairs(split)
        return {"edges": pairs.shape[1], "candidates": len(self._candidates(pairs))}

    def _score_ranking(self, split: str, encode: _Encode) -> Scores:
        """Rank a split's held-out edges among the candidates. Return the metrics. Collective."""
        pairs = self._ranked_pairs(split)
        candidates = self._candidates(pairs)
        scored_pairs, times = self._with_non_edges(pairs, candidates, split)
        is_edge = np.arange(scored_pairs.shape[1]) < pairs.shape[1]
        scores, ranks = np.empty(len(is_edge), np.float32), np.empty(pairs.shape[1])
        for period, members, places in self._periods(split, scored_pairs[0], times):
            existing = candidates
            if times is not None:
                existing = candidates[
                    self._exist(self._edges.relation.target, candidates, times[members].max())
                ]
            local_sources, local_candidates = encode(period, existing)
            ranker = Ranker(self._edges, local_candidates, self._runtime)
            sources = local_sources.all_gather(self._runtime)
            asked = np.stack([places, scored_pairs[1, members]])
            scores[members] = ranker.scores(sources, asked)
            edges = members[is_edge[members]]
            ranks[edges] = ranker.ranks(
                sources, asked[:, is_edge[members]], scores[edges], period.nodes
            )
        built_in = {
            "mrr": float(np.mean(1 / ranks)),
            "recall_at_20": _recall(pairs[0], ranks),
            "roc_auc": ranking_scores(scores[:, None], is_edge[:, None])["roc_auc"],
        }
        return self._merge_scores(built_in, self._measured_scores(pairs.T, ranks))

    def _with_non_edges(
        self, pairs: np.ndarray, candidates: np.ndarray, split: str
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Return the held-out `pairs` followed by about as many non-edges, and any times of all.

        The non-edges get the times of held-out pairs that are evenly spread. One with an end that
        has not come to be by then is dropped.
        """
        non_edges = self._non_edges(pairs.shape[1], candidates, split)
        if self._edges.times is None:
            return np.hstack([pairs, non_edges]), None
        times, count = self._first_times(split, pairs), non_edges.shape[1]
        dealt = times[np.arange(count) * len(times) // max(1, count)]
        source_type, _, target_type = self._edges.relation
        kept = self._exist(source_type, non_edges[0], dealt) & self._exist(
            target_type, non_edges[1], dealt
        )
        return np.hstack([pairs, non_edges[:, kept]]), np.append(times, dealt[kept])

    def _exist(self, node_type: str, nodes: np.ndarray, times: np.ndarray | float) -> np.ndarray:
        """Mark the `nodes` that have come to be by `times`."""
        births = self._graph.node_times.get(node_type)
        return np.ones(len(nodes), bool) if births is None else births[nodes] <= times

    def _periods(
        self, split: str, sources: np.ndarray, times: np.ndarray | None
    ) -> Iterator[tuple[_Period, np.ndarray, np.ndarray]]:
        """Yield each period, the positions of its scored pairs, and their sources' places in it.

        The positions are in order of those places. `sources` and `times` are the scored pairs'.
        """
        if self._grid is None or times is None:
            nodes, places = np.unique(sources, return_inverse=True)
            order = places.argsort(kind="stable")
            yield _Period(nodes, None, self.cutoff(split)), order, places[order]
            return
        cutoffs = self._grid.floor(times)
        for cutoff in np.unique(cutoffs):
            members = np.flatnonzero(cutoffs == cutoff)
            members = members[np.lexsort((times[members], sources[members]))]
            places, _ = distinct_copies(sources[members], times[members])
            firsts = members[np.unique(places, return_index=True)[1]]
            yield _Period(sources[firsts], times[firsts], float(cutoff)), members, places

    def _first_times(self, split: str, pairs: np.ndarray) -> np.ndarray:
        """Return the time at which each of a split's distinct `pairs` first occurs in it."""
        assert self._edges.times is not None
        seeds, num_targets = self.seeds(split), self._num_nodes(self._edges.relation.target)
        listed = self._edges.pairs[:, seeds]
        keys = pair_keys(listed, num_targets)[:, None]
        if self._edges.undirected:
            keys = np.column_stack([keys, pair_keys(listed[::-1], num_targets)])
        distinct, firsts = np.unique(keys, return_index=True)  # The seeds are in order of time.
        found = firsts[np.searchsorted(distinct, pair_keys(pairs, num_targets))]
        return self._edges.times[seeds[found // keys.shape[1]]]

    def _ranked_pairs(self, split: str) -> np.ndarray:
        """Return the distinct held-out pairs to rank, as [2, pairs] in order of source.

        An undirected edge counts both ways. Beyond the most scores, only some sources are kept,
        each with all of its pairs.
        """
        pairs = self._edges.pairs[:, self.seeds(split)].astype(np.int64)
        if self._edges.undirected:
            pairs = np.hstack([pairs, pairs[::-1]])
        num_targets = self._num_nodes(self._edges.relation.target)
        pair_keys = np.unique(pairs[0] * num_targets + pairs[1])
        pairs = np.stack(np.divmod(pair_keys, num_targets))
        return within_cap(pairs, num_targets, self._most_candidates, self._most_scores)

    def _candidates(self, pairs: np.ndarray) -> np.ndarray:
        """Return the ascending candidates: the fixed sample, and the pairs' ends of that type."""
        same_type = self._edges.relation.source == self._edges.relation.target
        sample = self._sampled_targets[: self._most_candidates]
        return np.union1d(sample, pairs if same_type else pairs[1])

    @cached_property
    def _sampled_targets(self) -> np.ndarray:
        """A fixed sample of at most `MOST_CANDIDATES` nodes of the target type."""
        nodes = np.arange(self._num_nodes(self._edges.relation.target))
        return shuffled(nodes, derive_key("candidates"))[:MOST_CANDIDATES].copy()

    def _non_edges(self, count: int, candidates: np.ndarray, split: str) -> np.ndarray:
        """Return up to `count` random pairs that are not edges, as [2, pairs], for ROC-AUC.

        Both ends are drawn uniformly, as in the graph autoencoder's paper.
        """
        source_type, _, target_type = self._edges.relation
        draws = draw_each(derive_key("non-edges", split), torch.arange(2 * count)).numpy()
        pairs = candidates[draws.reshape(2, count) % len(candidates)]
        if source_type != target_type:
            pairs[0] = draws[:count] % self._num_nodes(source_type)
        return pairs[:, ~are_known(self._edges, pairs)]

    def _num_nodes(self, node_type: str) -> int:
        return self._graph.num_nodes[node_type]


def encode_nodes(model: Predictor, ids: np.ndarray, seeding: Seeding) -> Encoded:
    """Run the model on `ids`, and return this rank's share of the outputs. Collective."""
    with closing(model.answers(ids, seeding)) as answers:
        id_batches, output_batches = zip(*answers, strict=True)
        return Encoded.from_parts(id_batches, output_batches)


@torch.no_grad()
def queries_of(model: Predictor, rows: Tensor) -> Tensor:
    """Return the head's query vectors for the sources' output `rows`."""
    assert isinstance(model.head, Dot)
    return model.head.queries(rows)


def _recall(sources: np.ndarray, ranks: np.ndarray) -> float:
    """Return the mean over the sources of the share of their held-out targets in their top 20.

    `ranks` leave out a source's other held-out targets, but here those compete with each other.
    """
    order = np.lexsort((ranks, sources))
    _, starts, counts = np.unique(sources[order], return_index=True, return_counts=True)
    held_out_ahead = np.arange(len(order)) - np.repeat(starts, counts)
    is_hit = ranks[order] + held_out_ahead <= _RECALL_AT
    hits = np.add.reduceat(is_hit, starts, dtype=int)
    return float(np.mean(hits / counts))

"""Ranks many candidates for a few sources at a time, so that all pairs are never held at once.

Each rank keeps the candidates that it has computed, and only the sources' outputs travel.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from quietgnn.comm.runtime import Runtime
from quietgnn.graph.graph import TargetEdges
from quietgnn.kernels.jit import kernel
from quietgnn.kernels.matmul import matmul
from quietgnn.kernels.random import derive_key, draw_each

_SCORES_AT_ONCE = 1 << 22
_FEW_QUERIES = 64
"""Up to so many queries are the right factor of a product, which a library may copy."""
_ROUNDING = 1e-6
"""The distance, relative to their size, within which two scores are a tie."""
_PASSES_A_SORT = 32
"""How many passes over a source's scores, one for each pair, cost about as much as a sort."""
_COMPILED_PASSES_A_SORT = 256
"""The same on CPU, where a pass is compiled."""


class Encoded(NamedTuple):
    """Some nodes, with a vector for each."""

    ids: np.ndarray
    """The nodes' ids, in ascending order."""
    rows: Tensor
    """The [nodes, width] vectors."""

    @classmethod
    def from_parts(cls, ids: Sequence[np.ndarray], rows: Sequence[Tensor]) -> "Encoded":
        """Concatenate several parts' ids and rows, and sort them by id."""
        all_ids = np.concatenate(ids)
        order = np.argsort(all_ids)
        return cls(all_ids[order], torch.cat(list(rows))[torch.from_numpy(order)])

    def find(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the positions in `ids` of the nodes held here, and their positions in `rows`."""
        positions = np.searchsorted(self.ids, ids)
        # An id beyond the last one lands on the appended -1, which matches nothing.
        held = np.flatnonzero(np.append(self.ids, -1)[positions] == ids)
        return held, positions[held]

    def take(self, ids: np.ndarray) -> "Encoded":
        """Return the nodes among the ascending `ids` that are held here, with their vectors."""
        held, positions = self.find(ids)
        return Encoded(ids[held], self.rows[torch.from_numpy(positions)])

    def all_gather(self, runtime: Runtime) -> "Encoded":
        """Return all ranks' nodes together, on every rank. Collective."""
        peers = runtime.peers
        ids_by_rank = peers.all_gather(torch.from_numpy(self.ids), "control")
        rows_by_rank = peers.all_gather(self.rows, "control", [len(ids) for ids in ids_by_rank])
        return Encoded.from_parts([ids.numpy() for ids in ids_by_rank], rows_by_rank)


@dataclass(frozen=True)
class Ranker:
    """A scorer of sources against candidate targets, by the dot products of their vectors.

    Its methods take pairs as [2, pairs] ids, and `sources` that hold all of those pairs' sources.
    """

    edges: TargetEdges
    candidates: Encoded
    """This rank's share of the candidates."""
    runtime: Runtime

    def scores(self, sources: Encoded, pairs: np.ndarray) -> np.ndarray:
        """Return the score of each pair, whose target must be some rank's candidate. Collective."""
        local_pairs, target_positions = self.candidates.find(pairs[1])
        _, source_positions = sources.find(pairs[0, local_pairs])
        queries = sources.rows[torch.from_numpy(source_positions)]
        products = (queries * self.candidates.rows[torch.from_numpy(target_positions)]).sum(1)
        scores = torch.zeros(pairs.shape[1])
        scores[torch.from_numpy(local_pairs)] = self.runtime.bus.to_host(products, "control")
        self.runtime.peers.all_reduce(scores, "control")
        return scores.numpy()

    def ranks(
        self,
        sources: Encoded,
        pairs: np.ndarray,
        scores: np.ndarray,
        nodes: np.ndarray | None = None,
    ) -> np.ndarray:
        """Return each pair's rank among the candidates that its source has no known edge to.

        Ranks count from 1, and a tie counts half. The pairs must be in order of source, so that
        each source is scored once. `scores` are the pairs' own. With `nodes`, a source's id is its
        position in that array, which may list a node once for each of several times. Collective.
        """
        bus = self.runtime.bus
        source_ids, pair_counts = np.unique(pairs[0], return_counts=True)
        source_nodes = source_ids if nodes is None else nodes[source_ids]
        pair_offsets = np.append(0, pair_counts.cumsum())
        source_positions = torch.from_numpy(sources.find(source_ids)[1])
        pair_scores = bus.to_device(torch.from_numpy(scores), "control")
        halves = torch.zeros(pairs.shape[1], dtype=torch.int64)
        for chunk in self._chunks(len(source_ids)):
            rivals = self._rival_scores(source_nodes[chunk], sources.rows[source_positions[chunk]])
            chunk_pairs = slice(pair_offsets[chunk.start], pair_offsets[chunk.stop])
            above = self._halves_above(rivals, pair_counts[chunk], pair_scores[chunk_pairs])
            halves[chunk_pairs] = bus.to_host(above, "control")
        self.runtime.peers.all_reduce(halves, "control")
        return 1 + halves.numpy() / 2

    def best(self, sources: np.ndarray, queries: Tensor, count: int) -> Tensor:
        """Return each source's `count` best candidates that it has no known edge to.

        The result is [sources, 2 * count] in float64: the scores, and then the candidates'
        positions. Where a source has too few such candidates, the last scores are minus infinity.
        """
        parts = [queries.new_empty(0, 2 * count, dtype=torch.float64)]  # In case of no sources.
        for chunk in self._chunks(len(sources)):
            scores, positions = self._rival_scores(sources[chunk], queries[chunk]).topk(count)
            parts.append(torch.cat([scores.double(), positions.double()], 1))
        return torch.cat(parts)

    def _chunks(self, count: int) -> Iterator[slice]:
        """Split `count` rows of candidates' scores into slices of about `_SCORES_AT_ONCE`."""
        step = max(1, _SCORES_AT_ONCE // max(1, len(self.candidates.ids)))
        return (slice(start, min(start + step, count)) for start in range(0, count, step))

    def _halves_above(self, rivals: Tensor, counts: np.ndarray, scores: Tensor) -> Tensor:
        """Count, for each score, 2 for each of its source's rivals above it, and 1 for each tie.

        `rivals` is [sources, candidates], and source i has the next `counts[i]` of the scores.
        A hub is a source with so many scores that sorting its rivals beats comparing with each.
        """
        slack = _ROUNDING * (1 + scores.abs())
        low, high = scores - slack, scores + slack
        halves = torch.zeros(len(scores), dtype=torch.int64, device=scores.device)
        is_hub = counts > (_COMPILED_PASSES_A_SORT if rivals.is_cpu else _PASSES_A_SORT)
        source_of_score = np.arange(len(counts)).repeat(counts)

        compared = np.flatnonzero(~is_hub[source_of_score])
        for chunk in self._chunks(len(compared)):
            positions = torch.from_numpy(compared[chunk])
            sources = torch.from_numpy(source_of_score[compared[chunk]])
            count = count_halves_compiled if rivals.is_cpu else count_halves
            halves[positions] = count(rivals, sources, low[positions], high[positions])

        # One search serves all hubs. Each has a row of scores, padded with its last one.
        hubs = np.flatnonzero(is_hub)
        if len(hubs):
            ends = counts.cumsum()
            starts = ends - counts
            padded = np.minimum(starts[hubs, None] + np.arange(counts.max()), ends[hubs, None] - 1)
            positions = torch.from_numpy(padded)
            sorted_rivals = rivals[torch.from_numpy(hubs)].sort().values
            not_above = torch.searchsorted(sorted_rivals, high[positions], right=True)
            below = torch.searchsorted(sorted_rivals, low[positions])
            halves[positions] = 2 * sorted_rivals.shape[1] - not_above - below
        return halves

    def _rival_scores(self, sources: np.ndarray, queries: Tensor) -> Tensor:
        """Return [sources, candidates] scores, with minus infinity for known edges and loops."""
        rows, targets = known_targets(self.edges, sources)
        held, columns = self.candidates.find(targets)
        if len(queries) <= _FEW_QUERIES:
            scores = matmul(self.candidates.rows, queries.T).T.contiguous()
        else:
            scores = matmul(queries, self.candidates.rows.T)
        scores[torch.from_numpy(rows[held]), torch.from_numpy(columns)] = -torch.inf
        return scores


def count_halves(rivals: Tensor, sources: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """Count, in each source's row of `rivals`, 2 for a value above `high`, and 1 from `low` on."""
    rows = rivals[sources]
    return (rows > high[:, None]).sum(1) + (rows >= low[:, None]).sum(1)


def count_halves_compiled(rivals: Tensor, sources: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """Return what `count_halves` does, for tensors on the host, without copying a row."""
    return torch.from_numpy(_count_halves(*(x.numpy() for x in (rivals, sources, low, high))))


@kernel
def _count_halves(
    rivals: np.ndarray, sources: np.ndarray, low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    halves = np.empty(len(sources), np.int64)
    for i, source in enumerate(sources):
        row, least, most, count = rivals[source], low[i], high[i], np.int32(0)
        for column in range(len(row)):
            count = np.int32(count + (row[column] > most) + (row[column] >= least))
        halves[i] = count
    return halves


def within_cap(
    pairs: np.ndarray, num_targets: int, most_rivals: int, most_scores: int
) -> np.ndarray:
    """Keep the pairs of a fixed sample of the sources, whose ranking takes `most_scores` at most.

    A source keeps all of its pairs or none, and at least one source is kept.

    Args:
        pairs: The [2, pairs] ids, in order of source.
        num_targets: The number of nodes of the target type.
        most_rivals: The most candidates that there are besides the kept pairs' ends.
    """
    sources, counts = np.unique(pairs[0], return_counts=True)
    order = np.argsort(draw_each(derive_key("ranked"), torch.from_numpy(sources)).numpy())
    # For each prefix of the shuffled sources: how many passes, over how many candidates.
    passes = np.minimum(counts[order], _PASSES_A_SORT).cumsum()
    num_candidates = np.minimum(num_targets, most_rivals + 2 * counts[order].cumsum())
    is_kept = np.empty(len(sources), bool)
    is_kept[order] = passes <= most_scores // num_candidates
    is_kept[order[:1]] = True
    return pairs[:, is_kept.repeat(counts)]


def known_targets(edges: TargetEdges, sources: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the known edges of `sources`, as each one's position in `sources` and its target.

    Where both ends have one type, each source also counts as its own target.
    """
    indptr, indices = edges.known
    counts = indptr[sources + 1] - indptr[sources]
    rows = np.repeat(np.arange(len(sources)), counts)
    # A source's edges start at `result_starts` in the result, and at `indptr` in `indices`.
    result_starts = counts.cumsum() - counts
    targets = indices[np.arange(len(rows)) + (indptr[sources] - result_starts)[rows]]
    if edges.relation.source != edges.relation.target:
        return rows, targets
    return np.append(rows, np.arange(len(sources))), np.append(targets, sources)


def are_known(edges: TargetEdges, pairs: np.ndarray) -> np.ndarray:
    """Mark the pairs that are edges, or that join a node to itself."""
    is_loop = (pairs[0] == pairs[1]) & (edges.relation.source == edges.relation.target)
    return _are_listed(*edges.known, pairs) | is_loop


@kernel
def _are_listed(indptr: np.ndarray, indices: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Mark the [2, pairs] that are edges of a CSR adjacency by source.

    Each source's targets ascend, so a hub's are searched and never scanned.
    """
    listed = np.empty(pairs.shape[1], np.bool_)
    for i in range(len(listed)):
        targets = indices[indptr[pairs[0, i]] : indptr[pairs[0, i] + 1]]
        place = np.searchsorted(targets, pairs[1, i])
        listed[i] = place < len(targets) and targets[place] == pairs[1, i]
    return listed

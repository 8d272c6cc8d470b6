"""Ranks against a count by brute force, and the work that hubs and the cap allow."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from quietgnn.comm.peers import Peers
from quietgnn.graph.graph import Adjacency, Relation
from quietgnn.tasks import ranking
from quietgnn.tasks.ranking import Encoded, Ranker, are_known, within_cap
from tests.support.graphs import cpu_runtime

TARGETS = 500
HELD_OUT = [3, 200, 1, 33, 32, 90, 7]
"""Each source's number of pairs. Over 32 make a hub."""


def known_edges(matrix):
    indptr = np.append(0, matrix.sum(1).cumsum())
    known = Adjacency(indptr, np.nonzero(matrix)[1])
    return SimpleNamespace(known=known, relation=Relation("user", "rates", "item"))


def pairs_of(counts):
    sources = np.arange(len(counts)).repeat(counts)
    return np.stack([sources, np.concatenate([np.arange(count) for count in counts])])


@pytest.mark.parametrize("sources_at_once", [1, 3, 100])
def test_a_hub_is_scored_once_and_ranked_as_any_source(tmp_path, monkeypatch, sources_at_once):
    monkeypatch.setattr(ranking, "_COMPILED_PASSES_A_SORT", 32)
    rng, pairs = np.random.default_rng(0), pairs_of(HELD_OUT)
    known = rng.random((len(HELD_OUT), TARGETS)) < 0.2
    known[*pairs] = True
    users, items = (rng.integers(-2, 3, (n, 4)).astype(np.float32) for n in known.shape)
    scores = users @ items.T  # Whole numbers, with many ties.
    rivals, held = np.where(known, -np.inf, scores)[pairs[0]], scores[*pairs][:, None]
    wanted = 1 + (rivals > held).sum(1) + (rivals == held).sum(1) / 2

    scored = []
    monkeypatch.setattr(ranking, "_SCORES_AT_ONCE", sources_at_once * TARGETS)
    monkeypatch.setattr(ranking, "_FEW_QUERIES", 0)
    monkeypatch.setattr(ranking, "matmul", lambda a, b: scored.append(len(a)) or a @ b)
    sources, candidates = (Encoded(np.arange(len(x)), torch.tensor(x)) for x in (users, items))
    ranker = Ranker(known_edges(known), candidates, cpu_runtime(Peers(), tmp_path))
    assert ranker.ranks(sources, pairs, scores[*pairs]).tolist() == wanted.tolist()
    assert sum(scored) == len(HELD_OUT)


def test_the_compiled_count_is_that_of_torch_with_ties_and_masked_rivals():
    rng = np.random.default_rng(0)
    rivals = torch.from_numpy(rng.integers(5, size=(7, 300)).astype(np.float32))
    rivals[:, ::9] = -torch.inf
    sources = torch.from_numpy(rng.integers(7, size=50))
    scores = torch.from_numpy(rng.integers(5, size=50).astype(np.float32))
    arguments = rivals, sources, scores - 0.1, scores + 0.1
    assert torch.equal(ranking.count_halves_compiled(*arguments), ranking.count_halves(*arguments))


def test_known_pairs_are_told_from_the_others():
    known = np.random.default_rng(0).random((6, 9)) < 0.4
    known[2], known[5] = False, True
    every_pair = np.indices(known.shape).reshape(2, -1)
    assert np.array_equal(are_known(known_edges(known), every_pair), known.ravel())


@pytest.mark.parametrize(("count", "kept_sources"), [(1, 100), (8, 12), (32, 3), (900, 3)])
def test_the_cap_keeps_whole_sources_and_a_hub_counts_as_32_pairs(count, kept_sources):
    kept = within_cap(pairs_of([count] * 200), 1000, 1000, 100 * 1000)
    assert np.unique(kept[0], return_counts=True)[1].tolist() == [count] * kept_sources


def test_the_cap_counts_the_candidates_that_hubs_bring_and_keeps_one_source_at_least():
    pairs = pairs_of([1000] * 50)
    assert within_cap(pairs, 10**6, 100, 64 * 4100).shape[1] == 2000
    assert within_cap(pairs, 10**6, 100, 1).shape[1] == 1000

from collections import Counter

import numpy as np
import scipy.stats
import torch
from hypothesis import given
from hypothesis import strategies as st

from quietgnn.kernels import numba, reference
from quietgnn.kernels.edges import Frontier


def sample_neighbors(*arguments, body=numba):
    tensors = map(torch.from_numpy, arguments[:3])
    (found,) = body.sample_neighbors([Frontier(*tensors, arguments[4])], arguments[3])
    return [part.numpy() for part in found]


@given(
    st.lists(st.integers(0, 30), max_size=20),
    st.sampled_from([-1, 1, 3, 25]),
    st.integers(0, 2**62),
)
def test_sampling_takes_distinct_neighbours_and_equals_the_reference(degrees, fanout, key):
    indptr = np.cumsum([0, *degrees])
    arrays = indptr, np.arange(indptr[-1]), np.arange(len(degrees))[::-1].copy()
    offsets, picks = sample_neighbors(*arrays, fanout, key)
    for node, own in zip(arrays[2], np.split(picks, offsets[1:-1]), strict=False):
        assert len(set(own)) == len(own) == min(degrees[node], fanout % 1000)
        assert set(own) <= set(range(indptr[node], indptr[node + 1]))
    plain = sample_neighbors(*arrays, fanout, key, body=reference)
    assert [part.tolist() for part in plain] == [offsets.tolist(), picks.tolist()]


def test_every_subset_is_equally_likely():
    nodes = np.arange(20_000)
    _, picks = sample_neighbors(np.arange(20_001) * 6, np.tile(np.arange(6), 20_000), nodes, 3, 7)
    counts = Counter(map(frozenset, picks.reshape(-1, 3).tolist()))
    assert len(counts) == 20
    assert scipy.stats.chisquare(list(counts.values())).pvalue > 0.001


def test_many_picks_among_many_neighbours_equal_the_references_on_any_threads(threads):
    indptr = np.cumsum([0, *[2047, 2048, 2049, 9000, 3] * 40])
    arguments = indptr, np.arange(indptr[-1]), np.arange(200), 1500, 7
    expected = sample_neighbors(*arguments, body=reference)
    for count in (1, 3):
        threads(count)
        assert all(map(np.array_equal, sample_neighbors(*arguments), expected))

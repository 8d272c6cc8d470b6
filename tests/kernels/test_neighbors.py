from collections import Counter

import numpy as np
import scipy.stats
import torch
from hypothesis import given
from hypothesis import strategies as st

from quietgnn.kernels.neighbors import sample_neighbors, sample_neighbors_twin


@given(
    st.lists(st.integers(0, 30), max_size=20),
    st.sampled_from([-1, 1, 3, 25]),
    st.integers(0, 2**62),
)
def test_sampling_takes_distinct_neighbours_and_equals_its_twin(degrees, fanout, key):
    indptr = np.cumsum([0, *degrees])
    arrays = indptr, np.arange(indptr[-1]), np.arange(len(degrees))[::-1].copy()
    offsets, picks = sample_neighbors(*arrays, fanout, key)
    for node, own in zip(arrays[2], np.split(picks, offsets[1:-1]), strict=False):
        assert len(set(own)) == len(own) == min(degrees[node], fanout % 1000)
        assert set(own) <= set(range(indptr[node], indptr[node + 1]))
    twin = sample_neighbors_twin(*map(torch.from_numpy, arrays), fanout, key)
    assert [part.tolist() for part in twin] == [offsets.tolist(), picks.tolist()]


def test_every_subset_is_equally_likely():
    nodes = np.arange(20_000)
    _, picks = sample_neighbors(np.arange(20_001) * 6, np.tile(np.arange(6), 20_000), nodes, 3, 7)
    counts = Counter(map(frozenset, picks.reshape(-1, 3).tolist()))
    assert len(counts) == 20
    assert scipy.stats.chisquare(list(counts.values())).pvalue > 0.001

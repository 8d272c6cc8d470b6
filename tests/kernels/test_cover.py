from itertools import product

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import maximum_bipartite_matching

from quietgnn.kernels import varint
from quietgnn.kernels.cover import vertex_cover


@given(st.lists(st.integers(0, 2**63 - 1) | st.integers(0, 300)))
def test_varints_come_back_and_take_seven_bits_a_byte(values):
    data = varint.pack(np.array(values, np.int64))
    assert varint.unpack(data).tolist() == values
    assert len(data) == sum(max(1, -(-value.bit_length() // 7)) for value in values)


@given(st.integers(0, 999))
def test_a_weighted_tree_gets_its_cheapest_cover(seed):
    rng, children = np.random.default_rng(seed), np.arange(1, 10)
    parents, costs = rng.integers(children), rng.integers(1, 9, size=10)
    taken = vertex_cover(children, parents, costs)
    choices = np.array(list(product([False, True], repeat=10)))
    covers = choices[(choices[:, children] | choices[:, parents]).all(1)]
    assert (taken[children] | taken[parents]).all() and costs @ taken == (covers @ costs).min()


@pytest.mark.parametrize("edges", [0, 500, 2000, 8000])
def test_a_bipartite_cover_is_near_the_matching_bound(edges):
    rng = np.random.default_rng(0)
    left, right = (rng.random((2, edges)) ** 2 * 1000).astype(int)
    taken = vertex_cover(left, 1000 + right, np.ones(2000))
    graph = scipy.sparse.csr_array((np.ones(edges), (left, right)), (1000, 1000))
    assert (taken[left] | taken[1000 + right]).all()
    assert taken.sum() <= 1.1 * (maximum_bipartite_matching(graph) >= 0).sum()

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from quietgnn.store.coded.model import designed_load, expected_packets
from quietgnn.store.coded.packets import decode, encode, plan_packets
from quietgnn.store.coded.placement import hashed_masks


def demands(rng, scheme, ranks, copies, rows, chances):
    owners = rng.integers(ranks, size=rows)
    if scheme == "designed":
        masks = hashed_masks(owners, ranks, copies, 7)
    else:
        masks = rng.integers(2**ranks, size=rows) | 1 << owners
    stored = masks >> np.arange(ranks)[:, None] & 1 > 0
    receivers, ids = np.nonzero(~stored & (rng.random(stored.shape) < chances[:, None]))
    return stored, ids, (receivers, masks[ids], owners[ids], ranks)


@given(
    st.sampled_from([None, "halo", "designed"]),
    st.lists(st.sampled_from([0, 0.1, 1.0]), min_size=3, max_size=6),
    st.integers(0, 60),
    st.sampled_from([1, 3, 40]),
    st.integers(0, 99),
)
def test_every_rank_decodes_its_rows_from_what_it_stores(scheme, chances, rows, width, seed):
    rng, ranks = np.random.default_rng(seed), len(chances)
    copies = rng.integers(1, ranks)
    stored, ids, wants = demands(rng, scheme, ranks, copies, rows, np.array(chances))
    packets = plan_packets(scheme, *wants, width)
    table = rng.integers(1, 256, (rows, width), np.uint8)
    shards = [table * own[:, None] for own in stored]  # Zeros where a rank has no copy.
    positions, mail = ids[packets.order], []
    for rank in range(ranks):
        data = encode(packets, rank, shards[rank], positions)
        mail.append(np.split(data, np.cumsum(packets.bytes_between(rank, ranks)[0])[:-1]))
    for rank in range(ranks):
        arrived = [sent[rank] for sent in mail]
        assert list(map(len, arrived)) == packets.bytes_between(rank, ranks)[1]
        decoded = decode(packets, rank, shards[rank], positions, np.concatenate(arrived))
        assert np.array_equal(decoded, table[positions[wants[0][packets.order] == rank]])
    assert sum(map(packets.multicast_bytes, range(ranks))) <= len(ids) * width


def test_a_designed_group_costs_its_largest_bucket_and_a_share_of_the_next():
    receivers = np.repeat([0, 1, 2, 3], [9, 6, 2, 0])
    packets = plan_packets("designed", receivers, 15 ^ 1 << receivers, 3 + 0 * receivers, 4, 12)
    assert packets.lengths.sum() == 12 * (9 + 6 / 3)


@pytest.mark.parametrize(("ranks", "copies"), [(4, 2), (5, 3)])
def test_the_designed_model_is_the_mean_load(ranks, copies):
    rng = np.random.default_rng(0)
    steps = (demands(rng, "designed", ranks, copies, 3000, np.full(ranks, 0.03)) for _ in range(40))
    loads = [plan_packets("designed", *wants, 6).lengths.sum() / 6 for *_, wants in steps]
    sets = [sum(1 << k for k in own) for own in combinations(range(ranks), copies)]
    size = round(3000 / len(sets))
    means = [{mask: 0.03 * size for mask in sets if not mask >> k & 1} for k in range(ranks)]
    assert designed_load(means, dict.fromkeys(sets, size)) == pytest.approx(
        np.mean(loads), rel=0.03
    )


@pytest.mark.parametrize("means", [(3, 5, 0), (2, 9, 4), (400, 30, 200)])
def test_expected_pairs_agree_with_simulation(means):
    buckets = np.random.default_rng(0).poisson(means, (20_000, 3))
    pairs = np.minimum(buckets.sum(1) // 2, buckets.sum(1) - buckets.max(1))
    assert expected_packets(np.array(means, float)) == pytest.approx(pairs.mean(), rel=0.02)

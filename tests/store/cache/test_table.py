from unittest import mock

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from quietgnn.comm.ledger import Traffic
from quietgnn.comm.peers import Peers
from quietgnn.errors import QuietGNNError
from quietgnn.kernels.aggregate import gather
from quietgnn.kernels.rows import Rows
from quietgnn.store.cache.budget import Budget
from quietgnn.store.cache.index import SortedIndex, index_bytes_per_row
from quietgnn.store.cache.table import CachedTable
from quietgnn.store.host import HostTable
from tests.support.graphs import cpu_runtime


@given(
    st.sampled_from([300, 1000, 2**31 + 5, 2**40]),
    st.integers(1, 200),
    st.integers(0, 99),
    st.booleans(),
)
def test_the_index_finds_exactly_its_keys_within_its_stated_size(rows, count, seed, clustered):
    rng = np.random.default_rng(seed)
    keys = np.unique(rng.integers(250 if clustered else rows, size=count))
    index = SortedIndex(rng.permutation(keys), rows)
    wanted = np.concatenate([keys, keys + 1, rng.integers(rows, size=50), [0, rows - 1]])
    slots = {key: slot for slot, key in enumerate(keys)}
    assert index.slots(wanted).tolist() == [slots.get(key, -1) for key in wanted]
    assert index.nbytes <= len(keys) * index_bytes_per_row(rows)


@pytest.mark.parametrize("width", [3, 128, 768])
@pytest.mark.parametrize("held", [0, 1, 10, 50])
def test_reads_are_exact_and_only_misses_are_charged(width, held):
    rng, peers, data = np.random.default_rng(held), Peers(), torch.randn(50, width)
    cached, wanted = rng.permutation(50)[:held], rng.permutation(50)[:30]
    table = CachedTable(cached, HostTable(data, cpu_runtime(peers).bus, "features"))
    expected = data[wanted]
    data[cached] = torch.nan  # A hit must not read the host.
    lookup = table.plan(wanted)
    assert torch.equal(gather(Rows(table.fetch(lookup), torch.tensor(lookup.index))), expected)
    moved = held + len(set(wanted) - set(cached))
    assert Traffic(peers.ledger.read()).bytes["host"]["features"] == 4 * width * moved


def test_fills_and_flushes_copy_a_piece_at_a_time(monkeypatch):
    monkeypatch.setattr("quietgnn.store.cache.table._PIECE_BYTES", 7 * 4 * 3)
    data, cached = torch.randn(50, 3), np.arange(0, 50, 2)
    home, before = HostTable(data, cpu_runtime(Peers()).bus, "embeddings"), data.clone()
    home.copy, home.store = mock.Mock(wraps=home.copy), mock.Mock(wraps=home.store)
    table = CachedTable(cached, home)
    data[cached] = torch.nan
    table.flush()
    assert torch.equal(data, before)
    data += 1
    table.refill()
    assert torch.equal(table.fetch(table.plan(cached))[-1], before[cached] + 1)
    sizes = [[len(call.args[0]) for call in own.call_args_list] for own in (home.copy, home.store)]
    assert sizes == [[7, 7, 7, 4] * 2, [7, 7, 7, 4]]


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("0", 0),
        ("300", 300),
        ("64MB", 64e6),
        ("1.5 gb", 1.5e9),
        ("2KiB", 2048),
        ("5%", 50),
        ("auto", 200),
    ],
)
def test_budgets_are_read_as_people_write_them(text, size):
    assert Budget.parse(text).resolve(stored_bytes=1000) == size


def test_only_the_automatic_budget_follows_the_devices_free_memory():
    assert [Budget.parse(text).resolve(1000, 900) for text in ("auto", "5%", "7")] == [600, 50, 7]


@pytest.mark.parametrize("text", ["", "-1", "0.05", "5 percent", "MB", "1e", "5%%"])
def test_other_budgets_are_refused(text):
    with pytest.raises(QuietGNNError, match="64MB"):
        Budget.parse(text)

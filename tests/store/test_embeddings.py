import os
from unittest import mock

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from quietgnn.graph.partition import Partition
from quietgnn.kernels.aggregate import gather
from quietgnn.parallel.data import host_embeddings
from quietgnn.parallel.partitioned import sharded_embeddings
from quietgnn.store.base import Access, RowRequest
from quietgnn.store.cache.policy import EmbeddingLayout, RowClass, Table
from quietgnn.store.initial import InitialRows
from tests.support.graphs import cpu_runtime
from tests.support.marks import exhaustive
from tests.support.plain import dense

COUNTS, WIDTH, STEPS = {"a": 11, "b": 4}, 6, 6
LAYOUT = EmbeddingLayout(COUNTS, WIDTH)
EVERY_TIER = {
    Table(RowClass.EMBEDDINGS, "a"): np.array([0, 3, 4]),
    Table(RowClass.OWNED_EMBEDDINGS, "a"): np.array([1, 5, 9]),
    Table(RowClass.OWNED_EMBEDDINGS, "b"): np.array([0]),
    Table(RowClass.OPTIMIZER, "a"): np.array([0, 1, 2, 7]),
}


def lookups(rank, step):
    """All ranks read row 0 twice in the first step. Later, some read nothing of a type."""
    if step == 0:
        return {"a": np.array([0, 0, rank + 1]), "b": np.array([0])}
    rng = np.random.default_rng([rank, step])
    return {name: rng.integers(n, size=rng.choice([0, 2, 7])) for name, n in COUNTS.items()}


def loss_of(rows, rank):
    return (rows - rank - 1).square().sum()


def _open(peers, home):
    runtime = cpu_runtime(peers)
    if home == "sharded":
        owners = {name: np.arange(n) // 2 % peers.size for name, n in COUNTS.items()}
        positions = {
            t: np.array([(o[:i] == o[i]).sum() for i in range(len(o))]) for t, o in owners.items()
        }
        partition = Partition(peers.size, owners, positions, 0)
        return sharded_embeddings(LAYOUT, partition, InitialRows(0), 0.1, runtime)
    with mock.patch.dict(os.environ, GROUP_RANK=str(peers.rank % 2 * ("machines" in home))):
        assert len(peers.machines) == min(peers.size, 1 + ("machines" in home))
    contents = EVERY_TIER if home.startswith("cached") else {}
    return host_embeddings(LAYOUT, contents, InitialRows(0), 0.1, runtime)


def _train(peers, home):
    store = _open(peers, home)

    def plan(ids, access):
        requests = {name: RowRequest.of(torch.from_numpy(own)) for name, own in ids.items()}
        return store.plan(requests, access, peers)

    def read_all():
        rows = store.fetch(plan({name: np.arange(n) for name, n in COUNTS.items()}, Access.READ))
        return {name: gather(own).numpy() for name, own in rows.items()}

    history = [read_all()]
    for step in range(STEPS):
        wanted = {
            t: np.unique(ids, return_inverse=True) for t, ids in lookups(peers.rank, step).items()
        }
        planned = plan({name: ids for name, (ids, _) in wanted.items()}, Access.TRAIN)
        rows = {name: own.learnable() for name, own in store.fetch(planned).items()}
        sum(loss_of(dense(rows[t])[at], peers.rank) for t, (_, at) in wanted.items()).backward()
        store.push(planned, {name: own.gradient() for name, own in rows.items()})
        history.append(read_all())
        if step == 2:
            snapshot = {name: own.values.clone() for name, own in store.owned().items()}
    with store.rewriting() as owned:
        for name, own in owned.items():
            own.values.copy_(snapshot[name])
    return [*history, read_all()]


@pytest.mark.parametrize("size", [exhaustive(1), 2, exhaustive(3)])
@pytest.mark.parametrize(
    "home", ["host", "cached", "two machines", "cached on two machines", "sharded"]
)
def test_updates_equal_one_process_adam_on_the_summed_gradient(ranks, size, home):
    histories = ranks(size, _train, home)
    tables = {
        t: [torch.tensor(row, requires_grad=True) for row in x] for t, x in histories[0][0].items()
    }
    oracle = torch.optim.Adam([row for table in tables.values() for row in table], lr=0.1)
    for step in range(STEPS):
        oracle.zero_grad()
        for rank in range(size):
            for name, ids in lookups(rank, step).items():
                for node in ids:
                    loss_of(tables[name][node], rank).backward()
        oracle.step()
        expected = {name: torch.stack(table).detach().numpy() for name, table in tables.items()}
        for history in histories:
            assert_close(history[step + 1], expected)
    for history in histories:
        assert_close(history[-1], history[3], rtol=0, atol=0)

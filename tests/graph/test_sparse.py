"""Sparse features give what their dense copy gives."""

import numpy as np
import pytest
import scipy.sparse

import quietgnn
from quietgnn.graph.disk import open_graph
from quietgnn.graph.sparse import SparseRows
from tests.support.marks import exhaustive

MATRIX = scipy.sparse.random_array((300, 1000), density=0.01, rng=0, dtype="f4")


@pytest.fixture(scope="module")
def graphs(work_dir):
    edges, labels = np.random.default_rng(0).integers(300, size=(2, 900)), np.arange(300) % 3
    return [
        quietgnn.from_arrays(edges, rows, labels, work_dir=work_dir)
        for rows in (MATRIX, MATRIX.toarray())
    ]


@pytest.mark.parametrize(
    "key",
    [7, slice(5, 90, 4), [3, 3, -1], [], np.arange(300) % 2 == 0, (slice(4), slice(-9, None))],
)
def test_rows_are_indexed_as_an_array_is(key):
    assert np.array_equal(SparseRows.of(MATRIX, "node")[key], MATRIX.toarray()[key])


def test_they_take_the_room_of_their_entries(graphs):
    sparse, dense = (sum(p.stat().st_size for p in own.path.glob("features*")) for own in graphs)
    assert sparse < 9 * MATRIX.nnz < dense / 40
    assert open_graph(graphs[0].path).checksums == open_graph(graphs[1].path).checksums


@pytest.mark.parametrize(
    ("options", "size"),
    [
        ("cache=degree cache.budget=20%", 1),
        exhaustive("reduction=pca reduction.level=[8,8] reduction.dtype=int8", 1),
        exhaustive("parallel=partitioned cache=lookahead parallel.pushdown=true", 2),
        exhaustive("parallel=cagnet_1d", 2),
    ],
)
def test_training_has_the_same_losses_and_bytes(graphs, train, options, size):
    job = "dataset=prepared", "train.epochs=2", *options.split()
    sparse, dense = (
        train(*job, f"dataset.path={own.path}", size=size, dataset="as typed") for own in graphs
    )
    assert sparse["losses"] == dense["losses"]
    for link in ("host", "peer"):
        assert len({own["epochs"][1]["bytes"][link]["features"] for own in (sparse, dense)}) == 1

"""An exact copy of the labels is no feature."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import quietgnn
from quietgnn.errors import QuietGNNError
from quietgnn.graph.disk import open_graph
from tests.support.tables import EDGES, prepared, save

ROWS = 60
RNG = np.random.default_rng(0)
NOISE = RNG.normal(size=ROWS).round(3)
PRICES = pd.Series((100 + 20 * RNG.normal(size=ROWS)).round(2))
KINDS = pd.Series(RNG.choice(["cat", "dog", "eel"], ROWS))
FLAGS = pd.Series(RNG.random(ROWS) < 0.3)
TAGS = pd.Series(RNG.choice(["a|b", "a", "b|c"], ROWS))
PAIRS = pd.DataFrame({"source": np.arange(ROWS), "target": RNG.integers(9, size=ROWS)})
COPIES = {
    "amounts": (PRICES, PRICES),
    "amounts with a unit": (PRICES, PRICES.map("${:.2f}".format)),
    "amounts with blanks": (PRICES.mask(NOISE > 1), PRICES.mask(NOISE < -1)),
    "names": (KINDS, KINDS),
    "truths": (FLAGS, FLAGS.astype(int)),
    "numbers": (FLAGS.astype(int), FLAGS),
    "lists": (TAGS, TAGS),
    "one of several": (TAGS, TAGS.str.contains("c").astype(int)),
}


@pytest.mark.parametrize("kind", COPIES)
def test_a_column_that_copies_the_labels_of_nodes_or_edges_is_left_out(tmp_path, kind):
    labels, copy = COPIES[kind]
    columns = pd.DataFrame({"label": labels, "x": NOISE, "copy": copy})
    nodes = open_graph(quietgnn.from_pandas(columns, PAIRS, work_dir=tmp_path).path)
    assert nodes.features["node"].shape == (ROWS, 1)
    made = quietgnn.from_pandas(
        None, PAIRS.join(columns), edge_features=["x", "copy"], work_dir=tmp_path
    )
    (edges,) = (graph := open_graph(made.path)).edge_lists.values()
    assert edges.features.shape == (ROWS, 1)
    assert any("is a copy of the labels" in warning for warning in graph.warnings)


def test_so_is_a_copy_of_a_label_file_in_another_order(tmp_path):
    nodes = pd.DataFrame({"id": range(ROWS), "price": PRICES})
    files = {"nodes.csv": nodes, "labels.csv": nodes[::-1], "edges.csv": EDGES}
    assert prepared(save(tmp_path / "g", files)).featureless == ["node"]


def test_a_column_that_differs_in_one_row_or_in_scale_is_a_feature_and_is_named(tmp_path):
    nodes = pd.DataFrame(
        {"label": PRICES, "near": PRICES + np.eye(ROWS)[-1], "cents": 100 * PRICES}
    )
    graph = open_graph(quietgnn.from_pandas(nodes, PAIRS, work_dir=tmp_path).path)
    assert graph.features["node"].shape == (ROWS, 2)
    assert "'cents' of The 'node' nodes gives the label away" in graph.warnings[0]


@pytest.mark.parametrize("labels", [PRICES, FLAGS, FLAGS.astype(int).mask(NOISE > 1, -1)])
def test_a_matrix_that_holds_a_copy_is_refused(tmp_path, labels):
    matrix = np.column_stack([NOISE, labels.clip(lower=labels.dtype.type(0))]).astype(np.float32)
    for arguments in (
        {"features": matrix, "labels": labels},
        {"features": scipy.sparse.coo_array(matrix), "labels": labels},
        {"edge_features": matrix, "edge_labels": labels},
    ):
        with pytest.raises(QuietGNNError, match=r"Column 1 of .* is a copy of the labels"):
            quietgnn.from_arrays(PAIRS.to_numpy(), **arguments, work_dir=tmp_path)


def test_so_is_a_feature_file(tmp_path):
    meta = "node_data: [{file_name: n.csv, feature_file: x.npy}]\nedge_data: [{file_name: e.csv}]"
    nodes = pd.DataFrame({"id": np.arange(ROWS)[::-1], "label": PRICES})
    folder = save(tmp_path / "g", {"n.csv": nodes, "e.csv": EDGES, "meta.yaml": meta})
    np.save(folder / "x.npy", np.column_stack([NOISE, PRICES]))
    with pytest.raises(QuietGNNError, match=r"Column 1 of x\.npy is a copy"):
        prepared(folder)

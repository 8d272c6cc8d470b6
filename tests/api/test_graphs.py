"""Graphs from memory: what is used, what is named as left out, and what is refused."""

import numpy as np
import pytest
import scipy.sparse
import torch

import quietgnn
from quietgnn.graph.disk import open_graph
from tests.support.graphs import edge_lists
from tests.support.tables import named_labels

EDGES, LABELS = torch.tensor([[0, 0, 3, 2], [1, 2, 1, 0]]), torch.tensor([0, 1, 0, 1])


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def pyg():
    return pytest.importorskip("torch_geometric")


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("typed", [False, True])
def test_a_sparse_adjacency_gives_the_graph_of_its_edge_index(pyg, typed):
    data = pyg.data.Data(x=torch.eye(4), edge_index=EDGES, y=LABELS)
    if typed:
        data = pyg.data.HeteroData(a={"num_nodes": 7}, b={"x": torch.eye(4), "y": LABELS})
        data["a", "to", "b"].edge_index = EDGES + torch.tensor([[3], [0]])
    expected = edge_lists(open_graph(quietgnn.from_pyg(data).path))
    graph = open_graph(quietgnn.from_pyg(pyg.transforms.ToSparseTensor()(data)).path)
    assert edge_lists(graph) == expected and not graph.warnings


@pytest.mark.filterwarnings("ignore:Sparse")
def test_fields_of_pyg_that_are_left_out_are_listed(pyg, capsys):
    data = pyg.data.Data(edge_index=EDGES, y=LABELS, edge_weight=torch.rand(4), pos=torch.eye(4))
    quietgnn.from_pyg(data)
    assert "Left out: pos, edge_weight of 'node'" in capsys.readouterr().err
    quietgnn.from_pyg(pyg.transforms.ToSparseTensor()(data))
    assert "Left out: the weights in adj_t" in capsys.readouterr().err


def test_fields_of_dgl_that_are_left_out_are_listed(dgl, capsys):
    graph = dgl.graph(tuple(EDGES))
    graph.ndata.update({"features": torch.eye(4), "label": LABELS})
    graph.edata["w"] = torch.rand(4)
    quietgnn.from_dgl(graph)
    said = capsys.readouterr().err
    assert "Left out: features of '_N'; w of" in said and "named 'feat'" in said


def test_labels_may_be_lists_of_names():
    labels = [["a"], ["b", "a"], None, []]
    graph = open_graph(quietgnn.from_arrays(EDGES, labels=labels).path)
    assert [*named_labels(graph).values()] == [{"a"}, {"a", "b"}, None, set()]


@pytest.mark.parametrize("names", [[0, 1], ["0", "1"]])
def test_a_masked_label_is_none(names):
    labels = np.ma.masked_array(names * 2, [0, 0, 1, 0])
    graph = open_graph(quietgnn.from_arrays(EDGES, labels=labels).path)
    assert [*named_labels(graph).values()] == ["0", "1", None, "1"]


def test_the_weights_of_a_sparse_adjacency_are_listed_as_left_out(capsys):
    quietgnn.from_arrays(0.5 * scipy.sparse.eye_array(4), labels=LABELS)
    assert "Left out: the weights of node -edge-> node" in capsys.readouterr().err


def test_a_column_that_gives_the_label_away_is_named(capsys):
    rows = np.random.default_rng(0).normal(size=(100, 3))
    quietgnn.from_arrays(EDGES, rows, rows[:, 2] > 0)
    assert "Column 2 of the 'node' features gives the label away" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"edges": EDGES + 10**12}, "names 'node' node 1000000000000"),
        (
            {"edges": {("user", "to", "b"): [[10**12] * 3, [0] * 3]}, "labels": {"b": LABELS}},
            "numbered from 0",
        ),
        (
            {"features": scipy.sparse.eye_array(300_000), "labels": np.arange(300_000) % 2},
            "identity matrix",
        ),
        ({"split": {"train": [0, -1]}}, "names the node -1"),
        ({"split": {"train": [0.5]}}, "names the node 0.5"),
        ({"split": {"train": [True, False]}}, "a mask of 2 nodes"),
    ],
)
def test_what_cannot_be_meant_is_refused(arguments, message, monkeypatch):
    monkeypatch.setattr("quietgnn.capacity.memory_limit", lambda: 64 * 10**9)
    with pytest.raises(quietgnn.QuietGNNError, match=message):
        quietgnn.from_arrays(**{"edges": EDGES, "labels": LABELS, **arguments})

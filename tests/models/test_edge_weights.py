"""Every model heeds the edges' weights, or refuses them."""

import numpy as np
import pytest
import torch
from torch_geometric.nn import GraphConv

from quietgnn.errors import QuietGNNError

JOB = "train.epochs=3", "train.fanout=[-1,-1]", "model.dropout=0", "model.hidden=8"


class Summing(torch.nn.Module):
    def __init__(self, out_channels):
        super().__init__()
        self.conv = GraphConv(-1, out_channels)

    def forward(self, x, edge_index, edge_weight=None):
        return self.conv(x, edge_index, edge_weight)


SUMMING = f"model=pyg model.module._target_={__name__}.Summing"


def losses(workshop, options, relations, repeated):
    """Train on edges with weights of 0 to 3, or on so many copies of each."""
    rng, edges, weights = np.random.default_rng(0), {}, {}
    for name in relations:
        relation, pairs = ("node", name, "node"), rng.integers(40, size=(2, 120))
        weights[relation] = rng.integers(4, size=120)
        edges[relation] = np.repeat(pairs, weights[relation], axis=1) if repeated else pairs
    nodes = {"node": rng.normal(size=(40, 3))}, {"node": np.arange(40) % 2}
    graph = workshop.from_arrays(
        edges, *nodes, reverse=False, edge_weights=None if repeated else weights
    )
    summary = workshop.train(graph, *JOB, *options.split()).summary
    return [epoch["loss"] for epoch in summary["epochs"]]


@pytest.mark.parametrize(
    ("options", "relations"),
    [("model=rgat", "ab"), ("model=hgt", "a"), (SUMMING, "a"), (SUMMING, "ab")],
)
def test_an_edge_counts_as_so_many_copies_as_it_weighs(workshop, options, relations):
    weighted, repeated = (losses(workshop, options, relations, way) for way in (False, True))
    assert weighted == pytest.approx(repeated, rel=1e-4)


def test_the_unit_of_one_relations_weights_changes_nothing_in_hgt(workshop):
    rng, found = np.random.default_rng(0), []
    edges = {("node", name, "node"): rng.integers(40, size=(2, 120)) for name in "ab"}
    nodes, weights = (
        [{"node": rng.normal(size=(40, 3))}, {"node": np.arange(40) % 2}],
        rng.random(120),
    )
    for unit in (1, 1000):
        graph = workshop.from_arrays(
            edges, *nodes, edge_weights={("node", "a", "node"): unit * weights}
        )
        found.append(workshop.train(graph, *JOB, "model=hgt").summary["epochs"][-1]["loss"])
    assert found[0] == pytest.approx(found[1], rel=1e-4)


def test_a_module_that_takes_no_weights_is_refused_unless_they_are_left_out(workshop):
    rng = np.random.default_rng(0)
    data = rng.integers(40, size=(2, 120)), rng.normal(size=(40, 3)), np.arange(40) % 2
    weighted = workshop.from_arrays(*data, reverse=False, edge_weights=rng.random(120))
    with pytest.raises(QuietGNNError, match=r"GraphSAGE takes no edge_weight.*edge_weights=false"):
        workshop.train(weighted, *JOB, "model=pyg")
    left_out = workshop.train(weighted, *JOB, "model=pyg", "model.edge_weights=false")
    plain = workshop.train(workshop.from_arrays(*data, reverse=False), *JOB, "model=pyg")
    assert left_out.metrics == pytest.approx(plain.metrics)

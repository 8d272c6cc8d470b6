"""Mixed negatives estimate the softmax over all targets, and validation sets its sharpness."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from quietgnn.comm.peers import Peers
from quietgnn.graph.graph import Relation
from quietgnn.sampling.schedule import Step
from quietgnn.sampling.seeding import EdgeSeeding
from quietgnn.tasks.heads import Biased, Dot
from quietgnn.tasks.sharpness import fit_sharpness
from tests.support.graphs import cpu_runtime

ITEMS = 40


def test_weighted_by_their_chances_mixed_negatives_count_every_target_alike():
    rng = np.random.default_rng(0)
    pairs = np.stack([np.arange(100), (ITEMS * rng.random(100) ** 4).astype(int)])
    graph = SimpleNamespace(num_nodes={"user": 100, "item": ITEMS}, node_times={})
    relation = Relation("user", "rates", "item")
    edges = SimpleNamespace(relation=relation, pairs=pairs, times=None, features=None)
    seeding = EdgeSeeding(graph, edges, negatives=100_000, drawn_from="mixed", hidden={})
    query = seeding.query(Step((np.arange(100),), key=1), 0)
    negatives = query.nodes["item"][query.pairs.negatives.numpy() - 100]
    weights = (-query.pairs.log_chances[100:]).exp()
    assert np.bincount(negatives)[0] > 5 * np.bincount(negatives).min()
    assert np.bincount(negatives, weights) == pytest.approx([100_000 / ITEMS] * ITEMS, rel=0.1)


@pytest.mark.parametrize(("truth", "least", "most"), [(0, 0, 0.1), (0.3, 0.3, 0.45), (3, 2.8, 4.2)])
def test_the_sharpness_follows_that_of_the_held_out_edges(tmp_path, truth, least, most):
    torch.manual_seed(0)
    cosines, biases = torch.randn(2, 4000, 20)
    chosen = (truth * cosines + biases).softmax(1).multinomial(1)
    order = (chosen + torch.arange(20)) % 20  # The true target comes first.
    head = Biased(Dot(0.2), 2, one_type=False)

    def answers(seeds, seeding):
        yield seeds, (head.sharpness * cosines + biases).gather(1, order)

    for _ in range(12):
        model, runtime = SimpleNamespace(answers=answers), cpu_runtime(Peers(), tmp_path)
        fit_sharpness(head, model, np.arange(4000), None, runtime)
    assert least <= head.sharpness <= most

"""Probabilities under a weighted loss, and the metric that picks the epoch of uneven classes."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import f1_score, log_loss, roc_auc_score
from torch.nn.functional import binary_cross_entropy_with_logits

from quietgnn.cli import main
from quietgnn.comm.peers import Peers
from quietgnn.errors import QuietGNNError
from quietgnn.tasks.calibration import fit_calibration

NODES = 2000
CONVERGED = "train.fanout=[1]", "train.epochs=25", "train.lr=0.1", "train.batch_size=400"
"""One layer, which is a logistic regression."""


def graph_of(workshop, labels, features=None):
    """Its one edge says nothing."""
    features = np.zeros((NODES, 1)) if features is None else features
    return workshop.from_arrays(np.array([[0], [1]]), features, labels)


@pytest.mark.parametrize("weights", ["auto", "[1,40]"])
def test_probabilities_are_those_that_the_labels_were_drawn_with(workshop, weights):
    rng = np.random.default_rng(0)
    risk = rng.normal(size=(NODES, 1))
    true = 1 / (1 + np.exp(3.2 - risk[:, 0]))
    labels = (rng.random(NODES) < true).astype(int)
    options = *CONVERGED, f"train.class_weights={weights}", "train.metric=macro_f1"
    run = workshop.train(graph_of(workshop, labels, risk), *options)
    found, said = run.probabilities(), run.predictions()
    assert np.abs(found["1"] - true).mean() < 0.035
    assert found["1"].mean() == pytest.approx(true.mean(), rel=0.4)

    # The decisions still follow the weights, and a score is the probability of its class.
    rare = said["prediction"] == "1"
    assert found["1"][~rare].max() <= found["1"][rare].min() < 0.2
    scores = np.where(said["prediction"] == "1", found["1"], found["0"])
    assert said["score"].to_numpy() == pytest.approx(scores, abs=1e-5)
    test = (found["split"] == "test").to_numpy()
    f1 = f1_score(labels[test], said["prediction"][test].astype(int), average="macro")
    assert run.metrics["test_macro_f1"] == pytest.approx(f1)

    assert main(["predict", str(run.folder), "--output", str(workshop.folder / "again")]) == 0
    again = pd.read_csv(workshop.folder / "again/probabilities.csv")
    assert again["1"].to_numpy() == pytest.approx(found["1"].to_numpy(), abs=1e-6)


def test_calibration_finds_the_scale_and_shift_that_the_labels_were_drawn_with():
    rng = np.random.default_rng(0)
    logits = torch.from_numpy(rng.normal(0, 3, (20_000, 1)))
    labels = (torch.from_numpy(rng.random(logits.shape)) < (0.4 * logits - 2).sigmoid()).double()
    loss_sum = partial(binary_cross_entropy_with_logits, target=labels, reduction="sum")
    scale, shifts = fit_calibration(logits, loss_sum, Peers())
    assert [scale, *shifts] == pytest.approx([0.4, -2], rel=0.05)


def test_two_ranks_calibrate_as_one_does(train):
    job = "train.class_weights=balanced", "train.epochs=1"
    one, two = (train(*job, f"train.batch_size={48 // n}", size=n)["calibration"] for n in (1, 2))
    assert one["scale"] != 1 and two["scale"] == pytest.approx(one["scale"], rel=1e-2)
    assert two["shifts"] == pytest.approx(one["shifts"], abs=1e-2)


def test_several_labels_of_a_node_keep_their_rates_under_balanced_weights(workshop):
    rates = np.array([0.05, 0.3])
    labels = (np.random.default_rng(0).random((NODES, 2)) < rates).astype(int)
    run = workshop.train(graph_of(workshop, labels), *CONVERGED, "train.class_weights=balanced")
    assert run.probabilities().iloc[:, 2:].mean().tolist() == pytest.approx(rates, rel=0.25)


def test_the_roc_auc_of_several_weighted_classes_is_that_of_their_probabilities(workshop):
    rng = np.random.default_rng(0)
    labels = rng.choice(3, NODES, p=[0.92, 0.06, 0.02])
    run = workshop.train(graph_of(workshop, labels, rng.normal(labels, 1)[:, None]), *CONVERGED)
    test = run.probabilities().query("split == 'test'")
    area = roc_auc_score(labels[test.index], test[["0", "1", "2"]], multi_class="ovr")
    assert run.metrics["test_roc_auc"] == pytest.approx(area, abs=1e-3)


@pytest.mark.parametrize("shares", [[0.85, 0.15], [0.7, 0.2, 0.1]])
def test_the_log_loss_picks_the_epoch_where_accuracy_is_the_majoritys(workshop, shares):
    rng = np.random.default_rng(0)
    labels = rng.choice(len(shares), NODES, p=shares)
    features = rng.normal(size=(NODES, 8)) + 0.15 * labels[:, None]
    run = workshop.train(graph_of(workshop, labels, features), "train.epochs=5")
    assert run.probabilities().iloc[:, 2:].mean().tolist() == pytest.approx(shares, abs=0.1)
    summary = run.summary
    losses = [epoch["val_log_loss"] for epoch in summary["epochs"]]
    assert len(set(losses)) == 5 and summary["best_epoch"] == np.argmin(losses)
    test = run.probabilities().query("split == 'test'").iloc[:, 2:]
    assert summary["test_log_loss"] == pytest.approx(log_loss(labels[test.index], test), rel=1e-4)


def test_balanced_weights_are_not_advised_twice_and_cannot_change_on_resuming(workshop, capsys):
    graph = graph_of(workshop, np.arange(NODES) % 2)
    run = workshop.train(graph, "train.epochs=1", "train.class_weights=balanced")
    warning = capsys.readouterr().err
    assert "no better than" in warning and "class_weights" not in warning
    with pytest.raises(QuietGNNError, match="class_weights"):
        workshop.train(graph, "train.class_weights=[1,2]", "resume=true", run_dir=run.folder)

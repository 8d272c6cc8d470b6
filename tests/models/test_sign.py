"""`model=sign`: its means are those of dense matrix products, and no label reaches its own node."""

from dataclasses import dataclass
from functools import reduce
from itertools import product
from unittest import mock

import numpy as np
import pandas as pd
import pytest

import quietgnn
from quietgnn.datasets.base import Dataset
from quietgnn.datasets.in_memory.arrays import write_arrays
from quietgnn.datasets.in_memory.edge_arrays import EdgeFields
from quietgnn.errors import QuietGNNError
from quietgnn.graph.graph import Relation
from quietgnn.kernels.aggregate import gather
from quietgnn.parallel.stored import hop
from tests.support.jobs import assembled
from tests.support.marks import exhaustive


@dataclass(frozen=True, kw_only=True)
class Weighted(Dataset):
    """Items with amounts, whose edges have weights, repeats and self-loops."""

    name: str = "weighted"

    def write(self, writer):
        rng = np.random.default_rng(0)
        edges = {
            Relation("item", "alike", "item"): rng.integers(30, size=(2, 150)),
            Relation("user", "buys", "item"): rng.integers([[12], [30]], size=(2, 90)),
        }
        weights = {relation: 0.1 + rng.random(ends.shape[1]) for relation, ends in edges.items()}
        features, amounts = {"item": rng.normal(size=(30, 5))}, {"item": rng.normal(9, 2, 30)}
        write_arrays(
            writer, edges, features, amounts, None, {"user": 12}, True, EdgeFields(weights)
        )


WEIGHTED = f"dataset._target_={__name__}.Weighted dataset.name=weighted task=regression"


def averaging(graph, relation):
    indptr, indices = graph.adjacency[relation]
    matrix = np.zeros((graph.num_nodes[relation.target], graph.num_nodes[relation.source]))
    weights = graph.edge_data.get(relation, {}).get("weights", 1)
    np.add.at(matrix, (np.repeat(np.arange(len(matrix)), np.diff(indptr)), indices), weights)
    return matrix / np.maximum(matrix.sum(1, keepdims=True), 1e-30)


def dense_means(graph, paths):
    target, train, parts = graph.target, graph.split.train, []
    if target.scale:
        values = (target.labels[train] - target.scale[0]) / target.scale[1]
        known = np.column_stack([values, np.ones(len(train))])
    else:
        known = np.eye(len(target.class_names))[target.labels[train]]
    labels = np.zeros((len(target.labels), known.shape[1]))
    labels[train] = known
    for path in paths:
        matrices = [averaging(graph, relation) for (relation,) in reversed(path.hops)]
        product = reduce(np.matmul, matrices, np.eye(len(labels)))
        if path.values == "labels":
            np.fill_diagonal(product, 0)
        parts.append(
            product @ (labels if path.values == "labels" else graph.features[path.start][:])
        )
    return np.hstack(parts)


def _largest_error(peers, config):
    """Return how far the rows of an epoch's batches lie from dense products, and their number."""
    job = assembled(config, peers)
    with mock.patch.multiple(hop, BATCH_BYTES=1 << 12, CACHE_BYTES=1 << 12):
        trainer = job.make_trainer()
    [(table, paths)] = job.setup.graph.stored.tables.items()
    predicted = job.graph.target.node_type
    expected = np.hstack([job.graph.features[predicted][:], dense_means(job.graph, paths)])
    error, count = 0.0, 0
    validation = trainer.task.seeds("validation"), trainer.task.seeding("validation")
    for opened in (
        lambda: trainer.loader.training(0),
        lambda: trainer.loader.evaluation(*validation),
    ):
        with opened() as batches:
            for batch in batches.items:
                rows = np.hstack([gather(batch.rows[name]).numpy() for name in (predicted, table)])
                error = np.abs(rows - expected[batch.seeds]).max(initial=error)
                count += len(rows)
    return error, count


@pytest.mark.parametrize(
    ("options", "size"),
    [
        ("model.layers=2", 1),
        ("parallel=partitioned train.sync_every=2 train.batch_size=1", 3),
        (f"{WEIGHTED} parallel=partitioned", 2),
        exhaustive("parallel=data disk.budget=0", 3),
        exhaustive("parallel=partitioned disk.budget=0 wire=lossless", 4),
        exhaustive("parallel=partitioned train.fanout=[1] model.label_hops=0", 2),
        exhaustive(f"{WEIGHTED} train.fanout=[1,1,1] model.label_hops=1", 2),
    ],
)
def test_the_stored_means_are_dense_products_less_the_diagonal(ranks, configure, options, size):
    config = configure("model=sign", *options.split(), dataset="awkward")
    errors, counts = zip(*ranks(size, _largest_error, config), strict=True)
    assert max(errors) < 1e-5 and sum(counts) >= 20


def test_the_paths_are_all_that_bring_features_or_labels(configure):
    graph = assembled(configure("model=sign", *WEIGHTED.split(), dataset="awkward")).setup.graph
    [paths] = graph.stored.tables.values()
    found = [(path.values, *(relation.name for (relation,) in path.hops)) for path in paths]
    assert len(set(found)) == len(found)
    one_type = [relation.name for relation in graph.adjacency if relation.source == relation.target]
    ways = [*zip(one_type), *product(one_type, one_type), ("rev_buys", "buys")]
    assert set(found) == {(kind, *way) for kind in ("features", "labels") for way in ways}
    assert graph.stored.features == ["item"]


@pytest.mark.parametrize("options", ["", exhaustive("ranks=2 parallel=partitioned")])
def test_a_graph_with_nothing_to_average_is_learned_from_its_own_features(workshop, options):
    features = np.random.default_rng(0).normal(size=(600, 4))
    graph = workshop.from_arrays(
        {("item", "has", "tag"): np.array([[0, 1], [0, 0]])},
        {"item": features},
        {"item": features.argmax(1)},
        reverse=False,
    )
    run = workshop.train(graph, "model=sign", "train.batch_size=32", *options.split())
    assert run.summary["test_accuracy"] > 0.85 and run.summary["stored"]["bytes"] == 0


def test_after_the_pass_only_gradients_travel(train):
    run = train("model=sign", "parallel=partitioned", size=3)
    for number, epoch in enumerate(run["epochs"]):
        sent = {purpose for purpose, size in epoch["bytes"]["peer"].items() if size}
        assert sent == ({"gradients", "sums"} if number == 0 else {"gradients"})


def ring(workshop, labels):
    """Return a ring with no features, in which a node reads itself and two nodes on each side."""
    nodes = np.arange(len(labels))
    edges = np.stack(
        [np.tile(nodes, 3), np.concatenate([(nodes + k) % len(nodes) for k in (0, 1, 2)])]
    )
    return workshop.from_arrays(edges, labels=labels)


@pytest.mark.parametrize("options", ["", exhaustive("ranks=2 parallel=partitioned wire=int4")])
def test_labels_that_are_noise_are_not_learned_even_on_the_training_set(workshop, options):
    graph = ring(workshop, np.random.default_rng(0).integers(4, size=4000))
    summary = workshop.train(graph, "model=sign", "train.batch_size=64", *options.split()).summary
    assert min(epoch["loss"] for epoch in summary["epochs"]) > np.log(4) - 0.03
    assert summary["test_accuracy"] == pytest.approx(0.25, abs=0.05)


def test_a_later_copy_without_labels_is_predicted_from_the_runs(workshop):
    count = 600
    nodes = pd.DataFrame(
        {"id": [f"n{i}" for i in range(count)], "label": np.arange(count) // 20 % 3}
    )
    ends = np.arange(count)
    edges = pd.DataFrame(
        {
            "source": nodes.id[np.tile(ends, 2)].values,
            "target": nodes.id[np.r_[ends - 1, ends - 2] % count].values,
        }
    )
    run = workshop.train(
        workshop.from_pandas(nodes, edges, label="label"), "model=sign", "train.batch_size=32"
    )
    assert run.summary["test_accuracy"] > 0.8
    later = workshop.from_pandas(nodes[["id"]][::-1], edges, like=run)
    before, after = (
        table.set_index("id").sort_index() for table in (run.predictions(), run.predictions(later))
    )
    assert before.prediction.equals(after.prediction)


def test_other_types_have_no_hidden_values(train):
    run = quietgnn.Run(train("model=sign", "train.epochs=1", dataset="awkward")["folder"])
    assert run.representations().shape == (40, 64)
    with pytest.raises(QuietGNNError, match="hidden values only for 'item'"):
        run.representations(node_type="user")

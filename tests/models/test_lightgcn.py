"""LightGCN against PyG's, and its terms for popularity and for nodes without edges."""

import numpy as np
import pytest
import torch

import quietgnn
from quietgnn.config.compose import compose_jobs
from quietgnn.errors import QuietGNNError
from quietgnn.kernels.rows import Rows
from quietgnn.sampling.seeding import Query, hide
from quietgnn.sampling.view import View
from tests.support.graphs import TASKS
from tests.support.jobs import assembled

USERS, ITEMS, WIDTH = 30, 20, 8
RATES = "user", "rates", "item"


def job_on(pairs, folder, *overrides, **arrays):
    counts = {"user": USERS, "item": ITEMS}
    graph = quietgnn.from_arrays({RATES: pairs}, num_nodes=counts, work_dir=folder, **arrays)
    typed = "dataset=prepared", f"dataset.path={graph.path}", f"work_dir={folder}"
    shape = "task=link_prediction", f"model.hidden={WIDTH}", "device=cpu"
    return assembled(compose_jobs([*typed, *shape, *overrides])[0].config)


def outputs_of(job, table, fanout, key=0, hidden=None):
    """Return the outputs of all users and then all items, whose learned rows are `table`."""
    sampler, model = job.setup.sampling.sampler, job.make_model()
    query = Query({"user": np.arange(USERS), "item": np.arange(ITEMS)}, hidden=hidden or {})
    blocks = model.extras().applied(
        sampler.sample(query, fanout, key), View.of(sampler.topology, query)
    )
    sources = blocks[0].sources
    rows = {"user": table[sources["user"]], "item": table[USERS + sources["item"]]}
    return model(blocks, {name: Rows.tracking(x) for name, x in rows.items()}, key)


@pytest.fixture(scope="module")
def pairs():
    """The last user and the last item have no edge."""
    return np.unique(
        np.random.default_rng(0).integers([USERS - 1, ITEMS - 1], size=(300, 2)), axis=0
    ).T


@pytest.mark.parametrize("layers", [1, 3])
def test_values_and_gradients_are_those_of_pygs_lightgcn_on_the_visible_edges(
    pairs, tmp_path, layers
):
    pyg = pytest.importorskip("torch_geometric.nn")
    job = job_on(pairs, tmp_path, f"model.layers={layers}")
    trained = job.graph.target.edges.pairs[:, job.graph.split.train]
    hidden, visible = trained[:, :20], torch.tensor(trained[:, 20:] + [[0], [USERS]])
    oracle = pyg.LightGCN(USERS + ITEMS, WIDTH, layers, alpha=1.0)
    degrees = visible.ravel().bincount(minlength=USERS + ITEMS)
    wanted = oracle.get_embedding(torch.cat([visible, visible.flip(0)], 1)) * (degrees > 0)[:, None]
    table = oracle.embedding.weight

    found = outputs_of(job, table, [-1] * layers, hidden=hide(job.graph, hidden))
    torch.testing.assert_close(found[:, :WIDTH], wanted)
    weights = torch.randn(wanted.shape)
    gradients = [
        torch.autograd.grad((x * weights).sum(), table) for x in (found[:, :WIDTH], wanted)
    ]
    torch.testing.assert_close(*gradients)
    bias_scores = found[:USERS, WIDTH:] @ found[USERS:, WIDTH:].T
    torch.testing.assert_close(bias_scores, degrees[USERS:].log1p().expand(USERS, -1))


def test_a_sampled_sum_has_the_full_sum_as_its_mean(pairs, tmp_path):
    job, table = job_on(pairs, tmp_path), torch.rand(USERS + ITEMS, WIDTH)
    mean = sum(outputs_of(job, table, [3], key) for key in range(200)) / 200
    torch.testing.assert_close(mean, outputs_of(job, table, [-1]), atol=0.08, rtol=0)


def test_a_node_without_training_edges_starts_with_a_row_of_zeros(pairs, tmp_path):
    job = job_on(pairs, tmp_path, "model=rgcn")
    trainer = job.make_trainer()
    trained = job.graph.target.edges.pairs[:, job.graph.split.train]
    for ends, rows in zip(trained, trainer.loader.owned().values(), strict=True):
        assert np.flatnonzero(rows.values.any(1)).tolist() == np.unique(ends).tolist()
    trainer.loader.close()


def test_labels_are_refused():
    with pytest.raises(QuietGNNError, match="model=lightgcn ranks links"):
        compose_jobs(["model=lightgcn"])


@pytest.mark.parametrize("layers", [1, 2])
def test_layer_by_layer_it_scores_as_with_all_neighbours_sampled(train, layers):
    job = *TASKS["links"].split(), f"train.fanout={[3] * layers}", "train.epochs=1"
    exact, sampled = (
        train(*job, option, dataset="rated")
        for option in ("train.inference=layerwise", "train.eval_fanout=[-1]")
    )
    for metric in ("test_mrr", "test_roc_auc"):
        assert exact[metric] == pytest.approx(sampled[metric], rel=1e-3)

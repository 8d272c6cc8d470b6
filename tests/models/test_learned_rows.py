"""A type with features and a learned row, against a model that is given both side by side."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file
from torch.testing import assert_close

import quietgnn
from quietgnn.errors import QuietGNNError
from quietgnn.kernels.rows import Rows
from quietgnn.models.gcn import GCN
from quietgnn.models.hgt import HGT
from quietgnn.models.rgat import RGAT
from quietgnn.models.rgcn import RGCN
from quietgnn.sampling.native import NativeSampler
from tests.support.graphs import TASKS
from tests.support.in_memory import distinct_pairs
from tests.support.marks import exhaustive
from tests.support.oracles import for_model
from tests.support.ratings import LINKS, generate


@pytest.mark.parametrize("kind", [RGCN, GCN, RGAT, HGT])
def test_a_layer_reads_the_sum_of_the_mapped_features_and_the_learned_row(awkward, shape, kind):
    torch.manual_seed(0)
    both = replace(awkward, also_learned=("item",))
    model, key = kind(both, shape).eval(), both.learned_key("item")
    for parameter in model.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    blocks = NativeSampler(both).sample(np.arange(12), [2, 3], 0)
    widths, ids = awkward.input_widths(shape.embedding_dim), blocks[0].sources
    inputs = {name: torch.randn(len(ids[name]), widths[name]) for name in ids}
    inputs[key] = torch.randn(len(ids["item"]), shape.embedding_dim, requires_grad=True)
    blocks = for_model(model, both, blocks)
    ours = model(blocks, {name: Rows.tracking(rows) for name, rows in inputs.items()}, 0)

    maps = dict(zip(model.mapped_types, model.maps, strict=True))
    mapped = {name: maps[name](rows) if name in maps else rows for name, rows in inputs.items()}
    mapped["item"] = mapped["item"] + 0.3 * mapped.pop(key)
    model.mapped_types, model.maps = [], torch.nn.ModuleList()
    expected = model(blocks, {name: Rows.tracking(rows) for name, rows in mapped.items()}, 0)
    assert_close(ours, expected, rtol=1e-4, atol=1e-4)
    gradients = [torch.autograd.grad(out.square().sum(), inputs[key]) for out in (ours, expected)]
    assert_close(*gradients, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("kind", [RGCN, RGAT])
def test_a_lone_type_with_wide_features_reads_them_beside_its_row(social, shape, kind):
    both, (name,) = replace(social, also_learned=tuple(social.features)), social.features
    model, blocks = kind(both, shape).eval(), NativeSampler(both).sample(np.arange(12), [2, 3], 0)
    count, width = len(blocks[0].sources[name]), social.features[name].shape[1]
    features, learned = torch.randn(count, width), torch.randn(count, shape.embedding_dim)
    blocks = for_model(model, both, blocks)
    ours = model(blocks, {name: Rows.of(features), both.learned_key(name): Rows.of(learned)}, 0)
    joined = torch.cat([features, 0.03 * learned], 1)
    plain = kind(replace(social, features={name: joined.numpy()}), shape).eval()
    plain.load_state_dict({k: x for k, x in model.state_dict().items() if k != "factor_0"})
    assert_close(ours, plain(blocks, {name: Rows.of(joined)}, 0), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(("edges", "width", "factor"), [(60, 9, 0.03), (400, 9, 0.3), (60, 8, 0.3)])
def test_features_lead_only_where_they_are_wide_and_edges_are_few(workshop, edges, width, factor):
    features = {"movie": np.random.default_rng(0).normal(size=(20, width))}
    pairs = {("user", "rates", "movie"): distinct_pairs(30, 20, edges).to_numpy().T}
    run = workshop.train(
        workshop.from_arrays(pairs, features),
        LINKS,
        "model=rgcn",
        "model.hidden=8",
        "train.epochs=1",
    )
    (path,) = run.folder.glob("checkpoints/*/dense-0.safetensors")
    assert load_file(path)["model/factor_0"].item() == pytest.approx(factor)


def test_useless_columns_leave_a_recommender_as_good_as_it_was(workshop):
    edges = {("user", "rates", "movie"): generate(200, 150, 20)[["userId", "movieId"]].to_numpy().T}
    noise = {"movie": np.random.default_rng(0).normal(size=(150, 4))}
    plain, with_noise = (
        workshop.train(workshop.from_arrays(edges, features), LINKS, "train.batch_size=256")
        for features in (None, noise)
    )
    recall = with_noise.metrics["test_recall_at_20"]
    assert recall > 0.9 * plain.metrics["test_recall_at_20"]
    assert recall > with_noise.summary["baseline"]["test_recall_at_20"]


@pytest.mark.parametrize(
    "options",
    [
        exhaustive("cache=heta"),
        exhaustive("cache=miss_penalty"),
        "parallel=partitioned cache=lookahead parallel.pushdown=true reduction.dtype=int8",
    ],
)
def test_every_store_gives_the_losses_of_the_uncached_one(train, options):
    job = [*TASKS["edge amounts"].split(), "train.epochs=2", "cache.budget=25%"]
    plain = [word for word in options.split() if not word.startswith(("cache", "parallel."))]
    found, expected = (
        train(*job, *words, size=2, dataset="rated") for words in (options.split(), plain)
    )
    assert found["losses"] == pytest.approx(expected["losses"], rel=1e-4)
    assert found["test_rmse"] == pytest.approx(expected["test_rmse"], rel=1e-4)
    assert max(found["epochs"][-1]["hit_rates"].values()) > 0


def test_the_loader_gives_the_features_and_then_the_row_which_it_updates(workshop):
    features = np.random.default_rng(0).normal(size=(20, 3)).astype(np.float32)
    graph = workshop.from_arrays(np.array([range(19), range(1, 20)]), features, np.arange(20) % 2)
    job = "model.learned_rows=all", "model.embedding_dim=2", "train.sparse_lr=0.5", "device=cpu"
    with quietgnn.Loader(graph, *job) as loader:
        before, batch = loader.state_dict()["node.values"], next(loader.batches())
        data = batch.to_pyg()
        assert loader.widths == {"node": 5}
        assert_close(data.x, torch.cat([torch.tensor(features), before], 1)[data.n_id])
        data.x.sum().backward()
        loader.step(batch)
        assert_close(loader.state_dict()["node.values"][data.n_id], before[data.n_id] - 0.5)


def test_rows_follow_the_users_ids_into_a_reordered_copy(workshop):
    rng = np.random.default_rng(0)
    nodes = pd.DataFrame({"id": [f"n{n}" for n in range(40)], "size": rng.normal(size=40)})
    nodes["label"] = np.tile(["a", "b"], 20)
    edges = pd.DataFrame(rng.choice(nodes["id"], (80, 2)), columns=["source", "target"])
    graph = workshop.from_pandas(nodes, edges)
    run = workshop.train(graph, "model.learned_rows=all", "train.epochs=3")
    found = run.probabilities(workshop.from_pandas(nodes[::-1], edges, like=run))
    saved = run.probabilities().set_index("id")["a"][found["id"]]
    assert found["a"].tolist() == pytest.approx(saved.tolist(), abs=1e-5)
    with pytest.raises(QuietGNNError, match="learned_rows"):
        workshop.train(graph, "model.learned_rows=featureless", "resume=true", run_dir=run.folder)

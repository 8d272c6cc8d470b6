"""`train.first_layer=stored` computes what a first fan-out of -1 does, from sums taken once."""

import numpy as np
import pandas as pd
import pytest

from quietgnn.cli import main
from quietgnn.errors import QuietGNNError
from tests.support.graphs import TASKS
from tests.support.marks import exhaustive

STORED, EXACT = "train.first_layer=stored", "train.fanout=[-1,3]"


@pytest.mark.parametrize(
    ("options", "dataset", "size"),
    [
        ("model=rgcn", "awkward", 1),
        ("model=gcn parallel=partitioned", "awkward", 4),
        ("model=sage parallel=partitioned dataset.scale=90", "directed", 4),
        ("model=gcn model.learned_rows=all", "directed", 2),
        exhaustive("model=sage", "awkward", 4),
        exhaustive("model=gcn", "directed", 1),
        exhaustive("model=sage", "directed", 1),
        exhaustive("model=rgcn parallel=partitioned parallel.pushdown=true cache=vip", "small", 4),
        exhaustive("model=rgcn parallel=coded model.learned_rows=all", "awkward", 3),
        exhaustive("model=sage train.sampler=labor", "small", 2),
        exhaustive("model=sage parallel=partitioned disk.budget=0 reduction=pca", "small", 2),
    ],
)
def test_stored_sums_equal_a_first_fanout_of_all(train, options, dataset, size):
    stored, sampled = (
        train(EXACT, *options.split(), *more, size=size, dataset=dataset) for more in ([STORED], [])
    )
    assert stored["losses"] == pytest.approx(sampled["losses"], rel=2e-4)
    assert stored["test_log_loss"] == pytest.approx(sampled["test_log_loss"], rel=2e-3)


def test_without_learned_rows_the_first_fanout_changes_nothing(train):
    runs = [train(STORED, f"train.fanout=[{n},3]", dataset="directed") for n in (1, 9)]
    assert runs[0]["losses"] == runs[1]["losses"]


@pytest.mark.parametrize("dtype", ["int8", exhaustive("float16")])
def test_narrow_sums_are_close_and_predict_gives_the_runs_answers(train, tmp_path, dtype):
    options = f"reduction.dtype={dtype}", EXACT, "model=gcn"
    stored, sampled = (train(*options, *more, size=2, dataset="awkward") for more in ([STORED], []))
    assert stored["losses"] == pytest.approx(sampled["losses"], rel=0.05)
    assert (
        stored["stored"]["bytes"]
        < 0.6 * train(STORED, "model=gcn", dataset="awkward")["stored"]["bytes"]
    )
    main(["predict", str(stored["folder"]), "--output", str(tmp_path), "--node-type", "shop"])
    tables = (pd.read_csv(folder / "probabilities.csv") for folder in (tmp_path, stored["folder"]))
    pd.testing.assert_frame_equal(*tables, atol=1e-3)
    assert np.load(tmp_path / "representations_shop.npy").shape == (9, 64)


def test_the_pass_is_counted_once_in_the_first_epoch_and_spares_feature_bytes(train):
    job = "dataset=synthetic_social", "dataset.scale=0.005", "train.batch_size=64", "train.epochs=2"
    job += "parallel=partitioned", "parallel.partitioner=block", "train.evaluate=false"
    stored, sampled = (train(*job, *more, size=2, dataset="as typed") for more in ([STORED], []))
    first, second = (epoch["bytes"]["peer"] for epoch in stored["epochs"])
    assert (first["sums"], second["sums"]) == (stored["stored"]["peer_bytes"], 0)
    assert stored["epochs"][0]["phases"]["store"] == stored["stored"]["seconds"]
    assert second["features"] < sampled["epochs"][1]["bytes"]["peer"]["features"]


@pytest.mark.parametrize(
    ("options", "dataset", "reason"),
    [
        (f"{STORED} model=rgat", "small", "needs a first layer that sums"),
        (f"{STORED} parallel=cagnet_1d", "directed", "samples nothing"),
        (f"{STORED} train.sampler=subgraph", "small", "cannot leave the first layer's edges"),
        ("model=sign train.sampler=labor", "small", "samples nothing"),
        (f"{STORED} {TASKS['links']}", "rated", "must be hidden"),
        (f"{STORED} {TASKS['node amounts']}", "rated", "have times"),
        (f"{STORED} dataset.target=user", "dated", "have times"),
        (f"model=sign {TASKS['links']}", "rated", "no links"),
        (f"model=sign {TASKS['edge classes']}", "rated", "must be hidden"),
        ("model=sign dataset.target=user", "dated", "have times"),
        ("model=sign parallel=partitioned cache=degree", "small", "rows of its own"),
        ("model=sign parallel=coded", "small", "no rows that could be coded"),
        ("model=sign model.layers=7 train.fanout=[1]", "awkward", "at most 256 paths"),
        ("train.sync_every=2 parallel=cagnet_1d", "directed", "one step in an epoch"),
    ],
)
def test_what_cannot_be_done_once_is_refused_with_the_reason(train, options, dataset, reason):
    with pytest.raises(QuietGNNError, match=reason):
        train(*options.split(), dataset=dataset)

"""Regression has other defaults on edges, which yield to whatever a user or a saved run has set."""

import numpy as np
import pandas as pd
import pytest
import yaml

import quietgnn
from quietgnn.cli import main
from tests.support.star_ratings import generate

SHORT = "task=regression", "train.epochs=1", "wandb.mode=disabled", "train.predict=false"


@pytest.fixture(scope="module")
def ratings(work_dir):
    edges = {("user", "rates", "movie"): generate(40, 30, 400)}
    return quietgnn.from_pandas(None, edges, edge_labels="rating", work_dir=work_dir)


def chosen(run):
    config = yaml.safe_load((run.folder / "config.yaml").read_text())
    train = config["train"]
    assert train["open_keys"] == [] and config["model"]["layers"] == len(train["fanout"])
    return train["fanout"], train["lr"]


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ("", ([50], 0.0005)),
        ("train.fanout=[5,10]", ([5, 10], 0.0005)),
        ("train.eval_fanout=[100]", ([50], 0.0005)),
        ("model.layers=2 train.lr=0.003", ([5, 10], 0.003)),
    ],
)
def test_ratings_get_their_own_defaults_unless_typed(ratings, tmp_path, overrides, expected):
    run = quietgnn.train(ratings, *SHORT, *overrides.split(), f"run_dir={tmp_path}")
    assert chosen(run) == expected


def test_a_users_file_wins_too(ratings, tmp_path):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment/mine.yaml").write_text("# @package _global_\ntrain: {fanout: [2, 2]}")
    job = *SHORT, "experiment=mine", f"run_dir={tmp_path}/run"
    assert chosen(quietgnn.train(ratings, *job, config_dir=tmp_path)) == ([2, 2], 0.0005)


def test_nodes_keep_the_tasks_defaults(work_dir, tmp_path):
    nodes = pd.DataFrame({"id": range(60), "amount": np.random.default_rng(0).normal(size=60)})
    edges = pd.DataFrame({"source": range(59), "target": range(1, 60)})
    graph = quietgnn.from_pandas(nodes, edges, label="amount", work_dir=work_dir)
    assert chosen(quietgnn.train(graph, *SHORT, f"run_dir={tmp_path}")) == ([5, 10], 0.003)


def test_ratings_with_times_keep_the_tasks_defaults(work_dir, tmp_path):
    edges = {("user", "rates", "movie"): generate(40, 30, 400).assign(day=range(400))}
    graph = quietgnn.from_pandas(
        None, edges, edge_labels="rating", edge_times="day", work_dir=work_dir
    )
    assert chosen(quietgnn.train(graph, *SHORT, f"run_dir={tmp_path}")) == ([5, 10], 0.003)


def test_a_saved_run_keeps_its_own_when_it_goes_on(ratings, tmp_path):
    first = f"run_dir={tmp_path}/first"
    quietgnn.train(ratings, *SHORT, "train.fanout=[5,10]", "train.lr=0.003", first)
    warm = quietgnn.train(
        ratings, *SHORT, f"init_from={tmp_path}/first", f"run_dir={tmp_path}/warm"
    )
    resumed = quietgnn.train(ratings, *SHORT, "train.epochs=2", "resume=true", first)
    assert (chosen(warm), chosen(resumed)) == (([5, 10], 0.0005), ([5, 10], 0.003))
    assert main(["train", "--config-path", f"{tmp_path}/first", f"run_dir={tmp_path}/again"]) == 0
    assert chosen(quietgnn.Run(tmp_path / "again")) == ([5, 10], 0.003)

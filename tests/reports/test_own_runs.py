"""The report of a user's own sweep, against the runs' summaries."""

import json
import shutil
import sys

import numpy as np
import pandas as pd
import pytest

import quietgnn
from quietgnn.cli import main
from quietgnn.reports import Logs, cells, differing
from quietgnn.reports.labels import graph_names, in_order
from quietgnn.reports.sweeps import Sweep
from tests.support.commands import ROOT, TINY

SWEEP = "cache=tempered,none", "cache.alpha=2,10,0", "seed=0,1", "cache.budget=5%"


@pytest.fixture(scope="module")
def folder(tmp_path_factory, work_dir):
    folder, path = tmp_path_factory.mktemp("own"), sys.path.copy()
    own = "--config-dir", str(ROOT / "examples/own_policy"), "train.metric=roc_auc"
    places = f"run_dir={folder}", f"work_dir={work_dir}"
    assert main(["train", "-m", *own, *TINY, "train.steps_per_epoch=3", *SWEEP, *places]) == 0
    sys.path[:] = path
    assert main(["report", str(folder), "--x", "cache.alpha", "--y", "host_bytes"]) == 0
    return folder


def summaries(folder, *numbers):
    return [json.loads((folder / f"{n}/summary.json").read_text()) for n in numbers]


def host_bytes(summary):
    return np.mean([sum(epoch["bytes"]["host"].values()) for epoch in summary["epochs"]])


def test_a_figure_against_a_parameter_has_the_seeds_spread_and_the_baseline(folder):
    table = pd.read_csv(folder / "tables/bytes_host_by_cache_alpha.csv")
    assert table["series"].tolist() == ["cache=none", *["cache=tempered"] * 3]
    assert table["cache.alpha"].fillna(-1).tolist() == [-1, 0, 2, 10]
    sizes = [[host_bytes(own) / 1e6 for own in summaries(folder, n, n + 1)] for n in (6, 4, 0, 2)]
    assert table["host MB an epoch"].tolist() == pytest.approx(np.mean(sizes, 1))
    assert table["host MB an epoch deviation"].tolist() == pytest.approx(np.std(sizes, 1, ddof=1))

    sweep = Sweep(Logs.read(str(folder)), "cache.alpha", ["bytes/host"])
    (axis,) = sweep.draw(sweep.tabulate()).axes
    (line,), (level,) = axis.containers, (own for own in axis.lines if own.get_ls() == "--")
    assert line.has_yerr and line[0].get_xydata()[:, 1] == pytest.approx(np.mean(sizes[1:], 1))
    assert level.get_ydata()[0] == pytest.approx(np.mean(sizes[0]))


def test_the_metric_that_picked_the_model_leads_and_nothing_is_missing(folder):
    table = pd.read_csv(folder / "tables/comparison.csv")
    assert table["run"].tolist() == [
        "cache=none",
        *(f"cache=tempered cache.alpha={n}" for n in (0, 2, 10)),
    ]
    scores = [100 * own["test_roc_auc"] for own in summaries(folder, 6, 7)]
    assert table.columns[1] == "test ROC-AUC %" and table.iloc[0, 1] == pytest.approx(
        np.mean(scores)
    )
    assert (table["host MB an epoch deviation"] > 0).all()
    assert "validation ROC-AUC %" in pd.read_csv(folder / "tables/curves.csv")
    assert pd.read_csv(folder / "tables/cache_policies.csv")["status"].isna().all()


def test_the_public_tables(folder):
    runs = quietgnn.read_runs(folder).set_index("run_dir").loc[str(folder / "3")]
    (summary,) = summaries(folder, 3)
    assert (runs["cache.alpha"], runs["seed"], runs["bytes/host"]) == (10, 1, host_bytes(summary))
    assert (runs["val_roc_auc"], runs["loss"]) == (
        summary["val_roc_auc"],
        summary["epochs"][1]["loss"],
    )
    epochs = quietgnn.read_epochs(folder)
    assert epochs["loss"][epochs["run"] == runs["run"]].tolist() == [
        e["loss"] for e in summary["epochs"]
    ]


def test_jobs_that_were_given_one_id_are_apart_and_a_copy_is_not(folder, tmp_path):
    for name, number in (("a", 0), ("b", 1), ("copy", 1)):
        (log,) = folder.glob(f"{number}/wandb/offline-run-*/*.wandb")
        (tmp_path / name / "wandb/offline-run-1").mkdir(parents=True)
        shutil.copy(log, tmp_path / name / "wandb/offline-run-1/run-one.wandb")
    assert quietgnn.read_runs(tmp_path)["seed"].tolist() == [0, 1]


def test_a_label_names_every_key_that_differs(folder):
    runs = (
        Logs.read(str(folder)).runs(None)[:2].assign(**{"cache.name": "none", "cache.alpha": None})
    )
    runs = runs.assign(
        **{"train.lr": [0.1, 1e-5], "model.hidden": [8.0, 16.0], "note": ["a", None]}
    )
    assert differing(runs).tolist() == [
        "model.hidden=8 note=a train.lr=0.1",
        "model.hidden=16 note=null train.lr=1e-05",
    ]


@pytest.mark.parametrize(
    "labels",
    [
        ["-2", "-1", "1e-05", "0.001", "2", "10"],
        ["b=64MB", "b=1GB"],
        ["100mbit", "1gbit"],
        ["5%", "10%"],
    ],
)
def test_numbers_sort_as_numbers(labels):
    assert in_order(pd.Series(labels[::-1])).sort_values().tolist() == labels


def test_cells_are_in_the_order_of_a_numeric_key_whatever_that_of_the_runs(folder):
    runs = Logs.read(str(folder)).runs(None)[:3].assign(c=[10, 1, 2], size=[5.0, 6.0, 7.0])
    table = cells(runs, ["graph", "c"], ["size"], across="c")
    assert table[["c", "size"]].to_numpy().tolist() == [[1, 6], [2, 7], [10, 5]]


def test_a_users_graph_has_its_own_name():
    paths = ["/d/shop", "/a/films", "/b/films", "/data/cora"]
    table = {"dataset.name": ["csv"] * 3 + ["cora"], "dataset.path": paths, "dataset.scale": np.nan}
    assert graph_names(pd.DataFrame(table)).tolist() == ["shop", "/a/films", "/b/films", "cora"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [("--x alpha", "cache.alpha"), ("--x seed --y acuracy", "accuracy"), ("--y loss", "--x")],
)
def test_a_name_that_the_logs_lack_gets_the_nearest(folder, capsys, flags, message):
    assert main(["report", str(folder), *flags.split()]) == 1
    assert message in capsys.readouterr().err

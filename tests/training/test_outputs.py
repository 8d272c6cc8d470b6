import csv
import json

import numpy as np
import pytest
import yaml

from quietgnn.sampling.native import NativeSampler
from quietgnn.sampling.schedule import Schedule
from tests.support.marks import exhaustive


def test_the_summary_has_the_documented_shape(train):
    run = train("seed=3", size=2)
    summary = json.loads((run["folder"] / "summary.json").read_text())
    assert (summary["format"], summary["ranks"], len(summary["epochs"])) == (1, 2, 3)
    for epoch in summary["epochs"]:
        assert epoch["phases"]["sample"] > 0 and epoch["seconds"] > 0
        assert epoch["bytes"]["peer"].keys() >= {"features", "embeddings", "gradients", "ids"}
        assert epoch["bytes"]["host"].keys() >= {"features", "embeddings", "optimizer", "blocks"}
    for link, total in summary["bytes"].items():
        assert total > sum(sum(epoch["bytes"][link].values()) for epoch in summary["epochs"]) > 0
    config = yaml.safe_load((run["folder"] / "config.yaml").read_text())
    assert (config["seed"], config["ranks"], config["model"]["layers"]) == (3, 2, 2)


def test_host_bytes_are_the_distinct_rows_of_the_schedule(train, awkward):
    expected = {"features": 0, "embeddings": 0, "optimizer": 0}
    for step in Schedule(0, 2, 4).training(awkward.split.train, 1):
        read = [NativeSampler(awkward).sample(s, [2, 3], step.key)[0].sources for s in step.seeds]
        for name, table in awkward.features.items():
            expected["features"] += sum(table[own[name]].nbytes for own in read)
        for name in awkward.featureless:
            ids = np.concatenate([own[name] for own in read])
            expected["embeddings"] += 256 * (len(ids) + 2 * len(set(ids)))
            expected["optimizer"] += 2 * 516 * len(set(ids))
    assert (
        train(size=2, dataset="awkward")["epochs"][1]["bytes"]["host"].items() >= expected.items()
    )


def test_predictions_use_the_users_ids_and_names_and_stay_text(train, awkward):
    run = train(size=3, dataset="awkward")
    with (run["folder"] / "predictions.csv").open(newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    assert header == ["id", "prediction", "score"]
    assert [int(row[0]) for row in rows] == list(range(-14, 266, 7))
    names = ["'=SUM(A1)", 'a, "b"', "né"]
    assert {row[1] for row in rows} == set(names)
    assert all(1 / 3 <= float(row[2]) <= 1 for row in rows)
    right = [rows[node][1] == names[awkward.target.labels[node]] for node in awkward.split.test]
    assert run["test_accuracy"] == pytest.approx(np.mean(right))


@pytest.mark.parametrize("cache", [exhaustive("none"), "miss_penalty"])
def test_results_come_from_the_best_validation_epoch(train, cache):
    # The labels are random, so validation accuracy wanders and peaks early.
    job = {"size": 2, "dataset": "awkward"}
    long = train("train.epochs=12", "train.inference=sampled", f"cache={cache}", **job)
    accuracies = [epoch["val_accuracy"] for epoch in long["epochs"]]
    assert long["best_epoch"] == np.argmax(accuracies) < 11
    short = train(f"train.epochs={long['best_epoch'] + 1}", "train.inference=sampled", **job)
    assert (long["val_accuracy"], long["test_accuracy"]) == (
        max(accuracies),
        short["test_accuracy"],
    )
    assert len({(run["folder"] / "predictions.csv").read_bytes() for run in (long, short)}) == 1


def test_evaluation_and_predictions_can_be_turned_off(train):
    silent = train("train.evaluate=false", "train.steps_per_epoch=2")
    unpredicted = train("train.predict=false")
    assert silent["val_accuracy"] is silent["test_accuracy"] is None
    assert silent["epochs"][0]["steps"] == 2 and unpredicted["test_accuracy"] > 0.5
    assert not any((run["folder"] / "predictions.csv").exists() for run in (silent, unpredicted))


def test_a_run_prints_what_it_cached_and_a_closing_table(train, capsys):
    train("cache=miss_penalty", "cache.budget=90%")
    text = capsys.readouterr().out
    for part in ("paper   R: features", "author  E: embeddings", "O: optimizer", "test accuracy"):
        assert part in text
    assert "\x1b" not in text and "\r" not in text

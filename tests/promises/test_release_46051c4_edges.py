"""A run on edges whose every default has since changed keeps its model and its split.

Its attention left the weights out, its featured type had no learned row, its loss was balanced,
and its coarse times left no validation set. `expected.json` has the losses of 4 epochs.
"""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import quietgnn
from quietgnn.cli import main


@pytest.fixture
def stored(tmp_path):
    return Path(shutil.copytree(Path(__file__).with_name("release_46051c4_edges"), tmp_path / "c"))


def places(stored):
    return f"dataset.path={stored / 'graph'}", f"work_dir={stored / 'work'}", "device=cpu"


@pytest.mark.parametrize("finished", [True, False])
def test_it_predicts_the_same_classes_with_the_weights_taken_out_of_its_odds(stored, finished):
    run = stored / "run"
    odd, usual = json.loads((run / "summary.json").read_text())["class_weights"]
    if not finished:
        (run / "summary.json").unlink()
    assert main(["predict", str(run), *places(stored), "--output", str(stored / "again")]) == 0
    saved, again = (pd.read_csv(place / "predictions.csv") for place in (run, stored / "again"))
    assert again["prediction"].tolist() == saved["prediction"].tolist()
    saved, again = (pd.read_csv(place / "probabilities.csv") for place in (run, stored / "again"))
    assert again["split"].tolist() == saved["split"].tolist()
    odds = saved["odd"] / saved["usual"] * usual / odd
    assert (again["odd"] / again["usual"]).tolist() == pytest.approx(odds.tolist(), rel=1e-4)


def test_it_resumes_to_the_same_losses(stored):
    expected = json.loads((stored / "expected.json").read_text())
    job = *expected["overrides"], *places(stored), f"run_dir={stored / 'run'}", "resume=true"
    for epochs in (3, 4):  # The second finds the config that the first has saved.
        summary = quietgnn.train("prepared", *job, f"train.epochs={epochs}").summary
    losses = [epoch["loss"] for epoch in summary["epochs"]]
    assert losses == pytest.approx(expected["losses"], rel=1e-4) and summary["resumes"] == 2


def test_a_run_that_starts_from_it_has_its_model(stored):
    overrides = json.loads((stored / "expected.json").read_text())["overrides"]
    frozen = "train.epochs=1", "train.lr=0", "train.sparse_lr=0", f"run_dir={stored / 'next'}"
    job = *overrides, *places(stored), *frozen, f"init_from={stored / 'run'}"
    assert main(["predict", str(stored / "run"), *places(stored), "--output", str(stored)]) == 0
    before = pd.read_csv(stored / "probabilities.csv")["odd"]
    after = quietgnn.train("prepared", *job).probabilities()["odd"]
    assert after.tolist() == pytest.approx(before.tolist(), abs=1e-6)

"""What commit 63291c0 wrote and shipped. Add to what is here, and change none.

Its own code wrote `work/`, and in `runs/` 2 epochs of each algorithm on 3 ranks. `expected.json`
has the losses that it gives for 4 epochs without a break. `examples/` are its own, verbatim.
"""

import json
import re
import runpy
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest

import quietgnn
from quietgnn.cli import main

RELEASE = Path(__file__).parent / "release_63291c0"
EXPECTED = json.loads((RELEASE / "expected.json").read_text())
QUIET = "wandb.mode=disabled", "device=cpu"


@pytest.fixture(autouse=True)
def copy(tmp_path, monkeypatch):
    """The working folder. A config's folder does not stay on the path."""
    monkeypatch.chdir(shutil.copytree(RELEASE, tmp_path / "copy"))
    monkeypatch.setattr(sys, "path", sys.path.copy())
    return Path.cwd()


def place(name):
    work = Path.cwd() / "work"
    return f"dataset.path={work / 'graphs' / EXPECTED[name]['graph']}", f"work_dir={work}"


def reported_losses(folder):
    """A list for each run."""
    assert main(["report", str(folder)]) == 0
    table = pd.read_csv(folder / "tables/curves.csv")
    assert table["status"].isna().all() and (folder / "report.html").exists()
    return sorted(own["loss"].tolist() for _, own in table.groupby("run"))


@pytest.mark.parametrize("name", EXPECTED)
def test_a_run_predicts_the_same(name):
    assert main(["predict", f"runs/{name}", *place(name), "--output", "again"]) == 0
    first, again = (pd.read_csv(f"{own}/predictions.csv") for own in (f"runs/{name}", "again"))
    pd.testing.assert_frame_equal(first, again, atol=1e-4)


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", EXPECTED)
def test_a_run_resumes_to_the_losses_of_an_unbroken_one(train, copy, name):
    folder, expected = copy / "runs" / name, EXPECTED[name]
    before = quietgnn.Run(folder).summary["epochs"]
    job = "dataset=prepared", *place(name), *expected["overrides"], "train.epochs=4", "resume=true"
    resumed = train(*job, size=3, dataset="as typed", folder=folder)
    assert resumed["resumes"] == 1
    assert [e["seconds"] for e in resumed["epochs"][:2]] == [e["seconds"] for e in before]
    assert resumed["losses"] == pytest.approx(expected["losses"], rel=1e-4)


def test_the_report_has_every_runs_losses(copy):
    expected = sorted(own["losses"][:2] for own in EXPECTED.values())
    assert reported_losses(copy / "runs") == list(map(pytest.approx, expected))


@pytest.mark.exhaustive
def test_the_graph_example_runs(capsys):
    runpy.run_path("examples/own_graph.py", run_name="__main__")
    said = capsys.readouterr().out
    assert float(re.search(r"PR-AUC on the test accounts: ([\d.]+),", said)[1]) > 0.2
    assert "Representations: (20000, 64)" in said


def test_its_saved_config_runs_again_to_the_same_losses():
    job = *place("lookahead"), *QUIET, "ranks=3", "run_dir=again"
    assert main(["train", "--config-path", str(Path("runs/lookahead").absolute()), *job]) == 0
    losses = [epoch["loss"] for epoch in quietgnn.Run("again").summary["epochs"]]
    assert losses == pytest.approx(EXPECTED["lookahead"]["losses"][:2], rel=1e-4)

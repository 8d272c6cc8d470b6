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
from tests.support.marks import exhaustive

RELEASE = Path(__file__).parent / "release_63291c0"
EXPECTED = json.loads((RELEASE / "expected.json").read_text())
QUIET = "wandb.mode=disabled", "device=cpu"


@pytest.fixture(autouse=True)
def copy(tmp_path, monkeypatch):
    """The working folder. A `config_dir` and its modules do not outlast the test."""
    monkeypatch.chdir(shutil.copytree(RELEASE, tmp_path / "copy"))
    monkeypatch.setattr(sys, "path", sys.path.copy())
    sys.modules.pop("most_read", None)
    yield Path.cwd()
    sys.modules.pop("most_read", None)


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


def new_job(name, *options, config_dir=None):
    """The epochs of a new job like that run."""
    job = *place(name), *EXPECTED[name]["overrides"], "train.epochs=2", *QUIET, *options
    return quietgnn.train("prepared", *job, config_dir=config_dir).summary["epochs"]


def results(epochs):
    return [(epoch["loss"], epoch["hit_rates"], epoch["bytes"]) for epoch in epochs]


def own_option(group, text):
    Path("own", group).mkdir(parents=True)
    Path("own", group, "own.yaml").write_text(text)
    return f"{group}=own"


@pytest.mark.exhaustive
def test_the_policy_example_runs():
    cached = new_job("data", "cache=most_read", config_dir="examples/own_policy")
    assert [e["loss"] for e in cached] == [e["loss"] for e in new_job("data", "cache=none")]
    assert cached[1]["hit_rates"]["features"] > 0.3


@pytest.mark.parametrize(
    ("name", "group", "target", "more"),
    [
        ("data", "cache", "cache.miss_penalty.MissPenalty", ""),
        exhaustive("rapid", "cache", "cache.rapid.Rapid", ""),
        exhaustive("lookahead", "cache", "cache.lookahead.Lookahead", ""),
        exhaustive("data", "parallel", "parallel.minibatch.data.DataParallel", ""),
        exhaustive(
            "rapid", "parallel", "parallel.minibatch.partitioned.Partitioned", "partitioner: metis"
        ),
        exhaustive("cagnet", "parallel", "parallel.fullgraph.cagnet.OneD", ""),
    ],
)
def test_an_option_file_may_name_a_released_class(name, group, target, more):
    option = own_option(group, f"_target_: quietgnn.{target}\nname: own\n{more}")
    model = ["model=gcn"] * (name == "cagnet")  # The shipped option chooses it.
    assert results(new_job(name, option, *model, config_dir="own")) == results(new_job(name))


SUBCLASS = """
from quietgnn import RowClass
from quietgnn.cache.miss_penalty import MissPenalty

class FeaturesOnly(MissPenalty):
    def choose(self, problem):
        chosen = super().choose(problem)
        return {s: ids for s, ids in chosen.items() if s.row_class is RowClass.FEATURES}
"""


@pytest.mark.exhaustive
def test_a_policy_may_subclass_a_released_one_in_a_worker_too():
    option = own_option("cache", "_target_: features_only.FeaturesOnly\nname: own")
    Path("own/features_only.py").write_text(SUBCLASS)
    epochs = new_job("data", option, "ranks=3", "cache.budget=100%", config_dir="own")
    assert [e["loss"] for e in epochs] == pytest.approx(EXPECTED["data"]["losses"][:2], rel=1e-4)
    rates = epochs[1]["hit_rates"]
    assert rates["features"] > 0.3 and not rates.get("embeddings")

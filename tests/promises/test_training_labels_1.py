"""A run of `model=sign` with local steps, after one epoch on two ranks.

`expected.json` has the losses of two epochs.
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
    return Path(shutil.copytree(Path(__file__).with_name("training_labels_1"), tmp_path / "copy"))


def places(stored):
    return f"dataset.path={stored / 'tables'}", f"work_dir={stored / 'work'}", "device=cpu"


def test_it_predicts_as_it_did_from_tables_without_labels(stored):
    nodes = stored / "tables/nodes.csv"
    pd.read_csv(nodes).drop(columns="label").to_csv(nodes, index=False)
    assert main(["predict", str(stored / "run"), *places(stored), "--output", str(stored)]) == 0
    saved, again = (
        pd.read_csv(folder / "probabilities.csv") for folder in (stored / "run", stored)
    )
    pd.testing.assert_frame_equal(saved, again, atol=1e-4)


@pytest.mark.exhaustive
def test_it_resumes_with_each_ranks_own_moments(stored):
    expected = json.loads((stored / "expected.json").read_text())
    job = *expected["overrides"], *places(stored), f"run_dir={stored / 'run'}", "resume=true"
    summary = quietgnn.train("csv", *job, "train.epochs=2").summary
    losses = [epoch["loss"] for epoch in summary["epochs"]]
    assert losses == pytest.approx(expected["losses"], rel=1e-4) and summary["resumes"] == 1

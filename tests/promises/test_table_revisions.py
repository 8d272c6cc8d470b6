"""What each revision of the table reader saved. Add to what is here, and change none."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import quietgnn
from quietgnn.cli import main
from tests.support.tables import prepared

HERE = Path(__file__).parent


def test_a_run_of_revision_2_predicts_and_resumes_by_its_own_rules(tmp_path):
    """It folded case, took a subtotal for a node and 62 for 2062, and doubled weighted edges."""
    stored = Path(shutil.copytree(HERE / "tables_revision_2", tmp_path / "copy"))
    run, expected = stored / "run", json.loads((stored / "expected.json").read_text())
    place = f"dataset.path={stored / 'tables'}", f"work_dir={stored / 'work'}"
    assert main(["predict", str(run), *place, "--output", str(stored / "again")]) == 0
    first, again = (pd.read_csv(folder / "predictions.csv") for folder in (run, stored / "again"))
    pd.testing.assert_frame_equal(first, again, atol=1e-4)
    job = *expected["overrides"], *place, f"run_dir={run}", "resume=true", "train.epochs=4"
    losses = [epoch["loss"] for epoch in quietgnn.train("csv", *job).summary["epochs"]]
    assert losses == pytest.approx(expected["losses"], rel=1e-4)


def test_an_encoding_of_revision_3_gives_the_same_graph(tmp_path):
    stored = Path(shutil.copytree(HERE / "tables_revision_3", tmp_path / "copy"))
    expected = json.loads((stored / "expected.json").read_text())
    graph = prepared(stored / "tables", fitted=expected["encoding"])
    assert graph.features["nodes"] == pytest.approx(np.array(expected["features"]), abs=1e-4)
    assert list(graph.target.class_names) == expected["classes"]
    assert graph.num_edges == expected["edges"]

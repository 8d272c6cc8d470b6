"""`prepare --machines`: a folder for each machine, from which training needs nothing else."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch

from quietgnn.cli import main
from quietgnn.config.compose import Job
from quietgnn.errors import QuietGNNError
from quietgnn.job.predict import Question, predict
from quietgnn.job.prepare import prepare
from tests.support.commands import TINY
from tests.support.graphs import TASKS
from tests.support.jobs import run_job
from tests.support.machines import on_two_machines
from tests.support.marks import exhaustive

SHORT = "train.epochs=2", "model.hidden=8", "ranks=4"


def _from_own_folder(peers, config, root):
    folder = str(root / f"machine-{peers.rank // 2}")
    run_job(config.updated({"work_dir": str(folder)}), root / "run", peers, torch.device("cpu"))
    peers.barrier()
    predict(root / "run", Question([f"work_dir={folder}"], root / "again"), peers)


def assert_ships(ranks, configure, train, root, *job, dataset, between=lambda: None):
    wanted = train(*job, *SHORT, size=4, dataset=dataset)
    config = configure(*job, *SHORT, dataset=dataset)
    prepare([Job(config, None, "")], 2, root)
    between()
    ranks(4, _from_own_folder, config, root)
    found = json.loads((root / "run/summary.json").read_text())
    assert [epoch["loss"] for epoch in found["epochs"]] == wanted["losses"]
    assert found["reduction"] == wanted["reduction"]
    whole_tables = [path for path in root.rglob("features_*") if "edge_inputs" not in path.parts]
    assert not whole_tables, "only the edges' features are whole on every machine"
    for folder in ("run", "again"):
        tables = (pd.read_csv(own / "predictions.csv") for own in (root / folder, wanted["folder"]))
        pd.testing.assert_frame_equal(*tables, atol=1e-5)


@pytest.mark.parametrize(
    ("dataset", "options"),
    [
        exhaustive("small", "parallel=partitioned parallel.partitioner=stream cache=miss_penalty"),
        exhaustive("awkward", "parallel=coded reduction=auto reduction.dtype=int8 wire=lossless"),
        ("directed", "parallel=cagnet_2d"),
        exhaustive("small", "parallel=partitioned model=sign train.sync_every=2"),
        exhaustive("awkward", "parallel=coded train.first_layer=stored reduction.dtype=float16"),
        exhaustive("directed", "parallel=bns reduction.dtype=float16"),
        exhaustive("rated", f"parallel=partitioned cache=rapid {TASKS['links']}"),
    ],
)
def test_any_job_that_partitions_trains_and_predicts_alike_from_them(
    ranks, configure, train, tmp_path, dataset, options
):
    assert_ships(ranks, configure, train, tmp_path, *options.split(), dataset=dataset)


@pytest.mark.exhaustive
def test_sparse_rows_stay_sparse_and_the_tables_are_not_needed(ranks, configure, train, tmp_path):
    rng, data = np.random.default_rng(0), tmp_path / "tables"
    data.mkdir()
    words = [" ".join(f"word{n}" for n in rng.integers(3000, size=9)) for _ in range(900)]
    nodes = {"id": range(900), "text": words, "label": rng.integers(3, size=900)}
    pd.DataFrame(nodes).to_csv(data / "nodes.csv", index=False)
    edges = pd.DataFrame(rng.integers(900, size=(3000, 2)), columns=["source", "target"])
    edges.to_csv(data / "edges.csv", index=False)
    job, root = ("dataset=csv", f"dataset.path={data}", "parallel=partitioned"), tmp_path / "out"
    gone = {"dataset": "as typed", "between": lambda: shutil.rmtree(data)}
    assert_ships(ranks, configure, train, root, *job, **gone)
    assert len(list(root.rglob("values.npy"))) == 4 and not list(root.rglob("rows.npy"))
    other = configure(*job, *SHORT, "dataset.path=elsewhere", dataset="as typed")
    assert 'path is "tables" there' in ranks(4, _refusal, other, root, False)[0]


def _refusal(peers, config, root, turned):
    with pytest.raises(QuietGNNError) as caught:
        folder = str(root / f"machine-{peers.rank // 2 ^ turned}")
        run_job(
            config.updated({"work_dir": str(folder)}), root / "refused", peers, torch.device("cpu")
        )
    return str(caught.value)


def test_a_folder_that_does_not_fit_the_job_is_refused(ranks, configure, tmp_path):
    job = "parallel=partitioned", *SHORT
    prepare([Job(config := configure(*job), None, "")], 2, tmp_path)
    assert "--node-rank" in ranks(4, _refusal, config, tmp_path, True)[0]
    other = configure(*job, "reduction.dtype=int8")
    assert 'dtype is "float32" there' in ranks(4, _refusal, other, tmp_path, False)[3]
    with pytest.raises(QuietGNNError, match="another job's"):
        prepare([Job(other, None, "")], 2, tmp_path)
    for config, machines, cause in ((configure(*SHORT), 2, "reads all rows"), (other, 3, "divide")):
        with pytest.raises(QuietGNNError, match=cause):
            prepare([Job(config, None, "")], machines, tmp_path / "other")


def test_a_second_try_goes_on_and_no_other_inputs_are_replaced(configure, tmp_path):
    def ship(*more):
        job = Job(configure("parallel=partitioned", *SHORT, *more, dataset="awkward"), None, "")
        prepare([job], 2, tmp_path)

    notes = tmp_path / "machine-0/inputs/notes.txt"
    notes.parent.mkdir(parents=True)
    notes.write_text("mine")
    with pytest.raises(QuietGNNError, match="inputs is there already"):
        ship()
    assert notes.read_text() == "mine"

    shutil.rmtree(notes.parent)
    ship()
    manifest = tmp_path / "machine-0/shipment/manifest.json"
    whole = manifest.read_text()
    shutil.rmtree(manifest.parent)  # As if it had been killed just before the end.
    with pytest.raises(QuietGNNError, match="inputs is there already"):
        ship("reduction.dtype=int8")
    ship()
    assert manifest.read_text() == whole


@pytest.mark.exhaustive
def test_two_machines_that_can_read_only_their_own_folder_train_as_one_does(
    namespaces, train, tmp_path
):
    job = ["parallel=partitioned", "cache=lookahead", "reduction=meta_32_8", "wandb.mode=disabled"]
    places = [f"work_dir={tmp_path}/whole", "--machines=2", f"--output={tmp_path}/out"]
    assert main(["prepare", *TINY, *job, "ranks=4", *places]) == 0
    shutil.rmtree(tmp_path / "whole")
    for number, name in enumerate(["first", "second"]):
        shutil.move(tmp_path / f"out/machine-{number}", tmp_path / name / "work")
    done = on_two_machines(tmp_path, job, job, forking=True, ranks=(2, 2))
    assert done.returncode == 0, done.stderr
    found = json.loads((tmp_path / "first/out/summary.json").read_text())
    one = train(*TINY, *job, size=4, dataset="as typed")
    assert [epoch["loss"] for epoch in found["epochs"]] == one["losses"]
    assert (found["machines"], found["test_accuracy"]) == (2, one["test_accuracy"])
    rows = [len(np.load(path)) for path in tmp_path.glob("*/work/shards/*paper*/rows.npy")]
    assert rows and sorted(rows) == sorted(one["partition"]["nodes"]["paper"])
    assert not list(tmp_path.rglob("features_*")) and not list(tmp_path.rglob("reductions"))


def test_a_folder_of_auto_without_a_goal_serves_a_job_with_the_ratio_that_auto_once_had(tmp_path):
    """A migrated run has that ratio in its config, and its shipped folder does not."""
    job = "dataset=synthetic", "dataset.scale=0.01", "parallel=partitioned", "ranks=1"
    job += "reduction=auto", "reduction.ratio=32", "device=cpu", "wandb.mode=disabled"
    shipping = f"work_dir={tmp_path}/work", "--machines", "1", "--output", str(tmp_path)
    assert main(["prepare", *job, *shipping]) == 0
    path = tmp_path / "machine-0/shipment/manifest.json"
    manifest = json.loads(path.read_text())
    manifest["settings"]["reduction.ratio"] = None
    path.write_text(json.dumps(manifest))
    places = f"work_dir={tmp_path}/machine-0", f"run_dir={tmp_path}/run"
    assert main(["train", *job, *places, "train.epochs=1"]) == 0
    predicting = ["predict", f"{tmp_path}/run", "--output", f"{tmp_path}/again"]
    assert main(predicting) == 0
    manifest["reduction"]["ratio"] = 8.0
    path.write_text(json.dumps(manifest))
    assert main(predicting) != 0

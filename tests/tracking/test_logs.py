import shutil
import sys
from pathlib import Path
from unittest import mock

import pandas as pd
import pytest
import yaml

from quietgnn.errors import QuietGNNError
from quietgnn.tracking.wandb_reader import read_epochs, read_project
from quietgnn.tracking.wandb_writer import flatten
from tests.support.commands import ROOT, run


@pytest.fixture(scope="module")
def runs(train):
    return [
        train("wandb.mode=offline", f"cache={cache}", f"seed={seed}")
        for cache in ("none", "miss_penalty")
        for seed in (0, 1)
    ]


def test_the_log_holds_every_epoch_the_config_and_the_result(train):
    run = train("wandb.mode=offline", "train.epochs=60", dataset="awkward")
    (log,) = run["folder"].glob("wandb/offline-run-*/*.wandb")
    assert log.stat().st_size > 2 * 32768  # So records cross the log's blocks.
    epochs = read_epochs(run["folder"])
    assert epochs["loss"].tolist() == run["losses"] and epochs["finished"].all()
    assert epochs["bytes/host/features"][7] == run["epochs"][7]["bytes"]["host"]["features"]
    assert epochs["result/test_accuracy"][0] == run["test_accuracy"]
    assert epochs["train.fanout"][0] == [2, 3]

    log.write_bytes(log.read_bytes()[:40_000])
    cut = read_epochs(run["folder"])
    assert 0 < len(cut) < 60 and not cut["finished"].any()
    assert cut["loss"].tolist() == run["losses"][: len(cut)]


def test_a_log_goes_to_its_folder_after_the_directory_has_changed(train, tmp_path, monkeypatch):
    for name in ("first", "second"):
        (tmp_path / name).mkdir()
        monkeypatch.chdir(tmp_path / name)
        run = train("wandb.mode=offline", dataset="awkward", folder=Path("out"))
        assert read_epochs(tmp_path / name / "out")["loss"].tolist() == run["losses"]


def test_a_folder_without_logs_is_named(tmp_path):
    with pytest.raises(QuietGNNError, match=tmp_path.name):
        read_epochs(tmp_path)


@pytest.mark.exhaustive
def test_the_plot_shows_the_runs_numbers_from_the_logs_alone(runs, tmp_path):
    for number, job in enumerate(runs):
        shutil.copytree(
            job["folder"] / "wandb", tmp_path / str(number) / "wandb", ignore_dangling_symlinks=True
        )
    done = run([sys.executable, ROOT / "plots" / "cache_policies.py", tmp_path], tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    table = pd.read_csv(tmp_path / "tables/cache_policies.csv").set_index("arm")
    sizes = [sum(sum(e["bytes"]["host"].values()) for e in job["epochs"]) / 3e6 for job in runs]
    expected = {"none": sum(sizes[:2]) / 2, "miss_penalty": sum(sizes[2:]) / 2}
    assert table["host MB an epoch"].to_dict() == pytest.approx(expected)
    assert table["setting"].nunique() == 1
    assert (tmp_path / "figures/cache_policies.png").read_bytes().startswith(b"\x89PNG")


def test_a_server_gives_the_same_table_as_the_folder(runs):
    job = runs[0]
    config = yaml.safe_load((job["folder"] / "config.yaml").read_text())
    local = read_epochs(job["folder"])
    summary = {k: v for k, v in job.items() if k not in ("epochs", "folder", "losses")}
    history = [{"epoch": n, "_step": n, **flatten(e, "/")} for n, e in enumerate(job["epochs"])]
    served = mock.Mock(id=local["run"][0], state="finished", config={"format": 1, **config})
    served.summary, served.scan_history.return_value = flatten(summary, "/", "result/"), history
    with mock.patch("wandb.Api") as api:
        api().runs.return_value = [served]
        remote = read_project("team/quietgnn")
    pd.testing.assert_frame_equal(
        *(t.drop(columns="data_root") for t in (remote, local)), check_like=True, check_dtype=False
    )

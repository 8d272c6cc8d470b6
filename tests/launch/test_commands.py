"""The commands as users type them."""

import json
import os
import pty
import select

import pytest

from quietgnn.cli import main
from tests.support.commands import ENVIRONMENT, PYTHON, TINY, Forked, run, torchrun, under_torchrun


def losses(folder):
    return [epoch["loss"] for epoch in json.loads((folder / "summary.json").read_text())["epochs"]]


@pytest.mark.exhaustive
def test_a_late_rank_shares_the_one_folder_and_each_job_equals_its_solo_run(tmp_path, train):
    done = under_torchrun(2, tmp_path, "time.sleep(2 * rank)", "-m", *TINY, "model=rgcn,gcn,sage")
    assert done.returncode == 0, done.stderr
    (folder,) = (tmp_path / "runs").iterdir()
    assert {p.name for p in (folder / "0").iterdir()} == {
        "checkpoints",
        "config.yaml",
        "inputs",
        "predictions.csv",
        "probabilities.csv",
        "summary.json",
        "wandb",
    }
    assert len(list(folder.glob("*/wandb/offline-run-*"))) == done.stdout.count("Saved in") == 3
    for number, model in enumerate(["rgcn", "gcn", "sage"]):
        solo = train(*TINY, f"model={model}", size=2, dataset="as typed")
        assert losses(folder / str(number)) == solo["losses"]


FAIL_ON_RANK_ONE = """
from quietgnn.sampling.native import NativeSampler
sample, calls = NativeSampler.sample, []
def failing(self, seeds, fanout, key):
    calls.append(key)
    if rank == 1 and len(calls) == 3:
        raise LookupError("the sampler broke")
    return sample(self, seeds, fanout, key)
NativeSampler.sample = failing
"""


def test_jobs_that_fail_on_one_rank_or_on_all_do_not_stop_the_others(tmp_path):
    sweep = "-m", *TINY, "train.lr=0.01,1e30,0.02", "run_dir=out"
    done = under_torchrun(2, tmp_path, FAIL_ON_RANK_ONE, *sweep)
    assert done.returncode != 0
    assert done.stderr.count("LookupError: the sampler broke") == done.stderr.count("NaN") == 1
    assert "Job 0 failed" in done.stderr and "Job 1 failed" in done.stderr
    assert "Lost contact" not in done.stderr
    assert [path.parent.name for path in tmp_path.glob("out/*/summary.json")] == ["2"]


@pytest.mark.exhaustive
def test_a_misspelt_option_refuses_the_whole_sweep_once(tmp_path):
    done = run([*torchrun(2), "-m", "cache=none,miss_penality"], tmp_path)
    assert done.returncode != 0 and done.stderr.count("Did you mean miss_penalty?") == 1
    assert not list(tmp_path.iterdir())


@pytest.mark.exhaustive
def test_a_terminal_gets_a_progress_bar(tmp_path):
    reader, terminal = pty.openpty()
    environment = {**ENVIRONMENT, "TERM": "xterm"}
    process = Forked([*PYTHON, *TINY], tmp_path, environment, os.ttyname(terminal))
    shown = os.read(reader, 4096) if select.select([reader], [], [], 60)[0] else b""
    os.close(terminal)  # The command has it open by now, so its end is the end of the output.
    while b"Saved in" not in shown:
        shown += os.read(reader, 4096)
    done = process.finish()
    os.close(reader)
    assert done.returncode == 0 and "━" in shown.decode()


def test_errors_are_one_line_and_lose_nothing(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["train", "dataset=hgb_dblp", "data_root=nowhere"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "DBLP.zip" in line and str(tmp_path / "nowhere" / "hgb_dblp") in line
    assert not list(tmp_path.glob("runs/*"))

    assert main(["train", *TINY, "run_dir=out", "wandb.mode=disabled"]) == 0
    before = (tmp_path / "out/summary.json").read_bytes()
    assert main(["train", *TINY, "run_dir=out"]) == 1
    assert "holds a run" in capsys.readouterr().err
    assert (tmp_path / "out/summary.json").read_bytes() == before

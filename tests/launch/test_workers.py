"""The process that `ranks=N` forks its workers from."""

import json
import sys
import time

import psutil
import pytest

from tests.support.commands import ENVIRONMENT, TINY, TRAIN, Forked, survivors

SPY = """
import json, os, pathlib, sys

if "RANK" in os.environ:
    seen = {name: os.getenv(name) for name in ("OMP_NUM_THREADS", "COLOUR")}
    seen |= {"server": os.getppid(), "dynamo": "torch._dynamo" in sys.modules}
    seen["cuda_asked"] = pathlib.Path(__file__).with_name(f"asked-{os.getppid()}").exists()
    pathlib.Path(f"seen-{os.environ['RANK']}.json").write_text(json.dumps(seen))

class Spy:
    def choose(self, problem):
        return {}
"""
# Without a GPU, asking for one does nothing. With one, no fork could use it afterwards.
NOTE_CUDA = """
import os, pathlib, torch

def asked():
    pathlib.Path(__file__).with_name(f"asked-{os.getpid()}").touch()
    return False

torch.cuda.is_available = asked
"""
WITHOUT_A_GUARD = f"""
import os, sys
import torch
import quietgnn

print("Started")
torch.set_num_threads(4)
own = os.path.abspath("own")
sys.path.insert(0, own)  # For its sitecustomize.
for folder in ("first", "second", "third"):
    os.makedirs(folder)
    os.chdir(folder)
    if folder == "second":
        os.dup2(os.open("said.txt", os.O_WRONLY | os.O_CREAT), 1)
    if folder == "third":
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        os.environ["COLOUR"] = "red"
    options = "ranks=2", "cache=spy", "wandb.mode=disabled", "work_dir=../work", "run_dir=out"
    quietgnn.train("synthetic", *{TINY}, *options, "train.epochs=1", config_dir=own)
    os.chdir("..")
"""


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    """Three jobs of one script, with what each rank of each saw."""
    folder = tmp_path_factory.mktemp("program")
    (folder / "own/cache").mkdir(parents=True)
    (folder / "own/cache/spy.yaml").write_text("_target_: spy.Spy\nname: spy")
    (folder / "own/spy.py").write_text(SPY)
    (folder / "own/sitecustomize.py").write_text(NOTE_CUDA)
    (folder / "program.py").write_text(WITHOUT_A_GUARD)
    environment = {k: v for k, v in ENVIRONMENT.items() if k != "OMP_NUM_THREADS"}
    done = Forked([sys.executable, "program.py"], folder, environment).finish()
    assert (done.returncode, done.stderr) == (0, "")
    seen = [
        [json.loads((folder / job / f"seen-{rank}.json").read_text()) for rank in (0, 1)]
        for job in ("first", "second", "third")
    ]
    return folder, done.stdout, seen


@pytest.mark.exhaustive
def test_a_script_needs_no_guard_and_each_job_follows_its_folder_and_output(program):
    folder, said, _ = program
    assert said.count("Started") == said.count("Saved in") == 1
    assert (folder / "second/said.txt").read_text().count("Saved in") == 1
    assert len(list(folder.glob("*/out/summary.json"))) == 3


@pytest.mark.exhaustive
def test_jobs_share_one_server_until_a_variable_changes_and_none_is_left(program):
    first, second, third = ({own["server"] for own in job} for job in program[2])
    assert first == second != third and len(first) == len(third) == 1
    assert [job[0]["COLOUR"] for job in program[2]] == [None, None, "red"]
    # Python 3.13 drops a fork's exit handlers, so the server ends only on the hang-up.
    assert not survivors([own for own in psutil.process_iter() if own.pid in first | third], 2)


@pytest.mark.exhaustive
def test_workers_share_the_cores_and_start_with_imports_made_but_cuda_untouched(program):
    for seen in program[2][0]:
        assert (seen["OMP_NUM_THREADS"], seen["dynamo"], seen["cuda_asked"]) == ("2", True, False)


@pytest.mark.exhaustive
def test_a_server_that_is_still_importing_ends_with_its_launcher(tmp_path):
    (tmp_path / "torch.py").write_text(
        "import os, time\nos.symlink(str(os.getpid()), 'importing')\ntime.sleep(60)"
    )
    (tmp_path / "program.py").write_text(
        f"import runpy, sys\nsys.path.insert(0, '.')\nrunpy.run_path({TRAIN!r}, None, '__main__')"
    )
    launcher = Forked([sys.executable, "program.py", *TINY, "ranks=2"], tmp_path)
    deadline = time.monotonic() + 60
    while not (tmp_path / "importing").is_symlink() and time.monotonic() < deadline:
        time.sleep(0.05)
    server = psutil.Process(int((tmp_path / "importing").readlink().name))
    launcher.kill()
    assert not survivors([server], 2)
    launcher.finish()

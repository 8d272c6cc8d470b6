"""The product's commands, in processes of their own."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
TRAIN = str(ROOT / "src" / "train.py")
PYTHON = [sys.executable, TRAIN]
ENVIRONMENT = {**os.environ, "PYTHONPATH": str(ROOT / "src"), "OMP_NUM_THREADS": "1"}
ENVIRONMENT.pop("PYTHONDONTWRITEBYTECODE", None)
TINY = ["dataset.scale=0.05", "train.epochs=2", "train.batch_size=64", "device=cpu"]


def torchrun(ranks, script=TRAIN):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
    return [*launcher, "--local-addr=127.0.0.1", f"--nproc-per-node={ranks}", str(script)]


def run(command, folder):
    return subprocess.run(
        command, cwd=folder, env=ENVIRONMENT, capture_output=True, text=True, timeout=240
    )


def launcher_script(folder, prelude):
    """src/train.py, after some mischief."""
    script = folder / "mischief.py"
    start = f"runpy.run_path({TRAIN!r}, run_name='__main__')"
    script.write_text(
        f"import os, runpy, time\nrank = int(os.environ['RANK'])\n{prelude}\n{start}\n"
    )
    return script

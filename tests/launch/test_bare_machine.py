"""What must work where little is installed."""

import sys

import pytest

from tests.support.commands import ENVIRONMENT, ROOT, TINY, TRAIN, Forked, run

WITHOUT = f"""
import runpy, sys
absent = "wandb pymetis kaminpar requests tenacity dgl triton torch_geometric"
sys.modules.update(dict.fromkeys(absent.split()))
runpy.run_path({TRAIN!r}, run_name="__main__")
"""


@pytest.mark.exhaustive
def test_a_job_imports_no_package_that_it_does_not_use(tmp_path):
    options = "wandb.mode=disabled", "parallel=partitioned", "parallel.partitioner=block"
    done = run([sys.executable, "-c", WITHOUT, *TINY, *options], tmp_path)
    assert done.returncode == 0 and "numba" in done.stdout, done.stderr


def test_the_gpu_check_fails_when_there_is_no_gpu():
    environment = {**ENVIRONMENT, "CUDA_VISIBLE_DEVICES": ""}
    done = Forked([sys.executable, "-m", "benchmarks.gpu_check"], ROOT, environment).finish()
    assert done.returncode == 1
    assert "no GPU" in done.stderr and "nothing was checked" in done.stderr

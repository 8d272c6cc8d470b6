"""`make gpu-check`: the CUDA tests and the GPU benchmark, in one report that you can send us.

It needs no network, and none of wandb, pymetis and DGL.
"""

import os
import platform
import subprocess
import sys
import time
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import TextIO

_ROOT = Path(__file__).parents[1]
_REPORT = _ROOT / "runs" / "gpu-check.txt"
_NEEDED = ("torch", "triton", "numba", "hydra", "pytest", "xdist", "hypothesis")
_TESTS = ("tests/kernels", "tests/tracking/test_timers.py", "tests/training/test_devices.py")
_MOST_TEST_PROCESSES = 4
_TEST_PROCESS_BYTES = 10 << 30
"""Of GPU memory. Each keeps up to 15 ranks, and each rank a CUDA context."""


def main() -> int:
    if not find_spec("torch"):
        sys.exit(f"{sys.executable} has no torch. Run make install first.")
    import torch

    if not torch.cuda.is_available():
        print(f"There is no GPU that torch {torch.__version__} can use, so nothing was checked.")
        return 0
    if missing := [name for name in _NEEDED if not find_spec(name)]:
        sys.exit(f"{sys.executable} lacks {', '.join(missing)}. Run make install first.")

    gpus = [torch.cuda.get_device_name(number) for number in range(torch.cuda.device_count())]
    versions = (f"{name} {metadata.version(name)}" for name in ("triton", "numba"))
    fitting = torch.cuda.get_device_properties(0).total_memory // _TEST_PROCESS_BYTES
    processes = max(1, min(_MOST_TEST_PROCESSES, (os.cpu_count() or 1) // 4, fitting))
    tests = "pytest", "-q", "-m", "cuda", "--tb=short", f"-n{processes}", "--dist=load", *_TESTS
    _REPORT.parent.mkdir(exist_ok=True)
    with _REPORT.open("w") as report:
        _say(report, f"GPUs: {', '.join(gpus)}")
        _say(report, f"Host: {os.cpu_count()} cores of {torch.cpu.get_capabilities()['cpu_name']}")
        _say(report, f"Python {platform.python_version()}, torch {torch.__version__}")
        _say(report, ", ".join(versions))
        if len(gpus) == 1:
            _say(report, "One GPU cannot test NCCL between ranks. They share it, over Gloo.")
        passed = [_run(report, *tests), _run(report, "benchmarks.gpu_step", *sys.argv[1:])]
        _say(report, f"\nThe GPU check {'passed' if all(passed) else 'FAILED'}.")
    print(f"The report is {_REPORT}")
    return int(not all(passed))


def _run(report: TextIO, *command: str) -> bool:
    _say(report, f"\n$ python -m {' '.join(command)}")
    paths = filter(None, [str(_ROOT / "src"), os.getenv("PYTHONPATH")])
    start = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, "-u", "-m", *command],
        cwd=_ROOT,
        env={**os.environ, "PYTHONPATH": os.pathsep.join(paths), "COLUMNS": "110"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        for line in process.stdout or ():
            _say(report, line.rstrip())
    _say(report, f"Status {process.returncode}, after {time.perf_counter() - start:.0f} s")
    return process.returncode == 0


def _say(report: TextIO, line: str) -> None:
    for file in (sys.stdout, report):
        print(line, file=file, flush=True)


if __name__ == "__main__":
    sys.exit(main())

"""`make gpu-check`: the CUDA tests and the GPU benchmark, in one report that you can send us.

It needs no network, and none of wandb, pymetis and DGL.
"""

import os
import platform
import subprocess
import sys
import tempfile
import time
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import TextIO
from xml.etree import ElementTree

_ROOT = Path(__file__).parents[1]
_REPORT = _ROOT / "runs" / "gpu-check.txt"
_NEEDED = ("torch", "numba")
_NEEDED_ON_A_CARD = ("triton", "hydra", "pytest", "xdist", "hypothesis")
_UNCHECKED = "The GPU check FAILED, as nothing was checked."
_TESTS = ("tests/kernels", "tests/tracking/test_timers.py", "tests/training/test_devices.py")
_MOST_TEST_PROCESSES = 4
_TEST_PROCESS_BYTES = 10 << 30
"""Of GPU memory. Each keeps up to 15 ranks, and each rank a CUDA context."""


def main() -> int:
    if missing := [name for name in _NEEDED if not find_spec(name)]:
        sys.exit(f"{_UNCHECKED} {sys.executable} lacks {', '.join(missing)}. Run make install.")
    import torch

    from quietgnn.comm.cards import unusable_card
    from quietgnn.kernels.backend import missing_build_tool

    if obstacle := unusable_card():
        sys.exit(f"{_UNCHECKED} {obstacle}")
    if not torch.cuda.is_available():
        sys.exit(f"{_UNCHECKED} There is no GPU that torch {torch.__version__} can use.")
    if missing := [name for name in _NEEDED_ON_A_CARD if not find_spec(name)]:
        sys.exit(f"{_UNCHECKED} {sys.executable} lacks {', '.join(missing)}. Run make install.")
    if obstacle := missing_build_tool():
        sys.exit(f"{_UNCHECKED} {obstacle}")

    gpus = [torch.cuda.get_device_name(number) for number in range(torch.cuda.device_count())]
    versions = (f"{name} {metadata.version(name)}" for name in ("triton", "numba"))
    fitting = torch.cuda.get_device_properties(0).total_memory // _TEST_PROCESS_BYTES
    processes = max(1, min(_MOST_TEST_PROCESSES, (os.cpu_count() or 1) // 4, fitting))
    _REPORT.parent.mkdir(exist_ok=True)
    with _REPORT.open("w") as report:
        _say(report, f"GPUs: {', '.join(gpus)}")
        _say(report, f"Host: {os.cpu_count()} cores of {torch.cpu.get_capabilities()['cpu_name']}")
        _say(report, f"Python {platform.python_version()}, torch {torch.__version__}")
        _say(report, ", ".join(versions))
        if len(gpus) == 1:
            _say(report, "One GPU cannot test NCCL between ranks. They share it, over Gloo.")
        passed = [_test(report, processes), _run(report, "benchmarks.gpu_step", *sys.argv[1:])]
        _say(report, f"\nThe GPU check {'passed' if all(passed) else 'FAILED'}.")
    print(f"The report is {_REPORT}")
    return int(not all(passed))


def _test(report: TextIO, processes: int) -> bool:
    """Run the CUDA tests. Pytest would count it a success if all of them were skipped."""
    with tempfile.TemporaryDirectory() as folder:
        results = Path(folder, "results.xml")
        options = "-q", "--tb=short", f"-n{processes}", "--dist=load", f"--junitxml={results}"
        if not _run(report, "pytest", "-m", "cuda", *options, *_TESTS):
            return False
        cases = ElementTree.parse(results).iter("testcase")
        if all(case.find("skipped") is not None for case in cases):
            _say(report, "Every test was skipped, so none of them checked the card.")
            return False
    return True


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

"""The product's commands, in processes of their own."""

import atexit
import contextlib
import ctypes
import multiprocessing.forkserver
import os
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[2]
TRAIN = str(ROOT / "src" / "train.py")
PYTHON = [sys.executable, TRAIN]
ENVIRONMENT = {**os.environ, "PYTHONPATH": str(ROOT / "src"), "OMP_NUM_THREADS": "1"}
ENVIRONMENT.pop("PYTHONDONTWRITEBYTECODE", None)
TINY = ["dataset.scale=0.05", "train.epochs=2", "train.batch_size=64", "device=cpu"]
TIMEOUT_SECONDS = 240
FORK_RANKS = ["--run-path", "--start-method=fork"]
"""With these options torchrun forks its ranks, which then need not import."""

_NEW_USER, _NEW_NETWORK = 0x10000000, 0x40000000
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        *("torch._dynamo", "torch.distributed.launcher", "scipy.stats", "wandb"),
        *("quietgnn.launch.train", "tests.support.warm"),
    ]
)


def fork(function, *arguments):
    """A process that has made the imports and loaded the kernels already."""
    if multiprocessing.parent_process():  # So has this one.
        context = multiprocessing.get_context("fork")
    else:
        context = _CONTEXT
        with contextlib.chdir(ROOT):  # From elsewhere, the server skips what is in `tests`.
            multiprocessing.forkserver.ensure_running()
    process = context.Process(target=function, args=arguments)
    process.start()
    return process


def torchrun(ranks, script=TRAIN, *options):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", *options]
    return [*launcher, "--local-addr=127.0.0.1", f"--nproc-per-node={ranks}", str(script)]


def run(command, folder):
    """In a fresh interpreter."""
    return subprocess.run(
        command,
        cwd=folder,
        env=ENVIRONMENT,
        capture_output=True,
        text=True,
        timeout=TIMEOUT_SECONDS,
    )


class Forked:
    """`python script ...` or `python -m module ...`, where a fresh interpreter is not the point.

    If `isolated`, it has a loopback of its own.
    """

    def __init__(self, command, folder, environment=ENVIRONMENT, terminal=None, isolated=False):
        self._command, self._outputs = list(map(str, command)), tempfile.TemporaryDirectory()
        self._paths = [Path(self._outputs.name, name) for name in ("out", "err")]
        for path in self._paths:
            path.touch()
        streams = {1: terminal or self._paths[0], 2: self._paths[1]}
        self._process = fork(_as_python, self._command[1:], folder, environment, streams, isolated)

    def kill(self):
        self._process.kill()

    def finish(self):
        with self._outputs:
            self._process.join(TIMEOUT_SECONDS)
            status = self._process.exitcode
            self.kill()
            said = [path.read_text() for path in self._paths]
        assert status is not None, f"it hangs: {said}"
        return subprocess.CompletedProcess(self._command, status, *said)


def survivors(processes, seconds):
    """Those of psutil's `processes` that have not ended in that time. A zombie has ended."""
    _, alive = psutil.wait_procs(processes, timeout=seconds)
    return [own for own in alive if own.is_running() and own.status() != psutil.STATUS_ZOMBIE]


def _isolate():
    """What `unshare -rn` does."""
    user = os.getuid()
    assert ctypes.CDLL(None).unshare(_NEW_USER | _NEW_NETWORK) == 0
    Path("/proc/self/uid_map").write_text(f"0 {user} 1")
    subprocess.run("PATH=$PATH:/usr/sbin:/sbin; ip link set lo up", shell=True, check=True)


def _as_python(arguments, folder, environment, streams, isolated):
    if isolated:
        _isolate()
    for descriptor, path in streams.items():
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_NOCTTY), descriptor)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    try:
        if arguments[0] == "-m":
            sys.argv = arguments[1:]
            runpy.run_module(arguments[1], run_name="__main__", alter_sys=True)
        else:
            sys.argv = arguments
            runpy.run_path(arguments[0], run_name="__main__")
    finally:
        atexit._run_exitfuncs()


def launcher_script(folder, prelude):
    """src/train.py, after some mischief."""
    script = folder / "mischief.py"
    script.write_text(_MISCHIEF.format(prelude=prelude, train=TRAIN))
    return script


_MISCHIEF = """
import atexit, os, runpy, time
rank = int(os.environ["RANK"])
{prelude}
try:
    runpy.run_path({train!r}, run_name="__main__")
except SystemExit as ending:
    if ending.code:  # A forked rank that succeeds has to return.
        raise
finally:
    atexit._run_exitfuncs()
"""


def under_torchrun(ranks, folder, prelude, *arguments, options=()):
    """That script on ranks that a real torchrun has forked."""
    launcher = torchrun(ranks, launcher_script(folder, prelude), *FORK_RANKS, *options)
    return Forked([*launcher, *arguments], folder).finish()

"""Runs a baseline in namespaces of its own, so that nothing outlives it.

DGL listens on fixed ports, and gives its shared memory fixed names.
"""

import json
import os
import platform
import subprocess
import sys
import tempfile
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import torch

from quietgnn.config.saved import load_config, save_config
from quietgnn.config.schema import Config
from quietgnn.errors import QuietGNNError
from quietgnn.kernels.memory import KEEP_FREED_MEMORY
from quietgnn.training.summary import FORMAT, Summary
from quietgnn.units import parse_rate

BASELINES = {"dgl": "stock_dgl", "distdgl": "distdgl"}
"""The module that runs each baseline, by its `tag.runner`."""
_NAMESPACE_SETUP = (
    'PATH=$PATH:/usr/sbin:/sbin; ip link set lo up && mount -t tmpfs shm /dev/shm && exec "$@"'
)
_ISOLATED = ["unshare", "-rnp", "--mount-proc", "--kill-child", "sh", "-c", _NAMESPACE_SETUP, "sh"]
"""The prefix that runs a command in user, network, process and mount namespaces of its own."""
_PROBE_COMMANDS = {"dgl": ["true"], "distdgl": ["ip", "link", "add", "hub", "type", "bridge"]}
"""A command for each baseline, which fails in those namespaces if the baseline would."""
_RESULT_FILE = "result.json"


@cache
def can_run(name: str) -> bool:
    """Tell whether DGL is installed, and the system allows the namespaces of this baseline."""
    with suppress(metadata.PackageNotFoundError, OSError, subprocess.CalledProcessError):
        metadata.version("dgl")
        subprocess.run([*_ISOLATED, *_PROBE_COMMANDS[name]], capture_output=True, check=True)
        return True
    return False


def run_baseline(config: Config, folder: Path) -> Summary:
    """Run the baseline that `tag.runner` names, and return its summary.

    What it prints goes to `folder`/output.txt.
    """
    name = str(config.tag.runner)
    ranks = config.ranks or 1
    environment = {
        "OMP_NUM_THREADS": str(max(1, torch.get_num_threads() // ranks)),
        **(KEEP_FREED_MEMORY if name == "distdgl" else {}),
        **os.environ,
        "DGLBACKEND": "pytorch",
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
    }
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as work, (folder / "output.txt").open("a") as output:
        save_config(config.updated({"ranks": ranks}), Path(work))
        command = [*_ISOLATED, sys.executable, "-m", f"{__package__}.{BASELINES[name]}", work]
        timeout = config.train.timeout_seconds * (1 + config.train.epochs)
        try:
            process = subprocess.run(
                command, env=environment, stdout=output, stderr=output, timeout=timeout
            )
        except subprocess.TimeoutExpired:
            raise QuietGNNError(
                f"{name} was stopped after {timeout:g} s. If it is only slow, raise "
                "train.timeout_seconds, which it gets for its start and for each epoch."
            ) from None
        if process.returncode:
            raise QuietGNNError(f"{name} failed. {output.name} has its last words.")
        result = json.loads(Path(work, _RESULT_FILE).read_text())
    hardware = {"device": result["device"], "name": platform.machine(), "cores": os.cpu_count()}
    return {
        "format": FORMAT,
        "ranks": ranks,
        "machines": 1,
        "shaped_bits_per_second": parse_rate(config.link or "") if name == "distdgl" else None,
        "hardware": hardware,
        "versions": {package: metadata.version(package) for package in ("dgl", "torch")},
        "epochs": result["epochs"],
    }


def read_job() -> tuple[Config, Path]:
    """Return the config and the working folder that `run_baseline` gave this baseline's process."""
    work = Path(sys.argv[1])
    return load_config(work), work


def write_result(work: Path, device: str, epochs: list[dict[str, Any]]) -> None:
    """Write a baseline's device type and epoch records where `run_baseline` reads them."""
    (work / _RESULT_FILE).write_text(json.dumps({"device": device, "epochs": epochs}))

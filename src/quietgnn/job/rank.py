"""Sets one rank up for a job: its device, its kernels, and the runtime that the parts share."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch

from quietgnn.comm.bus import Bus
from quietgnn.comm.cards import explain_unusable_card
from quietgnn.comm.peers import Peers
from quietgnn.comm.runtime import Runtime
from quietgnn.comm.wire.wire import Wire
from quietgnn.config.components import build
from quietgnn.config.schema import Config
from quietgnn.errors import QuietGNNError
from quietgnn.kernels.backend import KernelSelection
from quietgnn.kernels.memory import HOST
from quietgnn.storage.locks import waiting_at_most
from quietgnn.tracking.console import Console
from quietgnn.tracking.timers import Timers


def select_device(choice: str) -> torch.device:
    """Return this rank's device. `auto` takes a GPU only if each rank can have its own."""
    if choice == "cpu":
        return torch.device("cpu")
    obstacle = explain_unusable_card()
    if obstacle and choice == "cuda":
        raise QuietGNNError(f"device=cuda cannot run. {obstacle}")
    if obstacle:
        leads_machine = os.environ.get("LOCAL_RANK", "0") == "0"
        Console(leads_machine).warn(f"This job runs on the CPU. {obstacle}")
        return torch.device("cpu")
    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    callers_gpu = torch.cuda.current_device() if torch.cuda.is_initialized() else 0
    number = int(os.environ.get("LOCAL_RANK", callers_gpu))
    needed = int(os.environ.get("LOCAL_WORLD_SIZE", number + 1))
    if gpus == 1 and "LOCAL_WORLD_SIZE" not in os.environ:
        number, needed = 0, 1  # Slurm can show each task its own GPU alone.
    if gpus >= needed or (gpus and choice == "cuda"):
        device = torch.device("cuda", number % gpus)
        torch.cuda.set_device(device)
        return device
    if choice == "cuda":
        raise QuietGNNError(
            f"device=cuda needs a GPU, and torch {torch.__version__} sees none. Type device=cpu."
        )
    return torch.device("cpu")


def select_kernels(config: Config, device: torch.device) -> KernelSelection:
    """Return the job's kernels. They may fail on any rank, so each rank warns for itself."""
    return KernelSelection(config.train.kernels, config.train.precision, device, Console().warn)


def make_runtime(
    config: Config, peers: Peers | None = None, device: torch.device = HOST
) -> Runtime:
    """Return a rank's runtime. By default it is that of a lone process on the CPU."""
    peers = peers or Peers()
    # The reference kernels gather their rows, so they would gain nothing by pinned tables.
    bus = Bus(device, peers.ledger, config.train.kernels != "reference", peers.gpu_sharers)
    work_dir = Path(config.work_dir).expanduser()
    console = Console(peers.rank == 0)
    factors: str = config.wire.factors
    if factors == "auto":
        factors = "int8" if config.train.sync_every > 1 else "float32"
    wire = Wire(build(config.wire), config.wire.dense, config.wire.rank, factors)
    return Runtime(peers, bus, Timers(device), console, work_dir, wire)


@contextmanager
def running(config: Config, peers: Peers, device: torch.device) -> Iterator[Runtime]:
    """Yield a rank's runtime, with the job's kernels and its timeout in force.

    Gradients are on and the default type is float32, whatever a Python caller has set.
    """
    callers_dtype = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        with (
            torch.enable_grad(),
            waiting_at_most(config.train.timeout_seconds),
            select_kernels(config, device).active(),
        ):
            yield make_runtime(config, peers, device)
    finally:
        torch.set_default_dtype(callers_dtype)

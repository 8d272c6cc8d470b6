"""What a job is told before it trains: that it cannot fit, or that it will be slow or weak."""

import math
from pathlib import Path

import torch

from quietgnn.errors import QuietGNNError
from quietgnn.graph.graph import TypedGraph
from quietgnn.job.assembly import Assembly
from quietgnn.kernels.matmul import emulates_bfloat16
from quietgnn.storage.capacity import available_memory, require_disk, require_memory
from quietgnn.training.layerwise import table_bytes

_LEAST_TIMED_STEPS = 8
_ADVICE = "Use more machines, or lower cache.budget, model.hidden or model.embedding_dim."
_CHECKPOINTS_AT_ONCE = 3
"""The two that are kept, and the one that is being written."""


def check_capacity(job: Assembly, folder: Path) -> None:
    """Refuse a job that cannot fit in memory, or in `folder`. The sizes are lower bounds."""
    train, setup, strategy = job.config.train, job.setup, job.strategy
    runtime, peers = job.runtime, job.runtime.peers
    with torch.device("meta"):
        dense_bytes = job.make_model().nbytes
    footprint = strategy.footprint(setup, dense_bytes)
    host, local_ranks = footprint.host, len(peers.machine_ranks)
    free_on_gpu = runtime.bus.free_bytes()
    if free_on_gpu is None:
        host = host | footprint.device
        if setup.caching and setup.caching.budget.automatic:
            del host["the cache"]  # It shrinks to what is left.
    else:
        require_memory(footprint.device, f"That is on each GPU. {_ADVICE}", free_on_gpu)
    on_machine = {name: local_ranks * size for name, size in host.items()}
    require_memory(on_machine, _ADVICE, available_memory(swap=True))

    saves = math.ceil(train.epochs / (train.checkpoint_every or train.epochs))
    copies = min(_CHECKPOINTS_AT_ONCE, saves)
    checkpoint_bytes = 3 * dense_bytes + setup.learned_bytes * local_ranks // peers.size
    saved_bytes = sum(path.stat().st_size for path in folder.glob("checkpoints/*/*.safetensors"))
    require_disk(folder, copies * checkpoint_bytes - saved_bytes, f"{copies} checkpoint(s)")
    if train.evaluate and train.inference == "layerwise" and not strategy.full_graph:
        size = table_bytes(setup.graph, setup.shape) * local_ranks // peers.size
        require_disk(runtime.spill_dir, size, "hidden values, which train.inference=sampled spares")


def require_all_sets(graph: TypedGraph) -> None:
    """Refuse a random split of nodes that has left a set empty."""
    target = graph.target
    is_random = target.split_name.startswith("random") and not target.edges
    if is_random and not all(map(len, graph.split)):
        raise QuietGNNError(
            f"{len(target.labelled())} labelled nodes are too few for a training, a validation and "
            "a test set. Label more, give a split of your own, or type train.evaluate=false."
        )


def warn_of_settings(job: Assembly) -> None:
    """Warn of settings that work, but that make training slow or its model weak."""
    peers, device, warn = job.runtime.peers, job.runtime.bus.device, job.runtime.console.warn
    if peers.size > 1 and device.type == "cuda" and not peers.nccl:
        warn(
            "Ranks share a GPU, so they take turns on it, and talk by Gloo and not by NCCL. "
            "For speed, give each rank a GPU of its own."
        )
    if job.config.train.precision == "bfloat16" and emulates_bfloat16(device):
        warn(
            "train.precision=bfloat16 is only emulated on this processor, and is slower than "
            "float32."
        )
    seeds, schedule = job.setup.sampling.seeds, job.setup.sampling.schedule
    has_few_batches = len(seeds) < _LEAST_TIMED_STEPS * schedule.ranks * schedule.batch_size
    if schedule.in_order and has_few_batches and not job.setup.graph.target.rolling:
        warn(
            f"An epoch has under {_LEAST_TIMED_STEPS} batches, and each sees only the edges before "
            "it, so the model learns from few neighbours. Lower train.batch_size."
        )

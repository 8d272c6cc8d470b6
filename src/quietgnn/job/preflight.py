"""Tells a job that it cannot fit, before it starts. The sizes are lower bounds."""

from pathlib import Path

import torch

from quietgnn.capacity import require_disk, require_memory
from quietgnn.config.components import build
from quietgnn.config.schema import Config
from quietgnn.graph.graph import Graph
from quietgnn.job.build import make_caching, make_model, make_sampling
from quietgnn.parallel.algorithm import Runtime
from quietgnn.parallel.setup import Setup

_ADVICE = "Use more machines, or lower cache.budget, model.hidden or model.embedding_dim."
_CHECKPOINTS_AT_ONCE = 3
"""The two that are kept, and the one that is being written."""


def check_capacity(config: Config, graph: Graph, runtime: Runtime, folder: Path) -> None:
    """Collective."""
    peers, train = runtime.peers, config.train
    with torch.device("meta"):
        model = make_model(config, graph)
    sampling = make_sampling(config, graph, peers.size)
    setup = Setup(graph, model, sampling, make_caching(config), 0, train.epochs, runtime)
    footprint, here = build(config.parallel).footprint(setup), len(peers.neighbors)
    host = footprint.host
    if (free := runtime.bus.free_bytes()) is None:
        host = host | footprint.device
    else:
        require_memory(footprint.device, f"That is on each GPU. {_ADVICE}", free)
    require_memory({name: here * size for name, size in host.items()}, _ADVICE)

    copies = min(_CHECKPOINTS_AT_ONCE, -(-train.epochs // (train.checkpoint_every or train.epochs)))
    size = 3 * setup.dense_bytes + setup.learned_bytes * here // peers.size
    there = sum(path.stat().st_size for path in folder.glob("checkpoints/*/*.safetensors"))
    require_disk(folder, copies * size - there, f"{copies} checkpoint(s)")

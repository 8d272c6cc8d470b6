"""One job's forecast."""

from dataclasses import dataclass
from typing import Any

import torch

from quietgnn.comm.bus import Bus
from quietgnn.comm.ledger import Ledger
from quietgnn.comm.peers import Peers
from quietgnn.config.components import build
from quietgnn.config.schema import Config
from quietgnn.errors import QuietGNNError
from quietgnn.fullgraph.cagnet import CAGNET
from quietgnn.job.build import (
    make_graph,
    make_model,
    make_reduced,
    make_runtime,
    make_setup,
    select_kernels,
)
from quietgnn.kernels.memory import keep_freed_memory
from quietgnn.parallel.sampled import Sampled
from quietgnn.planner.forecast import Cluster, Load
from quietgnn.planner.fullgraph import fullgraph_load
from quietgnn.planner.minibatch import minibatch_load
from quietgnn.planner.sample import EDGES
from quietgnn.runtime import Runtime
from quietgnn.tracking.console import Console
from quietgnn.tracking.timers import Timers


@dataclass(frozen=True)
class Plan:
    load: Load
    cluster: Cluster
    device: str

    @property
    def seconds(self) -> dict[str, float]:
        return self.load.seconds(self.cluster, self.device == "cuda")

    @property
    def memory_bytes(self) -> int:
        return sum(self.load.memory.values())

    def as_json(self) -> dict[str, Any]:
        load, cluster = self.load, self.cluster
        return {
            "format": 1,
            **{f"{bus}_bytes_per_epoch": load.total(bus) for bus in load.bytes},
            "bytes_per_epoch": load.bytes,
            "memory_bytes_per_rank": self.memory_bytes,
            "memory": load.memory,
            **{f"{name}_seconds": value for name, value in self.seconds.items()},
            "steps_per_epoch": load.steps,
            **{
                key: getattr(cluster, key)
                for key in ("ranks", "machines", "bits_per_second", "latency_seconds")
            },
            "device": self.device,
            "basis": load.basis,
        }


def plan_job(
    config: Config, cluster: Cluster, device: torch.device, console: Console, edges: float = EDGES
) -> Plan:
    """What it prepares in `work_dir` serves training too. `edges` bounds the sample."""
    strategy = build(config.parallel)
    if not isinstance(strategy, Sampled | CAGNET):
        raise QuietGNNError(
            f"The planner does not know what parallel={config.parallel.name} moves. To count it, "
            "train with train.epochs=1, and read the run's summary."
        )
    strategy.check(cluster.ranks)
    host = make_runtime(config, Peers(), torch.device("cpu"))
    runtime = Runtime(host.peers, host.bus, Timers(), console, host.work_dir)
    graph, _ = make_reduced(config, make_graph(config, runtime), cluster.ranks, runtime)
    setup, bus = make_setup(config, graph, cluster.ranks, runtime), Bus(device, Ledger())
    model, threads = make_model(config, setup), torch.get_num_threads()
    keep_freed_memory()
    torch.set_num_threads(cluster.threads)
    try:
        with select_kernels(config, device).active():
            if isinstance(strategy, CAGNET):
                return Plan(
                    fullgraph_load(strategy, setup, model, cluster, bus), cluster, device.type
                )
            return Plan(
                minibatch_load(strategy, setup, model, cluster, bus, edges), cluster, device.type
            )
    finally:
        torch.set_num_threads(threads)

"""One job's forecast."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch

from quietgnn.comm.bus import Bus
from quietgnn.comm.ledger import Ledger
from quietgnn.comm.peers import Peers
from quietgnn.config.components import build, option_class
from quietgnn.config.schema import Config
from quietgnn.errors import QuietGNNError
from quietgnn.job.assembly import assemble
from quietgnn.job.rank import make_runtime, select_kernels
from quietgnn.job.resolve import resolve
from quietgnn.job.sources.shapes_only import ShapesOnly
from quietgnn.kernels.memory import keep_freed_memory
from quietgnn.parallel.fullgraph.cagnet import CAGNET
from quietgnn.parallel.sampled import Sampled
from quietgnn.parallel.setup import Setup
from quietgnn.planner.forecast import Cluster, Load
from quietgnn.planner.fullgraph import fullgraph_load
from quietgnn.planner.minibatch import minibatch_load
from quietgnn.planner.sample import EDGE_BUDGET
from quietgnn.tracking.console import Console
from quietgnn.tracking.timers import Timers


class Cost(NamedTuple):
    """The time that some work takes, and the bytes that it sends between ranks."""

    seconds: float
    peer_bytes: float


@dataclass(frozen=True)
class Forecast:
    """A job's predicted bytes, memory and time on a cluster."""

    load: Load
    cluster: Cluster
    device: str
    """The type of device on which computation was measured: cpu or cuda."""
    epochs: int
    validation_passes: float
    """All that a run evaluates and predicts, counted in passes over the validation set."""

    @property
    def run_seconds(self) -> float:
        """The time of the whole run: its set-up, its epochs and its evaluation."""
        setup = self.load.setup_seconds / (self.cluster.machines * self.cluster.cores)
        evaluation = self.validation_passes * self._validation.seconds
        return setup + self.epochs * self.seconds["epoch"] + evaluation

    @property
    def run_bytes(self) -> int:
        """The bytes that the whole run sends between ranks."""
        evaluation = self.validation_passes * self._validation.peer_bytes
        return round(self.epochs * self.load.total("peer") + evaluation)

    @property
    def seconds(self) -> dict[str, float]:
        """An epoch's seconds of `compute`, of `network`, of `disk`, and in all (`epoch`)."""
        return self.load.seconds(self.cluster, on_gpu=self.device == "cuda")

    @property
    def one_off(self) -> Cost:
        """The cost of the pass that stores sums, which is nothing if the job has none."""
        load = self.load.one_off
        if load is None:
            return Cost(0.0, 0.0)
        return Cost(load.seconds(self.cluster, on_gpu=False)["epoch"], load.total("peer"))

    @property
    def further_epoch(self) -> Cost:
        """The cost of an epoch and its validation, without any share of the one-off pass."""
        epoch = Cost(self.seconds["epoch"], self.load.total("peer"))
        validations = min(1.0, self.validation_passes)
        parts = zip(epoch, self._validation, self.one_off, strict=True)
        return Cost(*(e + validations * v - once / self.epochs for e, v, once in parts))

    @property
    def _validation(self) -> Cost:
        load = self.load.validation
        if load is None:
            return Cost(0.0, 0.0)
        return Cost(load.seconds(self.cluster, self.device == "cuda")["epoch"], load.total("peer"))

    @property
    def memory_bytes(self) -> int:
        """The memory that one rank takes."""
        return sum(self.load.memory.values())

    def as_json(self) -> dict[str, Any]:
        """Return the forecast as `plan --json` prints it."""
        load, cluster = self.load, self.cluster
        return {
            "format": 1,
            **{f"{link}_bytes_per_epoch": load.total(link) for link in load.bytes},
            "bytes_per_epoch": load.bytes,
            "memory_bytes_per_rank": self.memory_bytes,
            "memory": load.memory,
            **{f"{name}_seconds": value for name, value in self.seconds.items()},
            "run_seconds": self.run_seconds,
            "peer_bytes_per_run": self.run_bytes,
            "one_off": self.one_off._asdict(),
            "steps_per_epoch": load.steps,
            "ranks": cluster.ranks,
            "machines": cluster.machines,
            "bits_per_second": cluster.bits_per_second,
            "latency_seconds": cluster.latency_seconds,
            "device": self.device,
            "basis": load.basis,
        }


def plan_job(
    config: Config,
    cluster: Cluster,
    device: torch.device,
    console: Console,
    edge_budget: float = EDGE_BUDGET,
) -> Forecast:
    """Predict a job without training it. What this prepares in `work_dir` serves training too.

    Args:
        config: The job.
        cluster: The ranks, machines and links to predict for.
        device: Where computation is measured.
        console: Where progress is shown.
        edge_budget: About how many sampled edges to look at, in a mini-batch job.
    """
    plannable_strategy(config, cluster.ranks)  # Refuses before any work.
    config, source = resolve(config, Peers(), ranks=cluster.ranks)
    if option_class(config.dataset).counting_only:
        _refuse_what_reads_values(config)
        source = ShapesOnly()
    job = assemble(config, source, replace(make_runtime(config), timers=Timers(), console=console))
    strategy, setup = job.strategy, job.setup
    assert isinstance(strategy, Sampled | CAGNET)
    bus = Bus(device, Ledger())
    model = job.make_model()
    keep_freed_memory()
    original_threads = torch.get_num_threads()
    torch.set_num_threads(cluster.threads_per_rank)
    try:
        with select_kernels(config, device).active():
            if isinstance(strategy, CAGNET):
                load = fullgraph_load(strategy, setup, model, cluster, bus)
            else:
                load = minibatch_load(strategy, setup, model, cluster, bus, edge_budget)
    finally:
        torch.set_num_threads(original_threads)
    passes = _validation_passes(config, setup, strategy.full_graph)
    return Forecast(load, cluster, device.type, setup.epochs, passes)


def plannable_strategy(config: Config, ranks: int) -> Sampled | CAGNET:
    """Return the job's strategy, or raise if it cannot be planned or run on that many ranks."""
    strategy = build(config.parallel)
    if not isinstance(strategy, Sampled | CAGNET):
        raise QuietGNNError(
            f"The planner does not know what parallel={config.parallel.name} moves. To count it, "
            "train with train.epochs=1, and read the run's summary."
        )
    strategy.check(ranks)
    return strategy


def _refuse_what_reads_values(config: Config) -> None:
    """Raise if the job's bytes depend on its features' values, which a stand-in lacks."""
    lacks = f"depends on feature values, and dataset={config.dataset.name} has none"
    if config.reduction.name == "auto":
        raise QuietGNNError(f"reduction=auto {lacks}. Type reduction=meta, or reduction=pca.")
    sends_features = build(config.parallel).partitioning(config.num_ranks) is not None
    if sends_features and build(config.wire).compresses:
        raise QuietGNNError(f"What wire={config.wire.name} sends {lacks}. Type wire=none.")


def _validation_passes(config: Config, setup: Setup, full_graph: bool) -> float:
    """Return all of a run's evaluation, counted in passes over the validation set.

    That is one for each epoch, then the test, and then a prediction for every node or edge.
    """
    if not config.train.evaluate:
        return 0
    _, validation_size, test_size = map(len, setup.graph.split)
    final_pass_sizes = [test_size]
    if config.train.predict:
        final_pass_sizes.append(len(setup.graph.target.labels))
    if full_graph:  # Every pass runs over the whole graph, whatever its seeds.
        return setup.epochs + len(final_pass_sizes)
    return setup.epochs + sum(final_pass_sizes) / max(1, validation_size)

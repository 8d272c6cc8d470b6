"""Builds the parts of a job from its final config, for every command."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from quietgnn.comm.runtime import Runtime
from quietgnn.config.components import (
    build,
    chosen_option,
    find_partitioner,
    option_class,
    option_version,
)
from quietgnn.config.schema import Config
from quietgnn.errors import QuietGNNError
from quietgnn.graph.graph import TypedGraph
from quietgnn.graph.partition import made_or_blocks
from quietgnn.graph.stored import StoredGraph
from quietgnn.job.agreement import agree_on_data
from quietgnn.job.settling import require_fixed_edges, settled, visible_graph, with_stored_tables
from quietgnn.job.sources.fresh import Fresh
from quietgnn.kernels.memory import keep_freed_memory, return_freed_memory
from quietgnn.models.network import Network, Shape
from quietgnn.parallel.setup import Caching, Setup, Strategy
from quietgnn.sampling.batches import Sampling
from quietgnn.sampling.schedule import Schedule
from quietgnn.store.cache.budget import Budget
from quietgnn.store.cache.speeds import TypedSpeeds
from quietgnn.tasks.base import Task
from quietgnn.training.dense import DenseOptimizer
from quietgnn.training.evaluation import Evaluator
from quietgnn.training.layerwise import LayerwiseEvaluator
from quietgnn.training.local_steps import LocalTrainer
from quietgnn.training.loop import Trainer


@dataclass(frozen=True)
class Assembly:
    """The parts of a job that need little memory, with methods that make the large ones."""

    config: Config
    source: Fresh
    runtime: Runtime
    raw: TypedGraph
    """The graph with its target and its split, before any reduction."""
    graph: TypedGraph
    """The graph as the model reads it."""
    reduction: dict[str, Any]
    """What the summary says of the reduction."""
    strategy: Strategy
    setup: Setup

    @property
    def saved_config(self) -> Config:
        """The config as a run records it, with the partitioner that `auto` has chosen."""
        ranks = self.setup.ranks
        asked = build(self.config.parallel).partitioning(ranks)
        chosen = self.strategy.partitioning(ranks)
        if chosen is None or chosen == asked:
            return self.config
        return self.config.updated({"parallel.partitioner": chosen[1]})

    def save_inputs(self, folder: Path) -> None:
        """Write all that turns a later copy of the graph into what this job's model reads."""
        self.source.save_inputs(folder, self.raw, self.graph, self.runtime)

    def make_model(self) -> Network:
        """Make the model on the host, so that it starts alike on every rank and device."""
        graph = self.setup.graph
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(self.config.seed % 2**63)
            model: Network = build(self.config.model, graph.plain, self.setup.shape)
            self.setup.task.attach(model)
        if isinstance(graph, StoredGraph):
            model.read_stored(graph)
        return model

    def make_trainer(self) -> Trainer:
        """Make the model, its stores and its optimizers. Collective."""
        config, runtime = self.config, self.runtime
        algorithm = self.strategy.build(self.setup, self.make_model().to(runtime.bus.device))
        if "disk" in algorithm.details:  # Memory is short, and a heap that keeps it grows holes.
            return_freed_memory(at_once=True)
        else:
            keep_freed_memory()  # Only now, so that the set-up's temporaries have gone back.
        optimizer = DenseOptimizer(
            algorithm.model,
            partial(_make_optimizer, config),
            algorithm.gradient_peers,
            partial(build, config.scheduler),
            config.train.clip_norm,
            runtime.wire,
        )
        if algorithm.exchange_period > 1:
            return LocalTrainer(self.setup.task, algorithm, optimizer, runtime)
        return Trainer(self.setup.task, algorithm, optimizer, runtime)

    def final_evaluator(self, sampled: Evaluator) -> Evaluator:
        """Return the evaluator for final metrics: layer-wise, unless train.inference=sampled.

        A full-graph strategy samples nothing, so it keeps `sampled`, the trainer's evaluator.
        """
        if self.config.train.inference == "sampled" or self.strategy.full_graph:
            return sampled
        runtime, ranks = self.runtime, self.setup.ranks
        _, name = build(self.saved_config.parallel).partitioning(ranks) or (0, "block")
        partitioner = self.setup.find_partitioner(name)
        partition = made_or_blocks(self.graph, partitioner, runtime.work_dir, runtime.peers)
        return LayerwiseEvaluator(sampled.algorithm, sampled.task, runtime, partition)


def assemble(
    config: Config,
    source: Fresh,
    runtime: Runtime,
    on_graph: Callable[[TypedGraph], None] = lambda graph: None,
    for_loader: bool = False,
) -> Assembly:
    """Open, reduce and partition a job's graph, and build its task and its sampling. Collective.

    Args:
        config: The final config, as `resolve` gives it.
        source: Where the graph comes from.
        runtime: This rank's surroundings.
        on_graph: Is shown the graph before the slow steps, to describe it or to refuse it.
        for_loader: Whether the batches are for a model of the user's own.
    """
    raw = source.graph(config, runtime)
    config = settled(config, raw.target, for_loader)
    require_fixed_edges(config, raw)
    on_graph(raw)
    graph, reduction = source.reduce(config, raw, runtime)
    agree_on_data(runtime.peers, graph)
    strategy = source.strategy(config, graph, runtime)
    setup = make_setup(config, visible_graph(config, graph, runtime.work_dir), runtime)
    return Assembly(config, source, runtime, raw, graph, reduction, strategy, setup)


def make_setup(config: Config, graph: TypedGraph, runtime: Runtime) -> Setup:
    """Return everything that a strategy is built from, except the model."""
    train, model = config.train, config.model
    task: Task = build(
        config.task, graph, runtime, class_weights=train.class_weights, hidden=model.hidden
    )
    layers, seeding = len(train.fanout), task.seeding("train")
    shape = Shape(
        layers, model.hidden, model.embedding_dim, model.dropout, task.outputs, model.norm
    )
    graph = with_stored_tables(config, graph, shape)
    depth = layers if graph.samples else 1
    schedule = Schedule(config.seed, config.num_ranks, train.batch_size, train.steps_per_epoch)
    bus = runtime.bus if build(config.parallel).samples_on_device else None
    sampler = build(chosen_option(config, "sampler"), graph, bus=bus)
    sampler.disjoint = option_class(model).takes_subgraph
    sampling = Sampling(
        task.seeds("train"),
        seeding,
        replace(schedule, period=train.sampler_period, **seeding.order._asdict()),
        sampler,
        train.fanout[:depth],
        (train.eval_fanout or train.fanout)[:depth],
        sampler_version=option_version(config, "sampler"),
    )
    caching = _make_caching(config)
    return Setup(
        graph,
        task,
        shape,
        sampling,
        caching,
        train.sparse_lr,
        train.epochs,
        train.prefetch,
        runtime,
        partial(find_partitioner, config),
        train.rows_on,
        Budget.parse(config.disk.budget),
        train.sync_every,
        train.mix_classes,
    )


def _make_caching(config: Config) -> Caching | None:
    cache, policy = config.cache, build(config.cache)
    if policy is None:
        return None
    gb_per_second = cache.host_gb_per_second, cache.peer_gb_per_second, cache.write_gb_per_second
    speeds = TypedSpeeds(*(None if speed is None else 1e9 * speed for speed in gb_per_second))
    return Caching(policy, Budget.parse(cache.budget), cache.profile_epochs, speeds)


def _make_optimizer(config: Config, parameters: list[torch.nn.Parameter]) -> torch.optim.Optimizer:
    train = config.train
    fused = not parameters[0].is_meta
    try:
        return build(
            config.optimizer, parameters, lr=train.lr, weight_decay=train.weight_decay, fused=fused
        )
    except (ValueError, RuntimeError) as error:
        raise QuietGNNError(f"optimizer={config.optimizer.name} cannot be made: {error}") from error

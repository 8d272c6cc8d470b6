"""The settings that a job must share with the run that it resumes or starts from."""

from typing import Any

from quietgnn.config.components import option_version
from quietgnn.config.schema import Config
from quietgnn.graph.graph import TypedGraph
from quietgnn.job.agreement import data_facts

_LOSS_KEYS = "task.l2", "task.negatives", "task.num_negatives", "task.all_links"
"""The keys of a task that may change on resuming, as a learning rate may."""
_EDGE_KEYS = "model.edge_weights", "model.edge_inputs"
_FIXED_KEYS = (
    *("reduction.dtype", "reduction.ratio", "reduction.max_loss"),
    *("task.name", "task.head", "optimizer._target_", "seed"),
)


def checkpoint_identity(config: Config, graph: TypedGraph) -> dict[str, Any]:
    """Return what a checkpoint records of its run, and what a job must match to resume it."""
    keys = config.flat()
    identity = _select(config, ("model.",), ("model.learned_rows", *_EDGE_KEYS))
    if graph.also_learned:
        identity["model.learned_rows"] = list(graph.also_learned)
    identity |= {"dataset": config.dataset.name, "dataset.split": graph.target.split_name}
    identity["parallel.normalize"] = keys.get("parallel.normalize", True)
    identity |= {key: keys.get(key) for key in _FIXED_KEYS}
    return identity | data_facts(graph)


def output_settings(config: Config) -> dict[str, Any]:
    """Return the keys that decide what a model's outputs mean, and leave its shapes alone."""
    weights = config.train.class_weights
    if isinstance(weights, bool):
        weights = "balanced" if weights else "none"
    settings = _select(config, ("task.", *_EDGE_KEYS), ("task.name", *_LOSS_KEYS))
    return {"task": config.task.name, **settings, "train.class_weights": weights}


def warm_start_settings(config: Config) -> dict[str, Any]:
    """Return the keys that must be equal for one job to start from another's weights."""
    prefixes = "model.", "task.name", "task.head", "task.temperature", "reduction."
    return _select(config, prefixes, ("model.dropout", "model.edge_weights"))


def schedule_settings(config: Config) -> list[Any]:
    """Return what decides an epoch's batches."""
    parallel, train = config.parallel, config.train
    partitioner = option_version(config, "partitioner") or parallel.extras.get("partitioner")
    settings = [parallel.name, partitioner, config.ranks, train.batch_size, train.steps_per_epoch]
    if partitioner and train.sync_every > 1 and train.mix_classes:
        settings.append("mixed classes")
    return settings


def cache_settings(config: Config) -> list[Any]:
    """Return what decides the rows that a cache holds, given the batches."""
    keys = config.cache.tree().items()
    cache = {key: value for key, value in keys if key != "_target_" and value is not None}
    settings = [cache, config.parallel.extras.get("pushdown", False), config.train.fanout]
    return settings if config.train.first_layer == "sampled" else [*settings, "stored"]


def _select(config: Config, prefixes: tuple[str, ...], excluded: tuple[str, ...]) -> dict[str, Any]:
    """Return the keys with any of the prefixes. An option counts by its name, and not its class."""
    left_out = (*excluded, "model._target_", "task._target_", "reduction._target_")
    keys = config.flat()
    return {key: keys[key] for key in keys if key.startswith(prefixes) and key not in left_out}

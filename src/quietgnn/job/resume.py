"""What a job must share with the run that it resumes, and what it takes over from it."""

import shutil
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

from quietgnn.comm.peers import Peers
from quietgnn.compat import released_path, with_shared_keys
from quietgnn.config.components import parameters
from quietgnn.config.keys import to_tree
from quietgnn.config.saved import load_config
from quietgnn.config.schema import Config
from quietgnn.errors import QuietGNNError
from quietgnn.graph.graph import Graph
from quietgnn.job.agreement import data_facts
from quietgnn.job.trained import open_inputs
from quietgnn.tracking.wandb_writer import flatten


def with_saved_model(config: Config, typed: Collection[str], folder: Path, peers: Peers) -> Config:
    """An R-GAT that was saved without a self term goes on without one. Collective."""
    if (
        not config.resume
        or "model.self_term" in typed
        or "self_term" not in parameters(config.model)
    ):
        return config
    self_term = config.model.self_term
    if peers.rank == 0 and has_checkpoint(folder) and (folder / "config.yaml").exists():
        self_term &= load_config(folder, [], []).model.self_term
    own = config.model.own | {"self_term": peers.share(self_term)[0]}
    return replace(config, model=replace(config.model, own=own))


def all_keys(config: Config) -> dict[str, Any]:
    return with_shared_keys(to_tree(config))


def identity(config: Config, graph: Graph) -> dict[str, Any]:
    """What a run must keep when it resumes."""
    keys = all_keys(config)
    model = flatten({"model": keys["model"]}, ".")
    del model["model._target_"]
    if "self_term" not in parameters(config.model):
        del model["model.self_term"]
    settings = {"dataset": config.dataset.name, "dataset.split": graph.target.split_name}
    settings |= {f"reduction.{k}": keys["reduction"][k] for k in ("dtype", "ratio")}
    settings["reduction.max_loss"] = keys["reduction"].get("max_loss")
    settings["parallel.normalize"] = keys["parallel"]["normalize"]
    settings |= {f"task.{k}": keys["task"].get(k) for k in ("name", "head") if k in keys["task"]}
    settings["optimizer._target_"] = str(config.optimizer._target_)
    return {**model, **settings, "seed": config.seed, **data_facts(graph)}


def schedule(config: Config) -> list[Any]:
    """What decides an epoch's batches."""
    parallel, train = config.parallel, config.train
    return [
        parallel.name,
        parallel.own.get("partitioner"),
        config.ranks,
        train.batch_size,
        train.steps_per_epoch,
    ]


def cache_settings(config: Config) -> list[Any]:
    """What decides the rows that a cache holds, given the batches."""
    cache = all_keys(config)["cache"] | {"_target_": released_path(config.cache._target_)}
    return [cache, config.parallel.own.get("pushdown", False), config.train.fanout]


def earlier_widths(config: Config, folder: Path, peers: Peers) -> dict[str, int] | None:
    """A resumed run keeps those of `auto`, which other batches could shift. Collective."""
    if not config.resume or config.reduction.name != "auto":
        return None
    types = None
    if peers.rank == 0 and has_checkpoint(folder):
        types = open_inputs(folder).manifest["types"]
    types = peers.share(types)[0]
    return types and {name: own["width"] for name, own in types.items() if "width" in own}


def retire(folder: Path, finished: bool, resumed: bool) -> None:
    """Remove what an earlier start left, and this one outdates."""
    if not resumed:
        if (folder / "summary.json").exists():
            raise QuietGNNError(
                f"{folder} is finished, and has no checkpoint. Choose another run_dir."
            )
        shutil.rmtree(folder / "inputs", ignore_errors=True)
    for name in (
        ()
        if finished
        else ("summary.json", "predictions.csv", "probabilities.csv", "recommendations.csv")
    ):
        (folder / name).unlink(missing_ok=True)


def has_checkpoint(folder: Path) -> bool:
    return any(folder.glob("checkpoints/*/manifest.json"))

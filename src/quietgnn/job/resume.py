"""What a job must share with the run that it resumes, and what it takes over from it."""

import shutil
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

from quietgnn.comm.peers import Peers
from quietgnn.compat import released_path, with_shared_keys, without_added_keys
from quietgnn.config.components import build, parameters
from quietgnn.config.keys import to_tree
from quietgnn.config.saved import load_config
from quietgnn.config.schema import Config
from quietgnn.errors import QuietGNNError
from quietgnn.graph.artifacts import remove
from quietgnn.graph.graph import Graph
from quietgnn.job.agreement import data_facts
from quietgnn.job.build import naming_partitioner
from quietgnn.job.trained import open_inputs
from quietgnn.tasks.predictions import TABLES
from quietgnn.tracking.wandb_writer import flatten


def with_saved_choices(
    config: Config, typed: Collection[str], folder: Path, peers: Peers
) -> Config:
    """A resumed run keeps its self term, inference and partitioner, unless typed. Collective."""
    if not config.resume:
        return config
    saved: dict[str, Any] = {}
    if peers.rank == 0 and has_checkpoint(folder) and (folder / "config.yaml").exists():
        before = load_config(folder, [], [])
        saved = {
            "model.self_term": before.model.self_term,
            "train.inference": before.train.inference,
        }
        # Before there was auto, a sparse layout with none named took METIS.
        unnamed = "metis" if before.parallel.own.get("sparse") else None
        if name := before.parallel.own.get("partitioner") or unnamed:
            saved["parallel.partitioner"] = name
    saved = {key: value for key, value in peers.share(saved)[0].items() if key not in typed}
    if not saved.get("model.self_term", True) and "self_term" in parameters(config.model):
        own = config.model.own | {"self_term": False}
        config = replace(config, model=replace(config.model, own=own))
    if "train.inference" in saved and "train.eval_fanout" not in typed:
        config = replace(config, train=replace(config.train, inference=saved["train.inference"]))
    cut = build(config.parallel).partitioning(peers.size)
    if cut and cut[1] == "auto" and "parallel.partitioner" in saved:
        config = naming_partitioner(config, saved["parallel.partitioner"])
    return config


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
    cache = without_added_keys({"cache": cache}, rgat=False)["cache"]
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
    tables = (f"{name}.{suffix}" for name in TABLES for suffix in ("csv", "parquet"))
    for name in () if finished else ("summary.json", *tables):
        remove(folder / name)


def has_checkpoint(folder: Path) -> bool:
    return any(folder.glob("checkpoints/*/manifest.json"))

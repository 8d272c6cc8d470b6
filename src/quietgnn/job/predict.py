"""The `predict` command: a run's best model on its own graph, or on a later copy. One process."""

import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from quietgnn.comm.peers import Peers
from quietgnn.config.components import build
from quietgnn.config.saved import load_config
from quietgnn.config.schema import CacheConfig, Config
from quietgnn.datasets.base import Dataset
from quietgnn.datasets.prepared import Prepared
from quietgnn.errors import QuietGNNError
from quietgnn.fullgraph.cagnet import OneD
from quietgnn.graph.disk import open_graph
from quietgnn.graph.graph import Graph
from quietgnn.job.build import (
    make_model,
    make_runtime,
    make_setup,
    select_device,
    select_kernels,
    torchs_defaults,
)
from quietgnn.job.inputs import Inputs
from quietgnn.parallel.algorithm import Algorithm
from quietgnn.parallel.data import DataParallel
from quietgnn.parallel.setup import Strategy
from quietgnn.runtime import Runtime
from quietgnn.training.checkpoint_files import Checkpoint
from quietgnn.training.checkpoints import newest_intact
from quietgnn.training.evaluation import Evaluator

_SETTABLE = (
    *("dataset.path", "dataset.encoding", "dataset.scale", "work_dir", "device"),
    *("train.batch_size", "train.eval_fanout", "train.kernels", "train.precision"),
)


@torchs_defaults()
def predict(
    run: Path,
    overrides: Sequence[str] = (),
    output: Path | None = None,
    representations: bool = False,
    prepared: Path | None = None,
) -> Path:
    """Returns the folder that it wrote to. `prepared` is a graph to use in place of the files."""
    config = load_config(run, overrides, _SETTABLE)
    runtime = make_runtime(config, Peers(), select_device(config.device))
    inputs = Inputs.open(run / "inputs")
    checkpoint = newest_intact(
        run / "checkpoints", dict.fromkeys(inputs.manifest["types"]), runtime
    )
    if checkpoint is None or checkpoint.manifest["progress"]["best_epoch"] is None:
        raise QuietGNNError(f"{run} has no checkpoint of a whole epoch. Train it first.")
    if not (run / "summary.json").exists():
        runtime.console.warn(f"{run} is unfinished. This is its best model so far.")

    dataset: Dataset = (
        Prepared(name="own", path=str(prepared)) if prepared else build(config.dataset)
    )
    source = dataset.like(inputs.manifest["encoding"]).prepare(runtime.work_dir, runtime.console)
    graph = open_graph(source)
    if output is None:
        own = inputs.describes(graph) and not any(o.startswith("dataset.") for o in overrides)
        output = run if own else run / "predicted" / graph.key
    runtime.work_dir.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(dir=runtime.work_dir) as scratch,
        select_kernels(config, runtime.bus.device).active(),
        ExitStack() as stack,
    ):
        graph = inputs.conform(graph, Path(scratch))
        evaluator = _one_process(config, graph, runtime)
        algorithm = evaluator.algorithm
        stack.callback(algorithm.loader.close)
        algorithm.model.load_state_dict(checkpoint.dense("best") or checkpoint.dense("model"))
        _load_rows(algorithm, checkpoint, inputs, graph, runtime)
        output.mkdir(parents=True, exist_ok=True)
        evaluator.write_predictions(output / "predictions.csv")
        runtime.console.say(
            f"Wrote {output / 'predictions.csv'}: {len(graph.target.labels):,} nodes"
        )
        if representations:
            evaluator.write_representations(output / "representations.npy")
            runtime.console.say(f"Wrote {output / 'representations.npy'}, in the same order")
    return output


def _one_process(config: Config, graph: Graph, runtime: Runtime) -> Evaluator:
    unweighted = replace(config.train, class_weights="none")
    setup = make_setup(
        replace(config, cache=CacheConfig(None, "none"), train=unweighted), graph, 1, runtime
    )
    strategy: Strategy = DataParallel()
    if build(config.parallel).full_graph:
        strategy = OneD(
            **{k: v for k, v in config.parallel.own.items() if k in ("order", "normalize")}
        )
    model = make_model(config, setup).to(runtime.bus.device)
    return Evaluator(strategy.build(setup, model), setup.task, runtime)


def _load_rows(
    algorithm: Algorithm, checkpoint: Checkpoint, inputs: Inputs, graph: Graph, runtime: Runtime
) -> None:
    """Rows follow the user's ids. A node that the run never saw gets its type's mean row."""
    with algorithm.loader.rewriting() as owned:
        for name, own in owned.items():
            places = _as_text(graph.ids(name)).get_indexer(_as_text(inputs.ids(name)))
            total = torch.zeros(own.values.shape[1], dtype=torch.float64)
            for saved in checkpoint.rows(name, None):
                rows, goals = saved.get("best", saved["values"]), places[saved["ids"].numpy()]
                own.values[goals[goals >= 0]] = rows[goals >= 0]
                total += rows.sum(0)
            if len(unseen := np.setdiff1d(own.ids, places)):
                own.values[unseen] = (total / max(1, len(places))).float()
                runtime.console.say(f"{len(unseen):,} new '{name}' nodes get their type's mean row")


def _as_text(ids: pd.Index) -> pd.Index:
    """So that a column of numbers and a column of their digits name the same nodes."""
    return ids.astype(str)

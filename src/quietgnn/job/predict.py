"""The `predict` command: a run's best model on its own graph, or on a later copy. One process."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from quietgnn.comm.peers import Peers
from quietgnn.config.components import build
from quietgnn.config.saved import load_config
from quietgnn.config.schema import CacheConfig, Config
from quietgnn.datasets.base import Dataset, open_prepared
from quietgnn.datasets.cells import lookup, plain
from quietgnn.datasets.prepared import Prepared
from quietgnn.errors import QuietGNNError
from quietgnn.fullgraph.cagnet import OneD
from quietgnn.graph.artifacts import replacing
from quietgnn.graph.graph import Graph
from quietgnn.job.agreement import data_facts
from quietgnn.job.build import (
    make_graph,
    make_model,
    make_reduced,
    make_runtime,
    make_setup,
    select_device,
    select_kernels,
    torchs_defaults,
)
from quietgnn.job.inputs import Inputs, as_text, save_inputs
from quietgnn.job.representations import depth_of, first_layers, paths_in, write_ids
from quietgnn.models.network import Network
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
    node_type: str | None = None,
) -> Path:
    """Returns the folder that it wrote to. `prepared` is a graph to use in place of the files.

    `node_type` asks for the representations of that type, and by default they are the target's.
    """
    config = load_config(run, overrides, _SETTABLE)
    runtime = make_runtime(config, Peers(), select_device(config.device))
    inputs, say = open_inputs(run), runtime.console.say
    checkpoint = _best(run, list(inputs.manifest["types"]), runtime)
    if not (run / "summary.json").exists():
        runtime.console.warn(f"{run} is unfinished. This is its best model so far.")

    dataset: Dataset = (
        Prepared(name="own", path=str(prepared)) if prepared else build(config.dataset)
    )
    dataset, work_dir = dataset.like(inputs.encoding), runtime.work_dir
    writable = os.access(
        next(own for own in (work_dir, *work_dir.absolute().parents) if own.exists()), os.W_OK
    )
    if writable:
        work_dir.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(dir=work_dir if writable else None) as scratch,
        select_kernels(config, runtime.bus.device).active(),
    ):
        if not writable:
            runtime = replace(runtime, work_dir=Path(scratch))
        there = writable or dataset.is_prepared(work_dir)
        graph = open_prepared(dataset, work_dir if there else runtime.work_dir, runtime.console)
        own = inputs.describes(graph)
        if output is None:
            moved = any(typed.startswith("dataset.") for typed in overrides)
            output = run if own and not moved else run / "predicted" / graph.key
        conformed = inputs.conform(graph, Path(scratch), config.dataset.split)
        if not own:
            inputs.compare(graph, runtime.console)
        graph = conformed

        @contextmanager
        def trained(config: Config, graph: Graph, model: Network | None) -> Iterator[Evaluator]:
            evaluator = _one_process(config, graph, model, runtime)
            with closing((algorithm := evaluator.algorithm).loader):
                if model is None:
                    best = checkpoint.dense("best") or checkpoint.dense("model")
                    algorithm.model.load_state_dict(best)
                _load_rows(algorithm, checkpoint, inputs, graph, runtime)
                yield evaluator

        name, (values, ids) = node_type or graph.target.node_type, paths_in(output, node_type)
        with trained(config, graph, None) as evaluator:
            model, other = evaluator.algorithm.model, name != graph.target.node_type
            depth = depth_of(name, graph, model, len(config.train.fanout)) if other else None
            output.mkdir(parents=True, exist_ok=True)
            evaluator.write_predictions(output / "predictions.csv")
            count = len(graph.target.labels)
            say(f"Wrote {output / 'predictions.csv'} and probabilities.csv: {count:,} nodes")
            if not (representations or node_type):
                return output
            if depth is None:
                evaluator.write_representations(values)
            elif depth == 0:
                with replacing(values) as draft, draft.open("wb") as file:
                    np.save(file, evaluator.algorithm.loader.owned()[name].values.cpu().numpy())
        if depth:
            with trained(*first_layers(config, graph, model, name, depth)) as evaluator:
                evaluator.write_representations(values)
        write_ids(graph.ids(name), ids)
        say(f"Wrote {values}, with a row for each id in {ids.name}")
    return output


def open_inputs(run: Path) -> Inputs:
    """If they have been deleted, they are made again from the run's own graph."""
    if not (folder := run / "inputs").exists():
        config = load_config(run, (), ())
        runtime = make_runtime(config, Peers(), torch.device("cpu"))
        raw = make_graph(config, runtime)
        saved = _best(run, list(raw.num_nodes), runtime).manifest["identity"]
        widths = {t: saved.get(f"the width of '{t}'", 1) for t in raw.features}
        reduced, _ = make_reduced(config, raw, config.ranks or 1, runtime, widths)
        if not data_facts(reduced).items() <= saved.items():
            raise QuietGNNError(
                f"{folder} is missing, and can be made again only from the data that the run was "
                "trained on, which has changed. Put that back, or train again."
            )
        save_inputs(folder, raw, reduced, runtime)
    return Inputs.open(folder)


def _best(run: Path, types: Sequence[str], runtime: Runtime) -> Checkpoint:
    checkpoint = newest_intact(run / "checkpoints", dict.fromkeys(types), runtime)
    if checkpoint is None or checkpoint.manifest["progress"]["best_epoch"] is None:
        raise QuietGNNError(f"{run} has no checkpoint of a whole epoch. Train it first.")
    return checkpoint


def _one_process(
    config: Config, graph: Graph, model: Network | None, runtime: Runtime
) -> Evaluator:
    unweighted = replace(config.train, class_weights="none")
    setup = make_setup(
        replace(config, cache=CacheConfig(None, "none"), train=unweighted), graph, 1, runtime
    )
    strategy: Strategy = DataParallel()
    if build(config.parallel).full_graph:
        strategy = OneD(
            **{k: v for k, v in config.parallel.own.items() if k in ("order", "normalize")}
        )
    model = model or make_model(config, setup).to(runtime.bus.device)
    return Evaluator(strategy.build(setup, model), setup.task, runtime)


def _load_rows(
    algorithm: Algorithm, checkpoint: Checkpoint, inputs: Inputs, graph: Graph, runtime: Runtime
) -> None:
    """Rows follow the user's ids. A node that the run never saw gets its type's mean row."""
    with algorithm.loader.rewriting() as owned:
        for name, own in owned.items():
            places = lookup(as_text(inputs.ids(name)), as_text(graph.ids(name)), [plain])
            total = torch.zeros(own.values.shape[1], dtype=torch.float64)
            for saved in checkpoint.rows(name, None):
                rows, goals = saved.get("best", saved["values"]), places[saved["ids"].numpy()]
                own.values[goals[goals >= 0]] = rows[goals >= 0]
                total += rows.sum(0)
            if len(unseen := np.setdiff1d(own.ids, places)):
                own.values[unseen] = (total / max(1, len(places))).float()
                most = 2 * len(unseen) > len(own.ids)
                (runtime.console.warn if most else runtime.console.say)(
                    f"{len(unseen):,} new '{name}' nodes get their type's mean row"
                    + ". That is most of them: are their ids spelt as in training?" * most
                )

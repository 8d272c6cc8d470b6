"""What a run has learned, for another job whose graph may have other nodes."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import nn

from quietgnn.comm.runtime import Runtime
from quietgnn.config.saved import load_config
from quietgnn.errors import QuietGNNError
from quietgnn.graph.graph import TypedGraph
from quietgnn.job.agreement import data_facts
from quietgnn.job.inputs import RunInputs, places_of
from quietgnn.job.rank import make_runtime
from quietgnn.job.sources.fresh import Fresh
from quietgnn.job.sources.shipped import Shipped
from quietgnn.loader.source import BatchSource
from quietgnn.models.network import Network
from quietgnn.training.checkpoint_files import Checkpoint
from quietgnn.training.checkpoints import newest_intact


def has_checkpoint(run: Path) -> bool:
    """Tell whether a run's folder holds a checkpoint that was finished."""
    return any(run.glob("checkpoints/*/manifest.json"))


def open_inputs(run: Path) -> RunInputs:
    """Return a run's inputs. If they have been deleted, they are made again from its graph."""
    folder = run / "inputs"
    if folder.exists():
        return RunInputs.open(folder)
    config = load_config(run)
    if config.tag.study and (run / "summary.json").exists() and not has_checkpoint(run):
        raise QuietGNNError(
            f"{run} has no model, since quietgnn reproduce keeps only a finished job's results. "
            "To keep a figure's models, run its jobs with quietgnn train experiment=NAME."
        )
    if config.init_from:
        raise QuietGNNError(
            f"{folder} is missing. It came from {config.init_from}, so train again."
        )
    runtime = make_runtime(config)
    source = Shipped.find(runtime.work_dir) or Fresh()
    raw = source.graph(config, runtime)
    saved = best_checkpoint(run, list(raw.num_nodes), runtime).manifest["identity"]
    source.widths = {name: saved.get(f"the width of '{name}'", 1) for name in raw.features}
    reduced, _ = source.reduce(config, raw, runtime)
    if not data_facts(reduced).items() <= saved.items():
        raise QuietGNNError(
            f"{folder} is missing, and can be made again only from the data that the run was "
            "trained on, which has changed. Put that back, or train again."
        )
    source.save_inputs(folder, raw, reduced, runtime)
    return RunInputs.open(folder)


def best_checkpoint(run: Path, types: Sequence[str], runtime: Runtime) -> Checkpoint:
    """Return the run's newest intact checkpoint, which also holds its best model.

    `types` are the node types whose learned rows will be read. Collective.
    """
    checkpoint = newest_intact(run / "checkpoints", dict.fromkeys(types), runtime)
    if checkpoint is None or checkpoint.manifest["progress"]["best_epoch"] is None:
        raise QuietGNNError(f"{run} has no checkpoint of a whole epoch. Train it first.")
    return checkpoint


def load_weights(model: nn.Module, checkpoint: Checkpoint) -> None:
    """Load the weights of the checkpoint's best epoch, or its last ones if it keeps no others."""
    model.load_state_dict(checkpoint.dense("best") or checkpoint.dense("model"))


def load_rows(
    loader: BatchSource,
    checkpoint: Checkpoint,
    inputs: RunInputs,
    graph: TypedGraph,
    runtime: Runtime,
    model: nn.Module,
) -> None:
    """Load the run's best learned rows, matched to the graph's nodes by the user's ids. Collective.

    A node that the run never saw gets its type's mean row, or zeros if the `model` prefers those.
    """
    takes_zeros = isinstance(model, Network) and model.new_rows == "zeros"
    with loader.rewriting() as owned_by_type:
        for name, owned in owned_by_type.items():
            # For each saved row: its node in this graph, and its place on this rank, or else -1.
            nodes = places_of(inputs.ids(name), graph.ids(name))
            places = np.where(np.isin(nodes, owned.ids), np.searchsorted(owned.ids, nodes), -1)
            total = torch.zeros(owned.values.shape[1], dtype=torch.float64)
            for chunk in checkpoint.rows(name, None):
                rows = chunk.get("best", chunk["values"])
                chunk_places = places[chunk["ids"].numpy()]
                is_owned = chunk_places >= 0
                owned.values[chunk_places[is_owned]] = rows[is_owned]
                total += rows.sum(0, dtype=torch.float64)
            unseen = np.flatnonzero(~np.isin(owned.ids, nodes))
            owned.values[unseen] = 0 if takes_zeros else (total / max(1, len(nodes))).float()
            count = graph.num_known(name)
            num_trained = int(np.count_nonzero((nodes >= 0) & (nodes < count)))
            row = "a row of zeros" if takes_zeros else "their type's mean row"
            _report_new_nodes(name, count - num_trained, count, row, runtime)


def _report_new_nodes(node_type: str, new: int, total: int, row: str, runtime: Runtime) -> None:
    message = f"{new:,} new '{node_type}' nodes get {row}"
    if 2 * new > total:
        runtime.console.warn(
            f"{message}. That is most of them: are their ids spelt as in training?"
        )
    elif new:
        runtime.console.say(message)

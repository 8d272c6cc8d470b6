"""A run's hidden values for the nodes of any type, with their ids."""

import re
from copy import deepcopy
from dataclasses import dataclass, fields, replace
from pathlib import Path

import numpy as np
import pandas as pd
from torch import nn

from quietgnn.errors import QuietGNNError, suggestion
from quietgnn.graph.disk import row_chunks
from quietgnn.graph.graph import Hop, Target, TypedGraph
from quietgnn.job.assembly import Assembly, make_setup
from quietgnn.models.base import Model
from quietgnn.models.network import Head
from quietgnn.tasks.outputs import write_table
from quietgnn.tasks.predictions import TEXT_WEIGHT


def paths_in(folder: Path, node_type: str | None) -> tuple[Path, Path]:
    """Return the files of a type's hidden values and of its ids. None is the target's type."""
    stem = "representations"
    if node_type is not None:
        stem += "_" + re.sub(r"\W", "_", node_type)
    return folder / f"{stem}.npy", folder / f"{stem}_ids.csv"


def write_ids(ids: pd.Index, path: Path) -> None:
    """Write the ids as a table of one column, a chunk at a time."""
    chunks = row_chunks(len(ids), TEXT_WEIGHT)
    write_table((pd.DataFrame({"id": ids[chunk].to_numpy()}) for chunk in chunks), path)


def depth_of(node_type: str, graph: TypedGraph, model: nn.Module, layers: int) -> int:
    """Return how many of the model's `layers` compute a type, or 0 if it has only learned rows.

    A type with neither hidden values nor learned rows is refused.
    """
    if node_type not in graph.plain.num_nodes:
        advice = suggestion(node_type, graph.plain.num_nodes)
        raise QuietGNNError(f"There is no node type '{node_type}'. {advice}")
    if not graph.samples:
        raise QuietGNNError(
            f"This model has hidden values only for '{graph.target.node_type}'. Remove --node-type."
        )
    hops = graph.hops(layers)
    depth = sum(node_type in hop.targets for hop in hops) if isinstance(model, Model) else 0
    if not depth and (node_type not in graph.learned_types or node_type not in hops[0].sources):
        raise QuietGNNError(
            f"This model shows no hidden values of '{node_type}'. One of QuietGNN's own does, if "
            f"it has more layers than there are hops from there to '{graph.target.node_type}'."
        )
    return depth


@dataclass(frozen=True)
class _FirstLayers(TypedGraph):
    """The graph as a model's first layers see it."""

    kept: tuple[Hop, ...] = ()

    def hops(self, layers: int) -> list[Hop]:
        return list(self.kept)


def first_layers(
    job: Assembly, model: nn.Module, node_type: str, depth: int
) -> tuple[Assembly, Model]:
    """Return a job and a model whose last hidden values are what `depth` layers give a type."""
    assert isinstance(model, Model)
    shallow = deepcopy(model)
    shallow.layers = shallow.layers[:depth]
    shallow.seed_types = (node_type,)
    shallow.head = Head()
    shallow.sums_layers = False
    # A model with a classifier takes all its layers for hidden ones.
    device = next(shallow.parameters()).device
    shallow.classifier = nn.Linear(shallow.shape.hidden, 1, device=device)

    visible = job.setup.graph
    parts = {field.name: getattr(visible, field.name) for field in fields(visible)}
    labels = np.zeros(job.graph.num_nodes[node_type], np.int32)
    parts["target"] = Target(node_type, labels, ("",), None, timed=visible.target.timed)
    graph = _FirstLayers(**parts, kept=tuple(job.graph.hops(model.shape.layers)[:depth]))
    train = job.config.train
    config = job.config.updated(
        {
            "task": {"_target_": "quietgnn.tasks.classification.Classification", "name": "hidden"},
            "train.fanout": train.fanout[:depth],
            "train.eval_fanout": (train.eval_fanout or train.fanout)[:depth],
            "train.sampler": "native" if train.sampler == "dgl" else train.sampler,
        }
    )
    setup = make_setup(config, graph, job.runtime)
    return replace(job, config=config, graph=graph, setup=setup), shallow

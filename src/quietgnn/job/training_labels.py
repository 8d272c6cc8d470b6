"""A run's `training_labels/`, for a model that reads them. A later copy of the graph needs none."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from quietgnn.graph.disk import load_ids, save_ids
from quietgnn.graph.graph import Split, Target, TypedGraph
from quietgnn.job.inputs import places_of
from quietgnn.storage import spill
from quietgnn.storage.artifacts import build_once, map_array, verify
from quietgnn.storage.manifests import Manifest

FORMAT = 1
FOLDER = "training_labels"


def save_training_labels(run: Path, graph: TypedGraph) -> None:
    """Write the ids and the labels of the graph's training nodes, unless the run has them."""

    def build(draft: Path) -> Manifest:
        nodes, target = graph.split.train, graph.target
        save_ids(draft / "ids.arrow", pa.array(graph.ids(target.node_type)[nodes]))
        np.save(draft / "labels.npy", target.labels[nodes])
        return {}

    build_once(run / FOLDER, FORMAT, build)


def with_training_labels(target: Target, graph: TypedGraph, run: Path) -> Target:
    """Return the target with the run's training nodes that are in `graph`, and their labels."""
    folder = run / FOLDER
    verify(folder, FORMAT)
    nodes = places_of(load_ids(folder / "ids.arrow"), graph.ids(target.node_type))
    saved, is_here = map_array(folder / "labels.npy"), nodes >= 0
    labels = spill.zeros(target.labels.shape, saved.dtype)
    labels[nodes[is_here]] = saved[is_here]
    split = target.split or Split(nodes[:0], nodes[:0], nodes[:0])
    return replace(target, labels=labels, split=split._replace(train=np.sort(nodes[is_here])))

"""The edges that a job will train on, from which alone their columns' encoding is learned."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from quietgnn.datasets import edge_splits
from quietgnn.datasets.tables.nodes import Nodes
from quietgnn.graph.graph import EdgeList, Graph, Relation, Target


def training_edges(
    edges: EdgeList,
    target: Target,
    relation: Relation,
    nodes: Mapping[str, Nodes],
    kind: str | None,
) -> np.ndarray:
    """Return the training set of a job with `dataset.split=kind`, or by default if that is None."""
    ids = {name: pd.Index(pd.arrays.ArrowExtensionArray(nodes[name].ids)) for name in relation[::2]}
    counts = {name: len(index) for name, index in ids.items()}
    only_ids = Graph("", counts, {}, {}, target, user_ids=ids)
    hashes = edge_splits.pair_hashes(only_ids, relation, edges.pairs)
    needs = {"standard": edges.sets, "time": edges.times, "random": edges.pairs}
    usable = [name for name, column in needs.items() if column is not None]
    kind = kind if kind in usable else usable[0]
    if edges.sets is not None and edges.times is not None and kind == "standard":
        follows = edge_splits.follows(edges.sets, edges.times)
        edges = edges if follows else edges._replace(times=None)
    labelled = np.zeros(len(hashes), bool)
    labelled[target.labelled()] = True
    return np.flatnonzero(labelled & (_sets(kind, edges, hashes, labelled) == 0))


def _sets(kind: str, edges: EdgeList, hashes: np.ndarray, labelled: np.ndarray) -> np.ndarray:
    if kind == "time" and edges.times is not None and labelled.any():
        return edge_splits.sets_at(edges.times, edge_splits.by_time(edges.times, labelled, ()))
    if kind == "standard" and edges.sets is not None:
        return edge_splits.as_given(edges.sets, hashes, edges.times)
    return edge_splits.at_random(hashes)

"""Adds a relation with its reverses, but for those that it holds already."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from quietgnn.graph.graph import Relation
from quietgnn.graph.writer import GraphWriter
from quietgnn.kernels.jit import kernel
from quietgnn.kernels.random import draw


def add_with_reverses(
    writer: GraphWriter, relation: Relation, pairs: np.ndarray, data: Mapping[str, np.ndarray]
) -> None:
    """`pairs` is [2, edges], and `data` may have their `weights` and `times`.

    An edge whose reverse is listed with the same weight is one edge, listed from both ends. With
    times, such a pair may be two events, so it counts as one only if all edges come in such pairs.
    """
    sources, targets = pairs
    if relation.source != relation.target or not data:
        writer.add_both_ways(relation, sources, targets, data)
        return
    values = np.zeros(len(sources), np.int64)
    for column in data.values():
        values = _hashes(values, values, (column + 0.0).astype(np.float64).view(np.int64))
    forward, backward = _hashes(values, sources, targets), _hashes(values, targets, sources)
    if "times" in data:
        lacking = np.full(len(sources), forward.sum() != backward.sum()) & (sources != targets)
    else:
        lacking = ~pd.Index(backward).isin(forward)
    turned = np.flatnonzero(lacking)
    data = {name: np.append(column, column[turned]) for name, column in data.items()}
    sources, targets = np.hstack([pairs, pairs[::-1, turned]])
    writer.add_relation(relation, sources, targets, data=data)


@kernel
def _hashes(keys: np.ndarray, firsts: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    hashes = np.empty(len(keys), np.int64)
    for edge in range(len(keys)):
        hashes[edge] = draw(draw(keys[edge], firsts[edge]), seconds[edge])
    return hashes

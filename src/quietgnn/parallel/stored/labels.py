"""Training labels as rows to be summed, and the echo of a node's own label in its sums."""

from collections.abc import Sequence

import numpy as np

from quietgnn.graph.graph import Relation, Target, TypedGraph
from quietgnn.kernels.jit import kernel
from quietgnn.storage import spill

_NO_WEIGHTS = np.empty(0, np.float32)


def label_rows(target: Target, nodes: np.ndarray) -> np.ndarray:
    """Return a float32 row for each labelled node: 1 for each of its classes, or its amount and 1.

    An amount is standardized.
    """
    labels = target.labels[nodes]
    if target.scale:
        mean, deviation = target.scale
        return np.column_stack([(labels - mean) / deviation, np.ones(len(nodes))]).astype("float32")
    if target.multi_label:
        return labels.astype(np.float32)
    rows = np.zeros((len(nodes), len(target.class_names)), np.float32)
    rows[np.arange(len(nodes)), labels] = 1
    return rows


def echoes(graph: TypedGraph, relations: Sequence[Relation], nodes: np.ndarray) -> np.ndarray:
    """Return each node's own weight in its mean along a path of one or two relations.

    That is the diagonal of the product of the relations' averaging matrices. The path starts and
    ends at the type of the distinct `nodes`.
    """
    first = relations[0]
    places = spill.zeros(graph.num_nodes[first.source], np.int64)
    places[nodes] = np.arange(1, len(nodes) + 1)
    offsets = spill.zeros(len(nodes) + 2, np.int64)
    _count_outgoing(graph.adjacency[first].indices, places, offsets)
    receivers = spill.zeros(int(offsets[-1]), np.int64)
    shares = spill.zeros(len(receivers), np.float32)
    _list_outgoing(*_edges(graph, first), places, offsets, receivers, shares)

    totals = np.zeros(len(nodes), np.float32)
    if len(relations) == 1:
        _add_loops(nodes, offsets, receivers, shares, totals)
    else:
        scratch = spill.zeros(graph.num_nodes[first.target], np.float32)
        _add_returns(
            *_edges(graph, relations[1]), nodes, offsets, receivers, shares, scratch, totals
        )
    return totals


def _edges(graph: TypedGraph, relation: Relation) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a relation's `indptr`, `indices` and weights, which are empty if it has none."""
    weights = graph.edge_data.get(relation, {}).get("weights", _NO_WEIGHTS)
    return *graph.adjacency[relation], weights


@kernel
def _count_outgoing(indices: np.ndarray, places: np.ndarray, offsets: np.ndarray) -> None:
    """Set `offsets[p]` to the start of the edges that leave the node whose place is p, from 1."""
    for source in indices:
        if places[source]:
            offsets[places[source] + 1] += 1
    for place in range(1, len(offsets)):
        offsets[place] += offsets[place - 1]


@kernel
def _list_outgoing(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    places: np.ndarray,
    offsets: np.ndarray,
    receivers: np.ndarray,
    shares: np.ndarray,
) -> None:
    """Write each leaving edge's target, and its share in that target's mean.

    This moves each of the `offsets` to the end of its edges, so that they then count from 0.
    """
    for target in range(len(indptr) - 1):
        start, stop = indptr[target], indptr[target + 1]
        total = max(weights[start:stop].sum(), 1e-30) if len(weights) else stop - start
        for edge in range(start, stop):
            place = places[indices[edge]]
            if place:
                receivers[offsets[place]] = target
                shares[offsets[place]] = (weights[edge] if len(weights) else 1) / total
                offsets[place] += 1


@kernel
def _add_loops(
    nodes: np.ndarray,
    offsets: np.ndarray,
    receivers: np.ndarray,
    shares: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Add up the shares of the edges that lead from each node to itself."""
    for i, node in enumerate(nodes):
        for edge in range(offsets[i], offsets[i + 1]):
            if receivers[edge] == node:
                totals[i] += shares[edge]


@kernel
def _add_returns(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    nodes: np.ndarray,
    offsets: np.ndarray,
    receivers: np.ndarray,
    shares: np.ndarray,
    scratch: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Take each node's mean of the shares that it has given. `scratch` starts and ends as zeros."""
    for i, node in enumerate(nodes):
        for edge in range(offsets[i], offsets[i + 1]):
            scratch[receivers[edge]] += shares[edge]
        returned, total = 0.0, 0.0
        for edge in range(indptr[node], indptr[node + 1]):
            weight = weights[edge] if len(weights) else 1.0
            returned += weight * scratch[indices[edge]]
            total += weight
        totals[i] = returned / max(total, 1e-30)
        for edge in range(offsets[i], offsets[i + 1]):
            scratch[receivers[edge]] = 0

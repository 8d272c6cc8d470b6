"""Which relations hold the pairs of another, either way round."""

import numpy as np
import scipy.sparse

from quietgnn.graph.graph import Adjacency, Relation, TypedGraph

_MIRRORED = 0.9
"""The share of each other's edges above which two relations are mirrors."""


def pairs_of(edges: Adjacency) -> np.ndarray:
    """Return the sources and the targets, as [2, edges]."""
    counts = np.diff(edges.indptr)
    return np.stack([edges.indices, np.repeat(np.arange(len(counts)), counts)])


def pair_keys(pairs: np.ndarray, targets: int) -> np.ndarray:
    """Return one number for each pair. `targets` is the number of nodes at their second end."""
    return pairs[0].astype(np.int64) * targets + pairs[1]


def between_same_types(graph: TypedGraph, relation: Relation) -> list[Relation]:
    """List the relations between the same two node types, either way round, this one included."""
    both_ways = _end_types(relation), _end_types(relation, flipped=True)
    return [other for other in graph.adjacency if _end_types(other) in both_ways]


def mirrors_of(graph: TypedGraph, relation: Relation) -> list[Relation]:
    """List the relations that hold this one's edges again, either way round.

    An undirected relation is its own mirror.
    """
    num_targets = graph.num_nodes[relation.target]
    keys = np.unique(pair_keys(pairs_of(graph.adjacency[relation]), num_targets))

    def is_mirror(other: Relation, flipped: bool) -> bool:
        if _end_types(other, flipped) != _end_types(relation):
            return False
        if other == relation and not flipped:
            return False
        if flipped and other.is_reverse_of(relation):
            return True
        pairs = pairs_of(graph.adjacency[other])
        other_keys = np.unique(pair_keys(pairs[::-1] if flipped else pairs, num_targets))
        shared = len(np.intersect1d(keys, other_keys, assume_unique=True))
        return shared > _MIRRORED * max(len(keys), len(other_keys))

    return [
        other
        for other in graph.adjacency
        if is_mirror(other, flipped=True) or is_mirror(other, flipped=False)
    ]


def are_held(graph: TypedGraph, pairs: np.ndarray) -> np.ndarray:
    """Mark the pairs that are already an edge, either way round, in one of the target's `holders`.

    `pairs` is [2, pairs]: nodes of the predicted relation's source type, and of its target type.
    """
    edges = graph.target.edges
    assert edges is not None
    held = np.zeros(pairs.shape[1], bool)
    for holder in edges.holders:
        indptr, indices = graph.adjacency[holder]
        shape = graph.num_nodes[holder.target], graph.num_nodes[holder.source]
        entries = np.broadcast_to(True, indices.shape), indices, indptr
        matrix = scipy.sparse.csr_array(entries, shape)
        for flipped in (False, True):
            if _end_types(holder, flipped) == _end_types(edges.relation) and len(held):
                sources, targets = pairs[::-1] if flipped else pairs
                held |= matrix[targets, sources]
    return held


def _end_types(relation: Relation, flipped: bool = False) -> tuple[str, str]:
    """Return the source type and the target type, or if `flipped` the other way round."""
    return (relation.target, relation.source) if flipped else (relation.source, relation.target)

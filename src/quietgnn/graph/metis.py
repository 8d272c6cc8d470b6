"""METIS parts, balanced on the nodes of each type and on the training nodes.

PyMetis takes one weight a node. So the constraints are summed into one, and each is then enforced
by moving the nodes that cut the fewest further edges.
"""

import math

import numpy as np
import scipy.sparse

from quietgnn.graph.graph import Graph
from quietgnn.kernels.jit import kernel

TOLERANCE = 0.03
"""How far above the mean a part's share of any type, or of the training nodes, may be."""
_ROUNDS = 12
_TRIES = 4
_FEW_EDGES = 1 << 22
"""Up to here, METIS is quick enough to run `_TRIES` times for the best cut."""


def metis_owners(graph: Graph, parts: int) -> dict[str, np.ndarray]:
    import pymetis

    bounds = np.cumsum([0, *graph.num_nodes.values()])
    starts = dict(zip(graph.num_nodes, bounds.tolist(), strict=False))
    indptr, indices = _undirected(graph, starts, bounds[-1])
    target = graph.target.node_type
    training = starts[target] + graph.target.training_nodes()

    if len(indices) and bounds[-1] >= 2 * parts:
        weights = np.ones(bounds[-1], np.int64)
        weights[training] += 1
        options = pymetis.Options(seed=0, ncuts=_TRIES if len(indices) < _FEW_EDGES else 1)
        adjacency = pymetis.CSRAdjacency(indptr, indices)
        found = pymetis.part_graph(
            parts, adjacency, vweights=weights, recursive=False, options=options
        )
        owners = np.array(found.vertex_part, np.int64)
    else:
        owners = np.arange(bounds[-1]) % parts

    _balance(indptr, indices, owners, parts, training, training[:0])
    for name, count in graph.num_nodes.items():
        fixed = training if name == target else training[:0]
        movable = np.setdiff1d(starts[name] + np.arange(count), fixed, assume_unique=True)
        _balance(indptr, indices, owners, parts, movable, fixed)
    return dict(zip(graph.num_nodes, np.split(owners, bounds[1:-1]), strict=True))


def _undirected(graph: Graph, starts: dict[str, int], total: int) -> tuple[np.ndarray, np.ndarray]:
    """All types as one, each edge once in each direction, and no self-loops."""
    merged = scipy.sparse.csr_array((total, total), dtype=bool)
    for relation, (indptr, indices) in graph.adjacency.items():
        before = starts[relation.target]
        offsets = np.pad(indptr, (before, total + 1 - before - len(indptr)), "edge")
        sources = indices.astype(np.int64) + starts[relation.source]
        merged += scipy.sparse.csr_array(
            (np.ones(len(indices), bool), sources, offsets), merged.shape
        )
    upper = scipy.sparse.triu(merged + merged.T, k=1, format="csr")
    merged = (upper + upper.T).tocsr()
    return merged.indptr.astype(np.int64), merged.indices.astype(np.int64)


def _balance(
    indptr: np.ndarray,
    indices: np.ndarray,
    owners: np.ndarray,
    parts: int,
    movable: np.ndarray,
    fixed: np.ndarray,
) -> None:
    """Move nodes until no part has too many of `movable` and `fixed` together."""
    mean = (len(movable) + len(fixed)) / parts
    limit = max(math.ceil(mean), int(mean * (1 + TOLERANCE)))
    room = limit - np.bincount(owners[np.concatenate([movable, fixed])], minlength=parts)
    rounds = 0
    while len(nodes := movable[room[owners[movable]] < 0]):
        # A share at a time, since each move makes its neighbours cheaper to move.
        quota = -(room // max(1, _ROUNDS - rounds))
        rounds += 1
        goals, gains = _best_moves(indptr, indices, owners, room, nodes)
        order = np.argsort(-gains, kind="stable")
        _move(owners, room, quota, nodes[order], goals[order])


@kernel
def _best_moves(
    indptr: np.ndarray, indices: np.ndarray, owners: np.ndarray, room: np.ndarray, nodes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each node, the part with room that holds most of its neighbours, and the edges gained."""
    goals, gains = np.full(len(nodes), room.argmax()), np.empty(len(nodes), np.int64)
    links = np.zeros(len(room), np.int64)
    for i, node in enumerate(nodes):
        around = indices[indptr[node] : indptr[node + 1]]
        for other in around:
            part = owners[other]
            links[part] += 1
            if room[part] > 0 and links[part] > links[goals[i]]:
                goals[i] = part
        gains[i] = links[goals[i]] - links[owners[node]]
        for other in around:
            links[owners[other]] = 0
    return goals, gains


@kernel
def _move(
    owners: np.ndarray, room: np.ndarray, quota: np.ndarray, nodes: np.ndarray, goals: np.ndarray
) -> None:
    for i, node in enumerate(nodes):
        if quota[owners[node]] > 0 and room[goals[i]] > 0:
            quota[owners[node]] -= 1
            room[owners[node]] += 1
            room[goals[i]] -= 1
            owners[node] = goals[i]

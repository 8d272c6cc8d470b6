"""Balances parts on the nodes of each type and on the training nodes.

METIS and KaMinPar take one weight a node. So each constraint is enforced afterwards, by moving the
nodes that cut the fewest further edges.
"""

import math

import numpy as np

from quietgnn.graph.partitioners import TOLERANCE
from quietgnn.graph.partitioners.undirected import Undirected
from quietgnn.kernels.jit import kernel

_ROUNDS = 12


def largest_share(count: int, parts: int) -> int:
    return max(math.ceil(count / parts), int(count / parts * (1 + TOLERANCE)))


def balance(graph: Undirected, owners: np.ndarray, parts: int) -> None:
    """In place."""
    indptr, indices, types, training = graph
    _balance(indptr, indices, owners, parts, training, training[:0])
    trains = np.zeros(graph.size, bool)
    trains[training] = True
    for nodes in types.values():
        own = trains[nodes.start : nodes.stop]
        movable, fixed = (nodes.start + np.flatnonzero(marks) for marks in (~own, own))
        _balance(indptr, indices, owners, parts, movable, fixed)


def _balance(
    indptr: np.ndarray,
    indices: np.ndarray,
    owners: np.ndarray,
    parts: int,
    movable: np.ndarray,
    fixed: np.ndarray,
) -> None:
    """Move nodes until no part has too many of `movable` and `fixed` together."""
    held = sum(np.bincount(owners[own], minlength=parts) for own in (movable, fixed))
    room = largest_share(len(movable) + len(fixed), parts) - np.asarray(held)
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

"""The Fusion Cache's cost model: what a row moves in an epoch, cached or not.

f is the number of batches that read a row, u the number of steps that update it, and W the
number of ranks. See docs/mecache.md.
"""

from typing import NamedTuple

import numpy as np

from quietgnn.cache.policy import Problem, RowClass, Shelf


class Transfers(NamedTuple):
    """How many times each row crosses each link, in the order of `LinkSpeeds`."""

    host_reads: np.ndarray | float = 0.0
    host_writes: np.ndarray | float = 0.0
    peer_sends: np.ndarray | float = 0.0


def saved_transfers(row_class: RowClass, f: np.ndarray, u: np.ndarray, ranks: int) -> Transfers:
    """What caching a row spares. An update reads the row on its owner, and writes it back."""
    match row_class:
        case RowClass.FEATURES:
            return Transfers(f)
        case RowClass.EMBEDDINGS:
            return Transfers(f + u, u, -(ranks - 1) * u)
        case RowClass.OWNED_EMBEDDINGS:
            return Transfers(f / ranks + u)
        case RowClass.OPTIMIZER:
            return Transfers(u, u)


def frequencies(problem: Problem, node_type: str, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """f and u of the nodes `ids`."""
    profile = problem.profile
    return (
        profile.reads[node_type][ids] / profile.epochs,
        profile.updates[node_type][ids] / profile.epochs,
    )


def exact_gain(problem: Problem, shelf: Shelf, ids: np.ndarray) -> np.ndarray:
    """The seconds of transfer that caching each of `ids` spares in an epoch, over all ranks."""
    f, u = frequencies(problem, shelf.node_type, ids)
    saved = saved_transfers(shelf.row_class, f, u, problem.ranks)
    seconds_a_byte = sum(n / speed for n, speed in zip(saved, problem.speeds, strict=True))
    return problem.row_bytes(shelf) * np.asarray(seconds_a_byte)

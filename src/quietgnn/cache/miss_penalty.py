"""MeCache's Fusion Cache: rank every row of every class by transfer time saved per byte."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from quietgnn.cache.costs import exact_gain
from quietgnn.cache.knapsack import Offer, fill
from quietgnn.cache.policy import Contents, Problem, RowClass, Shelf


@dataclass(frozen=True)
class MissPenalty:
    def choose(self, problem: Problem) -> Contents:
        return fill(problem, list(_exact_offers(problem)))


def _exact_offers(problem: Problem) -> Iterator[Offer]:
    for shelf in problem.shelves():
        ids = np.flatnonzero(problem.profile.reads[shelf.node_type])
        if shelf.row_class is RowClass.EMBEDDINGS:
            yield from _embedding_offers(problem, shelf, ids)
        elif shelf.row_class is not RowClass.OWNED_EMBEDDINGS:
            copies = problem.ranks if shelf.row_class.replicated else 1
            gain = exact_gain(problem, shelf, ids)
            yield Offer(shelf, ids, gain / (copies * problem.slot_bytes(shelf)))


def _embedding_offers(problem: Problem, everywhere: Shelf, ids: np.ndarray) -> Iterator[Offer]:
    """An embedding is held on its owner or on all ranks, and the second includes the first.

    So replicating is priced by what it adds, in gain and in bytes, to the owner's copy. Where
    that is a better bargain than the owner's copy itself, the two are offered as one.
    """
    on_owner = Shelf(RowClass.OWNED_EMBEDDINGS, everywhere.node_type)
    size, ranks = problem.slot_bytes(everywhere), problem.ranks
    owned, replicated = (exact_gain(problem, shelf, ids) for shelf in (on_owner, everywhere))
    as_one = replicated / (ranks * size)
    added = (replicated - owned) / ((ranks - 1) * size) if ranks > 1 else as_one
    yield Offer(on_owner, ids, owned / size)
    yield Offer(everywhere, ids, np.minimum(as_one, added))

"""MeCache's Fusion Cache: rank every row of every class by transfer time saved per byte."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from quietgnn.store.cache.costs import exact_gain, published_gain
from quietgnn.store.cache.knapsack import Candidates, fill
from quietgnn.store.cache.policy import Contents, Problem, RowClass, Table

_PREFERENCE = 2.0**100
"""Lifts a priority above all others, and keeps the order among those lifted."""


@dataclass(frozen=True)
class MissPenalty:
    costs: Literal["exact", "published"] = "exact"
    prefer: Literal["", "R", "E", "O", "EO"] = ""
    """The letters of the classes that go first, whatever the costs say."""

    def choose(self, problem: Problem) -> Contents:
        candidates = [
            Candidates(
                table, ids, rank * (_PREFERENCE if table.row_class.value[0] in self.prefer else 1)
            )
            for table, ids, rank in self._candidates(problem)
        ]
        return fill(problem, candidates)

    def _candidates(self, problem: Problem) -> Iterator[Candidates]:
        gain = exact_gain if self.costs == "exact" else published_gain
        for table in problem.tables():
            ids = np.flatnonzero(problem.profile.reads[table.node_type])
            if table.row_class is RowClass.EMBEDDINGS and gain is exact_gain:
                yield from _embeddings(problem, table, ids)
            elif table.row_class is not RowClass.OWNED_EMBEDDINGS:
                copies = problem.ranks if table.row_class.replicated else 1
                size = copies * problem.slot_bytes(table)
                yield Candidates(table, ids, gain(problem, table, ids) / size)


def _embeddings(problem: Problem, everywhere: Table, ids: np.ndarray) -> Iterator[Candidates]:
    """An embedding is held on its owner or on all ranks, and the second includes the first.

    So replicating is priced by what it adds, in gain and in bytes, to the owner's copy. Where
    that is a better bargain than the owner's copy itself, the two are taken as one.
    """
    on_owner = Table(RowClass.OWNED_EMBEDDINGS, everywhere.node_type)
    size, ranks = problem.slot_bytes(everywhere), problem.ranks
    owned, replicated = (exact_gain(problem, table, ids) for table in (on_owner, everywhere))
    as_one = replicated / (ranks * size)
    added = (replicated - owned) / ((ranks - 1) * size) if ranks > 1 else as_one
    yield Candidates(on_owner, ids, owned / size)
    yield Candidates(everywhere, ids, np.minimum(as_one, added))

"""Heta's cache (Zhong et al., PVLDB 18(9)): a share of the budget for each type, then hot rows.

A type's share is in proportion to its reads times its miss penalty per byte. Features are on
every rank. An embedding and its optimizer state are together on their owner.
"""

import numpy as np

from quietgnn.cache.knapsack import Offer, fill
from quietgnn.cache.policy import Contents, Problem, RowClass, Shelf


class Heta:
    def choose(self, problem: Problem) -> Contents:
        offers = []
        for name in dict.fromkeys(shelf.node_type for shelf in problem.shelves()):
            if name in problem.graph.features:
                shelves = [Shelf(RowClass.FEATURES, name)]
                penalty, holders = 1 / problem.speeds.host_read, 1.0
            else:
                shelves = [Shelf(RowClass.OWNED_EMBEDDINGS, name), Shelf(RowClass.OPTIMIZER, name)]
                penalty = 1 / problem.speeds.host_read + 1 / problem.speeds.host_write
                holders = 1 / problem.ranks
            reads = problem.profile.reads[name]
            hottest = np.argsort(-reads, kind="stable")[: np.count_nonzero(reads)]
            # Serving whichever type is furthest below its share keeps the shares in proportion,
            # and passes on what a small type cannot use.
            taken = np.arange(1, len(hottest) + 1) * holders * sum(map(problem.slot_bytes, shelves))
            priority = reads.sum(dtype=float) * penalty / taken
            offers += [Offer(shelf, hottest, priority) for shelf in shelves]
        return fill(problem, offers)

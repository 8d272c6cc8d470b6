"""The usual static cache: the rows of the nodes with the most outgoing edges, on every rank."""

import numpy as np

from quietgnn.cache.knapsack import Offer, fill
from quietgnn.cache.policy import Contents, Problem


class Degree:
    def choose(self, problem: Problem) -> Contents:
        offers = []
        for shelf in problem.shelves():
            if shelf.row_class.replicated:
                degrees = problem.graph.out_degrees(shelf.node_type).astype(float)
                if shelf.node_type in problem.near:
                    degrees[problem.near[shelf.node_type]] = 0
                offers.append(Offer(shelf, np.arange(len(degrees)), degrees))
        return fill(problem, offers)

"""The usual static cache: the rows of the nodes with the most outgoing edges, on every rank."""

import numpy as np

from quietgnn.cache.knapsack import Offer, fill
from quietgnn.cache.policy import Contents, Problem
from quietgnn.graph.disk import row_chunks
from quietgnn.graph.graph import Graph


class Degree:
    def choose(self, problem: Problem) -> Contents:
        offers = []
        for shelf in problem.shelves():
            if shelf.row_class.replicated:
                degrees = _out_degrees(problem.graph, shelf.node_type)
                if shelf.node_type in problem.near:
                    degrees[problem.near[shelf.node_type]] = 0
                offers.append(Offer(shelf, np.arange(len(degrees)), degrees))
        return fill(problem, offers)


def _out_degrees(graph: Graph, node_type: str) -> np.ndarray:
    degrees = np.zeros(graph.num_nodes[node_type])
    for relation, (_, sources) in graph.adjacency.items():
        if relation.source == node_type:
            for run in row_chunks(len(sources), 1):
                np.add.at(degrees, sources[run], 1.0)
    return degrees

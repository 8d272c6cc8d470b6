"""A cache policy from outside the package: hold the feature rows that batches read most.

quietgnn train --config-dir examples/own_policy cache=most_read
"""

import numpy as np

from quietgnn import Offer, Problem, RowClass, fill


class MostRead:
    def choose(self, problem: Problem):
        offers = []
        for shelf in problem.shelves():
            if shelf.row_class is RowClass.FEATURES:
                reads = problem.profile.reads[shelf.node_type]
                offers.append(Offer(shelf, np.arange(len(reads)), priority=reads))
        return fill(problem, offers)

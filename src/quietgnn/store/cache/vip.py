"""SALIENT++'s cache (Kaler et al., MLSys 2023): the rows that a batch is likeliest to include.

The chances are worked out hop by hop from those of the seeds, as if all draws were independent.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from quietgnn.graph.graph import Graph
from quietgnn.kernels.jit import kernel
from quietgnn.store.cache.knapsack import Candidates, fill
from quietgnn.store.cache.policy import Contents, Problem


class VIP:
    def choose(self, problem: Problem) -> Contents:
        assert problem.sampling is not None
        seeds = problem.sampling.seed_chances(problem.rank)
        chances, candidates = inclusion(problem.graph, seeds, problem.sampling.fanout), []
        for table in problem.tables():
            if table.row_class.replicated:
                own = np.where(
                    problem.near.get(table.node_type, False), 0, chances[table.node_type]
                )
                candidates.append(Candidates(table, np.arange(len(own)), own))
        return fill(problem, candidates)


def inclusion(
    graph: Graph, seeds: Mapping[str, np.ndarray], fanout: Sequence[int]
) -> dict[str, np.ndarray]:
    """Each node's chance to be among a batch's inputs, from its chance to be among its `seeds`."""
    missed = {t: 1 - seeds.get(t, np.zeros(count)) for t, count in graph.num_nodes.items()}
    for hop, limit in reversed(list(zip(graph.hops(len(fanout)), fanout, strict=True))):
        reached = {name: 1 - missed[name] for name in hop.targets}
        for r in hop.relations:
            _spread(*graph.adjacency[r], limit, reached[r.target], missed[r.source])
    return {name: 1 - own for name, own in missed.items()}


@kernel
def _spread(
    indptr: np.ndarray, indices: np.ndarray, fanout: int, reached: np.ndarray, missed: np.ndarray
) -> None:
    for target in np.flatnonzero(reached):
        sources = indices[indptr[target] : indptr[target + 1]]
        drawn = fanout / len(sources) if 0 < fanout < len(sources) else 1.0
        for source in sources:
            missed[source] *= 1 - drawn * reached[target]

"""SALIENT++'s cache (Kaler et al., MLSys 2023): the rows that a batch is likeliest to include.

The chances are worked out hop by hop from those of the seeds, as if all draws were independent.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from quietgnn.graph.graph import TypedGraph
from quietgnn.kernels.jit import kernel
from quietgnn.store.cache.knapsack import Candidates, fill
from quietgnn.store.cache.policy import Contents, FixedPolicy, Problem


class VIP(FixedPolicy):
    """The policy that caches rows in the order of their vertex inclusion probability."""

    def choose(self, problem: Problem) -> Contents:
        assert problem.sampling is not None
        seeds = problem.sampling.seed_chances(problem.rank)
        chances = inclusion(problem.graph, seeds, problem.sampling.fanout)
        candidates = []
        for table in problem.tables():
            if table.row_class.replicated:
                near = problem.near.get(table.node_type, False)
                priority = np.where(near, 0, chances[table.node_type])
                candidates.append(Candidates(table, np.arange(len(priority)), priority))
        return fill(problem, candidates)


def inclusion(
    graph: TypedGraph, seeds: Mapping[str, np.ndarray], fanout: Sequence[int]
) -> dict[str, np.ndarray]:
    """Return each node's chance to be among a batch's inputs, by type.

    `seeds` has each node's chance to be among the batch's seeds.
    """
    missed = {t: 1 - seeds.get(t, np.zeros(count)) for t, count in graph.num_nodes.items()}
    for hop, hop_fanout in reversed(list(zip(graph.hops(len(fanout)), fanout, strict=True))):
        reached = {name: 1 - missed[name] for name in hop.targets}
        for relation in hop.relations:
            indptr, indices = graph.adjacency[relation]
            _propagate(
                indptr, indices, hop_fanout, reached[relation.target], missed[relation.source]
            )
    # A stored row is read for the first layer's targets.
    stored = {table: reached[name] for table, name in graph.stored_types.items()}
    return {name: 1 - chances for name, chances in missed.items()} | stored


@kernel
def _propagate(
    indptr: np.ndarray, indices: np.ndarray, fanout: int, reached: np.ndarray, missed: np.ndarray
) -> None:
    """Multiply each source's `missed` by its chance that no target of one relation draws it.

    `reached` has each target's chance to be in the batch, and `missed` each source's not to be.
    """
    for target in np.flatnonzero(reached):
        sources = np.sort(indices[indptr[target] : indptr[target + 1]])
        # An edge's copies bring the one row. `undrawn` is the chance that none so far is drawn.
        undrawn, copies = 1.0, 0
        for place, source in enumerate(sources):
            edges_left = len(sources) - copies
            undrawn *= 1 - fanout / edges_left if 0 < fanout < edges_left else 0
            copies += 1
            is_last_copy = place + 1 == len(sources) or sources[place + 1] != source
            if is_last_copy:
                missed[source] *= 1 - (1 - undrawn) * reached[target]
                undrawn, copies = 1.0, 0

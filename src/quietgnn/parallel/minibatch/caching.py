"""Asks a policy what to cache, and brings every rank to the same answer."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from quietgnn.cache.budget import Budget
from quietgnn.cache.policy import Contents, LinkSpeeds, Policy, Problem
from quietgnn.cache.profile import Profiler
from quietgnn.cache.report import report_contents
from quietgnn.graph.graph import Graph
from quietgnn.kernels.adam import state_width
from quietgnn.kernels.ids import id_dtype
from quietgnn.parallel.algorithm import Runtime
from quietgnn.storage.layout import EmbeddingLayout


@dataclass(frozen=True)
class Caching:
    policy: Policy
    budget: Budget
    speeds: LinkSpeeds
    profiler: Profiler


def stored_bytes(graph: Graph, layout: EmbeddingLayout) -> int:
    """The size of all row tables: features, embeddings and optimizer state."""
    learned = 4 * sum(layout.num_nodes.values()) * (layout.width + state_width(layout.width))
    return learned + sum(table.nbytes for table in graph.features.values())


def choose_contents(
    caching: Caching, graph: Graph, layout: EmbeddingLayout, runtime: Runtime
) -> tuple[Contents, dict[str, Any]]:
    """The contents, and their description for the summary. Collective."""
    peers = runtime.peers
    budget = caching.budget.resolve(stored_bytes(graph, layout))
    problem = Problem(graph, layout, peers.size, budget, caching.speeds, caching.profiler.profile)

    # Rank 0 alone chooses, since choosing takes memory in proportion to the graph.
    chosen = caching.policy.choose(problem) if peers.rank == 0 else {}
    problem.check(chosen)
    contents = {}
    for shelf in problem.shelves():
        ids = np.array(chosen.get(shelf, []), id_dtype(graph.num_nodes[shelf.node_type]))
        contents[shelf] = peers.all_gather(torch.from_numpy(ids), "ids")[0].long().numpy()
    return contents, report_contents(problem, contents, runtime.console)

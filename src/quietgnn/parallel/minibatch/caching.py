"""Asks a policy what to cache, and brings every rank to the same answer."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from quietgnn.cache.budget import Budget
from quietgnn.cache.policy import Contents, Policy, Problem
from quietgnn.cache.profile import Profiler
from quietgnn.cache.report import report_contents
from quietgnn.cache.speeds import link_speeds
from quietgnn.errors import QuietGNNError
from quietgnn.graph.graph import Graph
from quietgnn.kernels.adam import state_width
from quietgnn.kernels.ids import id_dtype
from quietgnn.parallel.algorithm import Runtime
from quietgnn.storage.layout import EmbeddingLayout
from quietgnn.units import format_bytes


@dataclass(frozen=True)
class Caching:
    policy: Policy
    budget: Budget
    host_speed: float | None
    peer_speed: float | None
    """Both in bytes a second. None leaves a speed to `link_speeds`."""
    profiler: Profiler


def stored_bytes(graph: Graph, layout: EmbeddingLayout) -> int:
    """The size of all row tables: features, embeddings and optimizer state."""
    learned = 4 * sum(layout.num_nodes.values()) * (layout.width + state_width(layout.width))
    return learned + sum(table.nbytes for table in graph.features.values())


def agree_on_budget(budget: Budget, stored: int, runtime: Runtime) -> int:
    """The bytes that every rank can spare. Collective."""
    free = runtime.link.free_bytes()
    size: int = min(runtime.peers.share(budget.resolve(stored, free)))
    if free is not None and min(size, stored) > free:
        raise QuietGNNError(
            f"cache.budget comes to {format_bytes(size)}, but the GPU has {format_bytes(free)} "
            "free. Lower it, or type cache.budget=auto."
        )
    return size


def choose_contents(
    caching: Caching, graph: Graph, layout: EmbeddingLayout, runtime: Runtime
) -> tuple[Contents, dict[str, Any]]:
    """The contents, and their description for the summary. Collective."""
    peers = runtime.peers
    speeds = link_speeds(caching.host_speed, caching.peer_speed, runtime.link, peers)
    budget = agree_on_budget(caching.budget, stored_bytes(graph, layout), runtime)
    problem = Problem(graph, layout, peers.size, budget, speeds, caching.profiler.profile)

    # Rank 0 alone chooses, since choosing takes memory in proportion to the graph.
    chosen = caching.policy.choose(problem) if peers.rank == 0 else {}
    problem.check(chosen)
    contents = {}
    for shelf in problem.shelves():
        ids = np.array(chosen.get(shelf, []), id_dtype(graph.num_nodes[shelf.node_type]))
        contents[shelf] = peers.all_gather(torch.from_numpy(ids), "ids")[0].long().numpy()
    return contents, report_contents(problem, contents, runtime.console)

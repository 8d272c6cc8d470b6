"""Opens the cache that a policy asks for, in front of either kind of home."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch

from quietgnn.comm.peers import Peers
from quietgnn.errors import QuietGNNError
from quietgnn.graph.graph import Graph
from quietgnn.kernels.ids import id_dtype
from quietgnn.parallel.setup import Caching, Setup
from quietgnn.store.cache.fixed import FixedCache, Shelves
from quietgnn.store.cache.future import Future, ScheduledPolicy
from quietgnn.store.cache.policy import Contents, LinkSpeeds, Policy, Problem, RowClass
from quietgnn.store.cache.profile import Profile, Profiler, default_epochs
from quietgnn.store.cache.report import report_contents
from quietgnn.store.cache.speeds import link_speeds
from quietgnn.store.features import FeatureCache
from quietgnn.store.home import Home
from quietgnn.store.layout import EmbeddingLayout
from quietgnn.units import format_bytes


class OpenCache(NamedTuple):
    features: FeatureCache
    contents: Contents
    """What a fixed policy chose, embeddings and optimizer state included."""
    details: dict[str, Any]
    """For the summary."""


def open_cache(setup: Setup, home: Home, layout: EmbeddingLayout | None = None) -> OpenCache:
    """With a `layout`, the home is the host's, and all ranks share one choice. Collective.

    Without one, each rank chooses for itself among the feature rows of its peers.
    """
    caching, runtime, graph = setup.caching, setup.runtime, setup.graph
    if caching is None:
        return OpenCache(FeatureCache(), {}, {})
    tables = {name: graph.features[name] for name in setup.read_types(featured=True)}
    shelves = Shelves(tables, home, runtime.bus, _agree_on_budget(setup, caching))
    if isinstance(caching.policy, ScheduledPolicy):
        future = future_of(setup, shelves, runtime.peers.rank)
        runtime.console.say(
            f"Cache: up to {format_bytes(shelves.budget_bytes)} a rank of features, by the schedule"
        )
        details = {"budget_bytes": shelves.budget_bytes}
        return OpenCache(caching.policy.open(future, runtime.peers), {}, {"cache": details})

    speeds = link_speeds(caching.host_speed, caching.peer_speed, runtime.bus, runtime.peers)
    if layout is None:
        contents, report = _choose_alone(setup, caching.policy, shelves, speeds.peer)
    else:
        size = shelves.budget_bytes
        problem = Problem(graph, layout, setup.ranks, size, speeds, load_profile(setup))
        contents, report = _choose_together(setup, caching.policy, problem)
    return OpenCache(fixed_cache(shelves, contents, runtime.peers), contents, {"cache": report})


def future_of(setup: Setup, shelves: Shelves, rank: int) -> Future:
    sampling = setup.sampling
    course = sampling.sampler, sampling.schedule, sampling.fanout, setup.graph.split.train
    return Future(shelves, *course, setup.epochs, rank, setup.runtime.timers)


def needs_profile(setup: Setup) -> bool:
    return setup.caching is not None and not isinstance(setup.caching.policy, ScheduledPolicy)


def load_profile(setup: Setup, rank: int | None = None) -> Profile:
    """Of one rank's batches, or of all."""
    graph, sampling, runtime = setup.graph, setup.sampling, setup.runtime
    steps = sampling.schedule.training_steps(graph.split.train)
    epochs = (setup.caching and setup.caching.profile_epochs) or default_epochs(steps, setup.epochs)
    course = sampling.sampler, sampling.schedule, sampling.fanout
    return Profiler(graph, *course, epochs, runtime.work_dir, runtime.console, rank).profile


def _agree_on_budget(setup: Setup, caching: Caching) -> int:
    stored, free = setup.stored_bytes, setup.runtime.bus.free_bytes()
    size: int = min(setup.runtime.peers.share(caching.budget.resolve(stored, free)))
    if free is not None and min(size, stored) > free:
        raise QuietGNNError(
            f"cache.budget comes to {format_bytes(size)}, but the GPU has {format_bytes(free)} "
            "free. Lower it, or type cache.budget=auto."
        )
    return size


def _choose_together(
    setup: Setup, policy: Policy, problem: Problem
) -> tuple[Contents, dict[str, Any]]:
    peers = setup.runtime.peers
    # Rank 0 alone chooses, since choosing takes memory in proportion to the graph.
    chosen = policy.choose(problem) if peers.rank == 0 else {}
    problem.check(chosen)
    contents = {}
    for shelf in problem.tables():
        ids = np.array(chosen.get(shelf, []), id_dtype(setup.graph.num_nodes[shelf.node_type]))
        contents[shelf] = peers.all_gather(torch.from_numpy(ids), "ids")[0].long().numpy()
    return contents, report_contents(problem, contents, setup.runtime.console)


def choose_for_rank(
    policy: Policy, graph: Graph, shelves: Shelves, profile: Profile, speed: float
) -> tuple[Problem, Contents]:
    """To the policy, this is one rank whose host is its peers."""
    near = {t: shelves.home.holders(t, np.arange(len(x))) < 0 for t, x in shelves.tables.items()}
    reads = {name: np.where(own, 0, profile.reads[name]) for name, own in near.items()}
    speeds, own = LinkSpeeds(speed, speed, speed), replace(profile, reads=reads)
    problem = Problem(graph, EmbeddingLayout({}, 0, 1), 1, shelves.budget_bytes, speeds, own, near)
    contents = {s: ids[~near[s.node_type][ids]] for s, ids in policy.choose(problem).items()}
    problem.check(contents)
    return problem, contents


def fixed_cache(shelves: Shelves, contents: Contents, peers: Peers) -> FixedCache:
    """Collective."""
    cache = FixedCache(shelves)
    rows = {s.node_type: ids for s, ids in contents.items() if s.row_class is RowClass.FEATURES}
    cache.install(cache.build(rows, peers))
    return cache


def _choose_alone(
    setup: Setup, policy: Policy, shelves: Shelves, speed: float
) -> tuple[Contents, dict[str, Any]]:
    """The report is of rank 0's rows."""
    peers = setup.runtime.peers
    profile = load_profile(setup, peers.rank)
    problem, contents = choose_for_rank(policy, setup.graph, shelves, profile, speed)
    report = report_contents(problem, contents, setup.runtime.console)
    for part, sizes in report["predicted_bytes"].items():
        total = peers.ledger.total(peers.share(sizes)).bytes["host"]["features"]
        report["predicted_bytes"][part] = {"peer/features": total}
    return contents, report

"""The load of any mini-batch strategy. It knows no home: the plans say what they move."""

from dataclasses import replace

from quietgnn.comm.bus import Bus
from quietgnn.comm.ledger import Ledger
from quietgnn.kernels.memory import HOST
from quietgnn.models.network import Network
from quietgnn.parallel.algorithm import EXTRA_WORDS
from quietgnn.parallel.caching import choose, own_problem, profile_epochs, shared_problem
from quietgnn.parallel.sampled import Sampled
from quietgnn.parallel.setup import Setup
from quietgnn.planner.forecast import FORWARD_SHARE, Cluster, Load
from quietgnn.planner.probe import probe_batch
from quietgnn.planner.sample import Sample
from quietgnn.planner.walk import Walk
from quietgnn.store.cache.budget import Budget
from quietgnn.store.cache.future import ScheduledPolicy
from quietgnn.store.cache.policy import Contents, LinkSpeeds
from quietgnn.store.cache.speeds import PUBLISHED


def minibatch_load(
    strategy: Sampled, setup: Setup, model: Network, cluster: Cluster, device: Bus, edges: float
) -> Load:
    """`setup` is on the host. Computation is measured on `device`."""
    setup, ranks, budget = strategy.scheduled(setup), setup.ranks, 0
    if setup.caching:
        budget = setup.caching.budget.resolve(setup.stored_bytes, device.free_bytes())
        setup = replace(setup, caching=replace(setup.caching, budget=Budget(budget)))
    sample = Sample.choose(setup, edges, all_ranks=not strategy.independent(setup))
    chosen = _chosen_rows(strategy, sample, budget)
    counts, validated = Walk(strategy, sample, model.extras(), cluster, chosen).run()

    steps = setup.sampling.steps_per_epoch
    all_reduce = setup.runtime.wire.all_reduce(model.parameters(), EXTRA_WORDS, ranks)
    counts["peer/gradients"] += steps * all_reduce.step_bytes
    if chosen and strategy.shares_rows:  # Rank 0 tells the others its choice.
        held = sum(map(len, next(iter(chosen.values())).values()))
        counts["peer/ids"] += 4 * (ranks - 1) * held / setup.epochs
    probe, footprint = probe_batch(setup, model, device), strategy.footprint(setup, model.nbytes)
    link = "peer" if device.in_place else "host"  # On CPU only what comes from peers is copied.
    fetched = counts[f"{link}/features"] + counts[f"{link}/embeddings"] + counts["host/blocks"]
    kept = probe.kept_bytes * counts["rows"] / max(1, probe.rows)
    topology = sum(array.nbytes for arrays in setup.graph.adjacency.values() for array in arrays)
    sharers = cluster.ranks_a_machine if strategy.shares_rows else 1
    memory = {
        "features": int(counts["stored"]) // ranks // sharers,
        "topology": topology // cluster.ranks_a_machine,
        **footprint.host,
        **footprint.device,
        "the cache": min(budget, setup.stored_bytes),
        "batches": int((kept + (1 + setup.prefetch) * fetched) / ranks / steps),
    }
    work = counts["seconds"] + probe.seconds * counts["rows"] / max(1, probe.rows)
    ahead = (counts["peer/features"] + counts["peer/ids"]) * (setup.prefetch > 0)
    waits = (counts["rounds"] / ranks + steps * min(2 * (ranks - 1), 16)) * (ranks > 1)
    forward = validated["seconds"] + FORWARD_SHARE * probe.seconds * validated["rows"] / max(
        1, probe.rows
    )
    validation = Load(validated, 1, forward, validated["rounds"] / ranks * (ranks > 1), 0, {}, "")
    profiling = profile_epochs(setup) * counts["seconds"] if chosen else 0.0
    return Load(counts, steps, work, waits, ahead, memory, str(sample), validation, profiling)


def _chosen_rows(strategy: Sampled, sample: Sample, budget: int) -> dict[int, Contents]:
    """By rank, what a fixed policy chooses from as much of a profile as the plan can afford."""
    caching = sample.setup.caching
    if caching is None or isinstance(policy := caching.policy, ScheduledPolicy):
        return {}
    host = caching.host_speed or PUBLISHED.host_read
    speeds = LinkSpeeds(host, host, caching.peer_speed or PUBLISHED.peer)
    if strategy.shares_rows:
        problem = shared_problem(sample.profiling(sample.setup.ranks), budget, speeds)
        return dict.fromkeys(sample.ranks, choose(policy, problem))
    setup = sample.profiling(len(sample.ranks))
    setup = replace(setup, runtime=replace(setup.runtime, bus=Bus(HOST, Ledger(), dry=True)))
    return {
        rank: choose(
            policy, own_problem(setup, strategy.features(setup, rank), rank, budget, speeds)
        )
        for rank in sample.ranks
    }

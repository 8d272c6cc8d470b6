"""The load of any mini-batch strategy. It knows no home: the plans say what they move."""

import math
from dataclasses import replace

from quietgnn.comm.bus import Bus
from quietgnn.comm.ledger import Ledger
from quietgnn.kernels.memory import HOST
from quietgnn.models.network import Network
from quietgnn.parallel.algorithm import EXTRA_WORDS
from quietgnn.parallel.caching import (
    choose,
    needs_profile,
    own_problem,
    profile_epochs,
    shared_problem,
)
from quietgnn.parallel.memory import within_memory
from quietgnn.parallel.sampled import Sampled
from quietgnn.parallel.setup import Setup
from quietgnn.parallel.stored import hop
from quietgnn.planner.forecast import FORWARD_SHARE, MOST_ALL_REDUCE_ROUNDS, Cluster, Counts, Load
from quietgnn.planner.probe import BatchProbe, probe_batch, probe_disk
from quietgnn.planner.sample import Sample
from quietgnn.planner.stored import with_stored_values
from quietgnn.planner.walk import Walk, Walked
from quietgnn.store.cache.budget import Budget
from quietgnn.store.cache.future import ScheduledPolicy
from quietgnn.store.cache.policy import Contents
from quietgnn.store.cache.speeds import NOMINAL


def minibatch_load(
    strategy: Sampled, setup: Setup, model: Network, cluster: Cluster, bus: Bus, edge_budget: float
) -> Load:
    """Return the load of a mean epoch, from a walk through about `edge_budget` sampled edges.

    `setup` is on the host. Computation is measured on the device of `bus`.
    """
    if not bus.in_place:
        setup = strategy.placed(setup, 0, bus.free_bytes())
    setup = strategy.scheduled(setup)
    file_bytes = [strategy.file_bytes(setup, rank) for rank in cluster.ranks_by_machine[0]]
    machine = strategy.machine(setup, file_bytes, cluster.memory_bytes, not bus.in_place)
    setup = within_memory(setup, machine, strategy.shares_rows)
    setup, cache_bytes = resolve_setup(strategy, setup, bus.free_bytes())
    sample = Sample.choose(setup, edge_budget, all_ranks=not strategy.independent(setup))
    counts, validation_counts, one_off = walk_sample(strategy, sample, model, cluster, cache_bytes)
    probe = probe_batch(setup, model, bus)
    footprint = strategy.footprint(setup, model.nbytes)
    ranks, steps = setup.ranks, setup.sampling.steps_per_epoch

    feature_sharers = cluster.ranks_per_machine if strategy.shares_rows else 1
    feature_bytes = int(counts["stored"]) // ranks // feature_sharers
    disk_speed = math.inf
    if setup.memory_cache:
        feature_bytes, disk_speed = setup.memory_cache.budget.resolve(0), probe_disk(setup)
    memory = {
        "features": feature_bytes,
        "topology": setup.topology_bytes // cluster.ranks_per_machine,
        **footprint.host,
        **footprint.device,
        "the cache": min(cache_bytes, setup.cacheable_bytes),
        "batches": _batch_memory(setup, counts, probe, bus),
    }
    if setup.graph.stored_types and not strategy.shares_rows:
        # The pass has ended before the cache and the batches take their room.
        pass_bytes = min(hop.CACHE_BYTES + hop.BATCH_BYTES, setup.stored_bytes // ranks)
        memory["storing the sums"] = max(0, pass_bytes - memory["the cache"] - memory["batches"])
    if setup.residents.size:
        memory["tables on the device"] = setup.residents.size
    rounds = 0.0
    if ranks > 1:
        all_reduce_rounds = min(2 * (ranks - 1), MOST_ALL_REDUCE_ROUNDS)
        rounds = (counts["rounds"] + one_off["rounds"] / setup.epochs) / ranks
        rounds += math.ceil(steps / setup.exchange_period) * all_reduce_rounds
    prefetched_bytes = counts["peer/features"] + counts["peer/ids"] if setup.prefetch > 0 else 0.0
    profiling_seconds = profile_epochs(setup) * counts["seconds"] if needs_profile(setup) else 0.0
    model_seconds = probe.seconds * counts["rows"] / max(1, probe.rows)
    return Load(
        counts,
        steps,
        work_seconds=counts["seconds"] + model_seconds + one_off["seconds"] / setup.epochs,
        rounds=rounds,
        prefetched_bytes=prefetched_bytes,
        memory=memory,
        basis=str(sample),
        validation=_validation_load(validation_counts, probe, ranks),
        one_off=_one_off_load(one_off, ranks) if setup.graph.stored_types else None,
        setup_seconds=profiling_seconds,
        disk_bytes_per_second=disk_speed,
    )


def _batch_memory(setup: Setup, counts: Counts, probe: BatchProbe, bus: Bus) -> int:
    """Return the bytes that a rank's batches take: the one that computes, and those prefetched."""
    link = "peer" if bus.in_place else "host"  # On CPU only what comes from peers is copied.
    fetched = counts[f"{link}/features"] + counts[f"{link}/embeddings"] + counts["host/blocks"]
    if setup.memory_cache and bus.in_place:
        fetched += counts["host/features"]
    if setup.striped and not bus.in_place:  # Its rows reach the device without passing the host.
        fetched += counts["peer/features"]
    kept = probe.kept_bytes * counts["rows"] / max(1, probe.rows)
    epoch_bytes = kept + (1 + setup.prefetch) * fetched
    return int(epoch_bytes / setup.ranks / setup.sampling.steps_per_epoch)


def _validation_load(counts: Counts, probe: BatchProbe, ranks: int) -> Load:
    """Return the load of one pass over the validation set, given the counts of its walk."""
    forward_seconds = FORWARD_SHARE * probe.seconds * counts["rows"] / max(1, probe.rows)
    rounds = counts["rounds"] / ranks if ranks > 1 else 0.0
    return Load(counts, steps=1, work_seconds=counts["seconds"] + forward_seconds, rounds=rounds)


def _one_off_load(counts: Counts, ranks: int) -> Load:
    """Return the load of the pass that stores sums, given the counts of its dry run."""
    rounds = counts["rounds"] / ranks if ranks > 1 else 0.0
    return Load(counts, steps=1, work_seconds=counts["seconds"], rounds=rounds)


def resolve_setup(strategy: Sampled, setup: Setup, free_bytes: int | None) -> tuple[Setup, int]:
    """Return the setup with the strategy's schedule and a cache budget in bytes, and that budget.

    `free_bytes` is the device's free memory, or None on CPU.
    """
    setup = strategy.scheduled(setup)
    if setup.caching is None:
        return setup, 0
    cache_bytes = setup.caching.budget.resolve(setup.stored_bytes, free_bytes)
    return replace(setup, caching=replace(setup.caching, budget=Budget(cache_bytes))), cache_bytes


def walk_sample(
    strategy: Sampled, sample: Sample, model: Network, cluster: Cluster, cache_bytes: int
) -> Walked:
    """Return the counts of `Walk.run`, with what moves outside the loader added to the epoch's."""
    setup, ranks = sample.setup, cluster.ranks
    cached = _cached_rows(strategy, sample, cache_bytes)
    setup, summands = with_stored_values(strategy, setup, model.extras())
    walk = Walk(strategy, replace(sample, setup=setup), model.extras(), cluster, cached, summands)
    walked = walk.run()
    counts, steps = walked.epoch, round(sample.represented_steps)
    all_reduce = setup.runtime.wire.all_reduce(model.parameters(), EXTRA_WORDS, ranks)
    # The sample's epochs may have been cut short, so its `exchange_period` is not the job's.
    counts["peer/gradients"] += math.ceil(steps / setup.sync_every) * all_reduce.step_bytes
    if cached and strategy.shares_rows:  # Rank 0 tells the others its choice, in 4 bytes an id.
        common_contents = next(iter(cached.values()))
        num_cached = sum(len(ids) for ids in common_contents.values())
        counts["peer/ids"] += 4 * (ranks - 1) * num_cached / setup.epochs
    return walked


def _cached_rows(strategy: Sampled, sample: Sample, cache_bytes: int) -> dict[int, Contents]:
    """Return, by rank, the rows that a fixed policy caches. Without such a policy, return {}.

    It chooses from as much of a profile as the plan can afford.
    """
    caching = sample.setup.caching
    if caching is None or isinstance(caching.policy, ScheduledPolicy):
        return {}
    speeds = caching.speeds.over(NOMINAL)
    if strategy.shares_rows:
        problem = shared_problem(sample.profiling_setup(sample.setup.ranks), cache_bytes, speeds)
        return dict.fromkeys(sample.ranks, choose(caching.policy, problem))
    setup = sample.profiling_setup(len(sample.ranks))
    setup = replace(setup, runtime=replace(setup.runtime, bus=Bus(HOST, Ledger(), dry=True)))
    cached = {}
    for rank in sample.ranks:
        problem = own_problem(setup, strategy.features(setup, rank), rank, cache_bytes, speeds)
        cached[rank] = choose(caching.policy, problem)
    return cached

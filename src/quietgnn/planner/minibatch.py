"""The load of `data`, `partitioned` and `coded`."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from quietgnn.comm.bus import Bus
from quietgnn.parallel.algorithm import EXTRA_WORDS
from quietgnn.parallel.caching import load_profile
from quietgnn.parallel.coded import Coded
from quietgnn.parallel.partitioned import Partitioned
from quietgnn.parallel.setup import Setup, Strategy
from quietgnn.planner.forecast import Cluster, Counts, Load, add
from quietgnn.planner.probe import probe_batch
from quietgnn.planner.sample import Sample
from quietgnn.planner.tariffs import CodedTariff, HostTariff, ShardTariff
from quietgnn.planner.walk import Walk
from quietgnn.store.cache.costs import predict_bytes
from quietgnn.store.cache.future import ScheduledPolicy
from quietgnn.store.cache.policy import Contents, LinkSpeeds, Problem, RowClass, Table
from quietgnn.store.cache.profile import Profile
from quietgnn.store.cache.speeds import PUBLISHED
from quietgnn.store.layout import EmbeddingLayout


def minibatch_load(
    strategy: Strategy, setup: Setup, cluster: Cluster, device: Bus, edges: float
) -> Load:
    """`setup` is on the host. Computation is measured on `device`."""
    graph, ranks = setup.graph, setup.ranks
    budget = (
        setup.caching.budget.resolve(setup.stored_bytes, device.free_bytes())
        if setup.caching
        else 0
    )
    sizes = {name: graph.features[name][:1].nbytes for name in setup.read_types(featured=True)}
    held = sum(graph.features[name].nbytes for name in sizes)
    featureless = setup.read_types(featured=False)
    if isinstance(strategy, Partitioned):
        setup, partition = strategy.partitioned(setup)
        tariff, held = ShardTariff(graph.features, partition), held // ranks
        if isinstance(strategy, Coded):
            masks = strategy.placement(setup, partition)
            scheme = strategy.scheme if strategy.coding else None
            tariff = CodedTariff(graph.features, partition, masks, scheme)
            held = sum(sizes[t] * int(np.bitwise_count(m).sum()) for t, m in masks.items()) // ranks
        rows = dict.fromkeys(featureless, np.empty((0, setup.model.shape.embedding_dim), "f4"))
        sample = Sample.choose(setup, edges, all_ranks=isinstance(strategy, Coded))
        learned = ShardTariff(rows, partition) if rows else None
        counts = Walk(sample, tariff, learned, strategy.pushdown, budget, None).run()
        rounds = 3 * bool(sizes) + 4 * bool(rows)
    else:
        sample, held = Sample.choose(setup, edges, False), held // cluster.ranks_a_machine
        counts, rounds = (
            _data_parallel(setup, sample, cluster, budget, edges),
            4 * bool(featureless),
        )

    steps = setup.sampling.schedule.training_steps(graph.split.train)
    counts["peer/gradients"] += steps * 2 * (ranks - 1) * (setup.dense_bytes + 4 * EXTRA_WORDS)
    probe = probe_batch(setup, device)
    footprint = strategy.footprint(setup)
    fetched = (counts["host/features"] + counts["host/embeddings"]) / ranks / steps
    if device.in_place:  # Only what comes from peers is copied.
        fetched = (counts["peer/features"] + counts["peer/embeddings"]) / ranks / steps
    in_flight = (1 + setup.sampling.prefetch) * (fetched + counts["host/blocks"] / ranks / steps)
    topology = sum(array.nbytes for edges in graph.adjacency.values() for array in edges)
    memory = {
        "features": held,
        "topology": topology // cluster.ranks_a_machine,
        **footprint.host,
        **footprint.device,
        "the cache": min(budget, setup.stored_bytes),
        "batches": int(
            probe.kept_bytes * counts["rows"] / max(1, probe.rows * ranks * steps) + in_flight
        ),
    }
    work = counts["seconds"] + probe.seconds * counts["rows"] / max(1, probe.rows)
    ahead = (counts["peer/features"] + counts["peer/ids"]) * (setup.sampling.prefetch > 0)
    waits = steps * (rounds + min(2 * (ranks - 1), 16)) * (ranks > 1)
    return Load(counts, steps, work, waits, ahead, memory, str(sample))


def _data_parallel(
    setup: Setup, sample: Sample, cluster: Cluster, budget: int, edges: float
) -> Counts:
    graph, caching = setup.graph, setup.caching
    learnable = {name: graph.num_nodes[name] for name in setup.read_types(featured=False)}
    layout = EmbeddingLayout(learnable, setup.model.shape.embedding_dim, setup.ranks)
    host = (caching and caching.host_speed) or PUBLISHED.host_read
    speeds = LinkSpeeds(host, host, (caching and caching.peer_speed) or PUBLISHED.peer)
    problem, contents = (
        Problem(graph, layout, setup.ranks, budget, speeds, Profile(1, 1, {}, {})),
        None,
    )
    if caching and not isinstance(caching.policy, ScheduledPolicy):
        profile = load_profile(sample.profiling(setup.ranks))
        contents = caching.policy.choose(replace(problem, profile=profile))
    counts = Walk(sample, HostTariff(graph.features), None, False, budget, contents).run()
    if learnable:
        together = Sample.choose(replace(setup, caching=None), edges, all_ranks=True)
        add(counts, _host_embeddings(together, problem, contents or {}, cluster))
    return counts


def _host_embeddings(
    sample: Sample, problem: Problem, contents: Contents, cluster: Cluster
) -> Counts:
    """Updates merge across ranks, so this takes whole steps."""
    setup, sampling, ranks = sample.setup, sample.setup.sampling, problem.ranks
    reads = {name: np.zeros(count) for name, count in problem.layout.num_nodes.items()}
    updates, routed = {name: np.zeros_like(own) for name, own in reads.items()}, 0.0
    for epoch in range(sample.epochs):
        steps = sampling.schedule.training(setup.graph.split.train, epoch)
        for number, weight in sample.steps.items():
            weight /= sample.epochs
            touched = {name: np.zeros(len(own), bool) for name, own in reads.items()}
            for rank, seeds in enumerate(steps[number].seeds):
                sources = sampling.sampler.sample(seeds, sampling.fanout, steps[number].key)[
                    0
                ].sources
                for name in reads:
                    reads[name][sources[name]] += weight
                    touched[name][sources[name]] = True
                    routed += weight * np.count_nonzero(sources[name] % ranks != rank)
            for name in reads:
                updates[name][touched[name]] += weight

    learned = {s: ids for s, ids in contents.items() if s.row_class is not RowClass.FEATURES}
    moved = predict_bytes(replace(problem, profile=Profile(1, 1, reads, updates)), learned)
    counts: Counts = defaultdict(float, moved["epoch"])
    add(counts, moved["fill"], 1 / setup.epochs)
    row_bytes, updated = 4 * problem.layout.width, sum(own.sum() for own in updates.values())
    replicated = sum(
        updates[t][learned.get(Table(RowClass.EMBEDDINGS, t), [])].sum() for t in reads
    )
    mirrored = (cluster.machines - 1) * (updated - replicated)
    counts["peer/embeddings"] += row_bytes * mirrored
    counts["peer/gradients"] += row_bytes * routed
    counts["peer/ids"] += 4 * (routed + counts["peer/embeddings"] / row_bytes)
    counts["peer/ids"] += 4 * (ranks - 1) * sum(map(len, contents.values())) / setup.epochs
    counts["peer/control"] += (
        8 * ranks * (ranks - 1) * (2 + bool(replicated)) * sum(sample.steps.values())
    )
    read = sum(own.sum() for own in reads.values())
    counts["host/blocks"] += 8 * updated + 4 * (routed + read + updated) * (ranks > 1)
    return counts

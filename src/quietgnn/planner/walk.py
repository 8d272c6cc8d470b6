"""Takes some ranks through some steps with their real caches and plans, and moves no row."""

import time
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from quietgnn.comm.peers import Peers
from quietgnn.parallel.caching import (
    choose_for_rank,
    fixed_cache,
    future_of,
    load_profile,
)
from quietgnn.planner.forecast import Counts, add
from quietgnn.planner.sample import Sample
from quietgnn.planner.tariffs import DryHome, DryShelves, HostTariff
from quietgnn.sampling.block import Block
from quietgnn.sampling.schedule import Step
from quietgnn.store.cache.future import ScheduledPolicy
from quietgnn.store.cache.policy import Contents
from quietgnn.store.cache.rapid import DoubleBuffer
from quietgnn.store.cache.speeds import PUBLISHED
from quietgnn.store.features import FeatureCache, Features
from quietgnn.store.sharded_embeddings import wanted_embeddings


@dataclass(frozen=True)
class Walk:
    sample: Sample
    tariff: HostTariff
    learned: HostTariff | None
    """Of sharded embeddings."""
    pushdown: bool
    budget_bytes: int
    contents: Contents | None
    """What a fixed policy chose for all ranks together."""

    def run(self) -> Counts:
        """An epoch's mean, over all ranks. Also `rows` read, and `seconds` spent deciding."""
        sample, setup = self.sample, self.sample.setup
        ranks = {rank: self._features(rank) for rank in sample.ranks}
        total: Counts = defaultdict(float)
        share = setup.ranks / len(ranks) / setup.epochs
        for epoch in range(sample.epochs):
            steps = setup.sampling.schedule.training(setup.graph.split.train, epoch)
            later = setup.epochs - sample.epochs if epoch == sample.epochs - 1 else 0
            background = time.process_time() - time.thread_time()
            with ExitStack() as stack:
                for features in ranks.values():
                    stack.enter_context(features.cache.epoch(epoch))
                for number, weight in sample.steps.items():
                    add(total, self._step(ranks, steps[number]), share * weight * (1 + later))
            background = time.process_time() - time.thread_time() - background
            total["seconds"] += share * (1 + later) * background * self._builds_behind(ranks)
            # A scheduled cache is filled for the epoch after, which the last epoch does not have.
            refills = max(0, later - 1) if epoch else 0
            homes = {rank: own.home for rank, own in ranks.items() if isinstance(own.home, DryHome)}
            while all(home.asked for home in homes.values()):
                fill = self.tariff.charge(
                    {r: home.asked.pop(0) for r, home in homes.items()}, "features"
                )
                add(total, fill, share * (1 + refills))
        return total

    def _builds_behind(self, ranks: dict[int, Features]) -> bool:
        """Whether other threads' time is a cache's, and not that of idle kernel threads."""
        return any(isinstance(own.cache, DoubleBuffer) for own in ranks.values())

    def _features(self, rank: int) -> Features:
        setup, home, alone = self.sample.setup, DryHome(self.tariff, rank), Peers()
        bus, cache = setup.runtime.bus, FeatureCache()
        tables = {name: setup.graph.features[name] for name in setup.read_types(featured=True)}
        shelves = DryShelves(tables, home, bus, self.budget_bytes)
        if self.contents is not None:
            cache = fixed_cache(shelves, self.contents, alone)
        elif setup.caching and isinstance(setup.caching.policy, ScheduledPolicy):
            cache = setup.caching.policy.open(future_of(setup, shelves, rank), alone)
        elif setup.caching and not isinstance(policy := setup.caching.policy, ScheduledPolicy):
            profile = load_profile(self.sample.profiling(len(self.sample.ranks)), rank)
            _, contents = choose_for_rank(policy, setup.graph, shelves, profile, PUBLISHED.peer)
            cache = fixed_cache(shelves, contents, alone)
        return Features(setup.graph.features, home, cache, bus, alone, self.pushdown)

    def _step(self, ranks: dict[int, Features], step: Step) -> Counts:
        setup, sampling = self.sample.setup, self.sample.setup.sampling
        counts: Counts = defaultdict(float)
        widths = {t: x.shape[1] for t, x in self.learned.tables.items()} if self.learned else {}
        wanted, embeddings, start = {}, {}, time.thread_time()
        for rank, features in ranks.items():
            sampled = sampling.sampler.sample(step.seeds[rank], sampling.fanout, step.key)
            first, *later = map(setup.model.prepare, sampled)
            plan = features.plan(first, training=True)
            wanted[rank], first = plan.wanted, plan.block
            if self.learned:
                home = DryHome(self.learned, rank)
                first, embeddings[rank] = wanted_embeddings(first, widths, home, self.pushdown)
            counts["rows"] += rows_read(sampled)
            admitted = sum(len(own.slots) for own in plan.admissions.values())
            indexes = sum(map(len, first.sources.values())) + len(step.seeds[rank]) + 2 * admitted
            counts["host/blocks"] += 4 * indexes + sum(map(_block_bytes, (first, *later)))
        add(counts, self.tariff.charge(wanted, "features"))
        if self.learned:
            moved = self.learned.charge(embeddings, "embeddings")
            add(counts, moved)
            add(
                counts,
                {
                    "peer/gradients": moved["peer/embeddings"],
                    "host/embeddings": moved["host/embeddings"],
                },
            )
        counts["seconds"] = time.thread_time() - start
        return counts


def rows_read(blocks: list[Block]) -> int:
    """The measure of a batch's size that its computation is taken to follow."""
    return int(np.sum([len(ids) for block in blocks for ids in block.sources.values()]))


def _block_bytes(block: Block) -> int:
    sizes = []

    def count(tensor: Tensor) -> Tensor:
        sizes.append(tensor.nbytes)
        return tensor

    block.moved(count)
    return sum(sizes)

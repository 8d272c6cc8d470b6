"""Takes some ranks' real loaders through some steps, and adds up what their plans would move."""

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
import torch

from quietgnn.comm.bus import Bus
from quietgnn.kernels.memory import HOST
from quietgnn.loader.extras import Extras
from quietgnn.parallel.sampled import Sampled
from quietgnn.planner.forecast import Cluster, Counts, add
from quietgnn.planner.rehearsal import Stage, StepLedger, ThreadPeers
from quietgnn.planner.sample import Sample
from quietgnn.runtime import Runtime
from quietgnn.sampling.block import Block
from quietgnn.store.base import Access
from quietgnn.store.cache.policy import Contents
from quietgnn.tracking.console import Console
from quietgnn.tracking.timers import Timers


@dataclass(frozen=True)
class Walk:
    strategy: Sampled
    sample: Sample
    extras: Extras
    cluster: Cluster
    chosen: Mapping[int, Contents]
    """By rank, what a fixed policy chose."""

    def run(self) -> Counts:
        """An epoch's mean, over all ranks. Also `rows` read, `seconds` spent and bytes `stored`."""
        sample, cluster = self.sample, self.cluster
        machines = np.array_split(np.arange(cluster.ranks), cluster.machines)
        stage = Stage(sample.ranks, [own.tolist() for own in machines if len(own)])
        threads, start = torch.get_num_threads(), time.process_time()
        torch.set_num_threads(1)  # An idle thread of the kernels would spin, and count as work.
        try:
            with ThreadPoolExecutor(len(sample.ranks), "quietgnn-rehearsal") as pool:
                walks = [pool.submit(self._rank, stage, rank) for rank in sample.ranks]
        finally:
            torch.set_num_threads(threads)
        total: Counts = defaultdict(float)
        for walk in sorted(
            walks, key=lambda w: isinstance(w.exception(), threading.BrokenBarrierError)
        ):
            add(total, walk.result(), cluster.ranks / len(sample.ranks))
        # What the ranks' own threads have not spent, their caches' have.
        behind = (time.process_time() - start) * cluster.ranks / len(walks) - total.pop("thread")
        total["seconds"] += (
            max(0, behind) / sample.epochs * sum(sample.steps.values()) / len(sample.steps)
        )
        return total

    def _rank(self, stage: Stage, rank: int) -> Counts:
        try:
            return self._epochs(ThreadPeers(stage, rank, ledger := StepLedger()), ledger)
        except BaseException:
            stage.abort()
            raise

    def _epochs(self, peers: ThreadPeers, ledger: StepLedger) -> Counts:
        sample, setup = self.sample, self.sample.setup
        bus, work_dir = Bus(HOST, ledger, dry=True), setup.runtime.work_dir
        setup = replace(setup, runtime=Runtime(peers, bus, Timers(), Console(False), work_dir))
        loader, _ = self.strategy.loader(setup, self.extras, self.chosen.get(peers.rank))
        total: Counts = defaultdict(float, stored=loader.features.home.stored_bytes)
        filled = Counter[str]()
        for epoch in range(sample.epochs):
            steps = setup.sampling.steps(epoch)
            later = setup.epochs - sample.epochs if epoch == sample.epochs - 1 else 0
            with loader.features.epoch(epoch):
                for number, weight in sample.steps.items():
                    start = time.thread_time()
                    with ledger.step() as moved:
                        batch = loader.plan(steps[number], Access.TRAIN)
                    moved.update(batch.traffic(), rows=rows_read(batch.blocks))
                    moved["host/blocks"] += setup.task.label_bytes * len(batch.seeds)
                    spent = {**moved, "seconds": time.thread_time() - start}
                    add(total, spent, weight * (1 + later) / setup.epochs)
            # A scheduled cache is filled for the epoch after, which the last epoch does not have.
            refills = max(0, later - 1) if epoch else 0
            add(total, ledger.read() - filled, (1 + refills) / setup.epochs)
            filled = ledger.read()
        total["thread"] = time.thread_time()
        return total


def rows_read(blocks: list[Block]) -> int:
    """The measure of a batch's size that its computation is taken to follow."""
    return sum(len(ids) for block in blocks for ids in block.sources.values())

"""Takes some ranks' real loaders through some steps, and adds up what their plans would move."""

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch

from quietgnn.comm.bus import Bus
from quietgnn.comm.runtime import Runtime
from quietgnn.kernels.memory import HOST
from quietgnn.loader.extras import Extras
from quietgnn.loader.loader import BatchLoader
from quietgnn.parallel.sampled import Sampled
from quietgnn.parallel.setup import Setup
from quietgnn.planner.forecast import Cluster, Counts, add_counts
from quietgnn.planner.rehearsal import Rendezvous, StepLedger, ThreadPeers
from quietgnn.planner.sample import Sample, evenly_spaced
from quietgnn.planner.stored import Summands, rehearse_pass
from quietgnn.sampling.block import Block
from quietgnn.sampling.schedule import Step
from quietgnn.sampling.seeding import Seeding
from quietgnn.store.base import Access
from quietgnn.store.cache.policy import Contents
from quietgnn.tracking.console import Console
from quietgnn.tracking.timers import Timers


class Walked(NamedTuple):
    """What a job would move, with the `rows` that it reads and the `seconds` that it spends."""

    epoch: Counts
    """The counts of a mean epoch, with its share of the pass's bytes, and the bytes `stored`."""
    validation: Counts
    one_off: Counts
    """The counts of the pass that stores sums, if the job has one."""


@dataclass(frozen=True)
class Walk:
    """A dry run of a sample of a job, with a thread for each of the sample's ranks."""

    strategy: Sampled
    sample: Sample
    extras: Extras
    """What the model asks of the loader."""
    cluster: Cluster
    cached: Mapping[int, Contents]
    """The rows that a fixed policy chose, by rank."""
    summands: Summands

    def run(self) -> Walked:
        """Return the counts of the sample's ranks, scaled up to all ranks."""
        sample, ranks = self.sample, self.cluster.ranks
        start = time.process_time()
        walks = self._walk_ranks()
        totals = Walked(Counts(float), Counts(float), Counts(float))
        # A rank that failed comes first, so that its error is raised and not a broken barrier.
        for walk in sorted(walks, key=_was_aborted):
            for total, counts in zip(totals, walk.result(), strict=True):
                add_counts(total, counts, ranks / len(walks))
        training = totals.epoch
        # What the ranks' own threads have not spent, their caches' threads have.
        process_seconds = (time.process_time() - start) * ranks / len(walks)
        cache_seconds = max(0, process_seconds - training.pop("thread_seconds"))
        training["seconds"] += (
            cache_seconds / sample.epochs * sample.represented_steps / len(sample.step_weights)
        )
        return totals

    def _walk_ranks(self) -> list[Future[Walked]]:
        """Walk each of the sample's ranks on a thread, and return when all have ended."""
        ranks = self.sample.ranks
        machines = [machine for machine in self.cluster.ranks_by_machine if machine]
        rendezvous = Rendezvous(ranks, machines)
        original_threads = torch.get_num_threads()
        torch.set_num_threads(1)  # An idle thread of the kernels would spin, and count as work.
        try:
            with ThreadPoolExecutor(len(ranks), "quietgnn-rehearsal") as pool:
                return [pool.submit(self._walk_rank, rendezvous, rank) for rank in ranks]
        finally:
            torch.set_num_threads(original_threads)

    def _walk_rank(self, rendezvous: Rendezvous, rank: int) -> Walked:
        """Return one rank's counts, or stop all ranks."""
        try:
            ledger = StepLedger()
            setup = self._dry_setup(ThreadPeers(rendezvous, rank, ledger), ledger)
            one_off = rehearse_pass(self.strategy, setup, self.extras, self.summands)
            loader, _ = self.strategy.loader(setup, self.extras, self.cached.get(rank))
            training = self._walk_training(setup, loader, ledger)
            validation = self._walk_validation(setup, loader, ledger)
            training["thread_seconds"] = time.thread_time()
            return Walked(training, validation, Counts(float, one_off))
        except BaseException:
            rendezvous.abort()
            raise

    def _dry_setup(self, peers: ThreadPeers, ledger: StepLedger) -> Setup:
        """Return the sample's setup for one rank, with a bus that only counts."""
        setup = self.sample.setup
        runtime = Runtime(
            peers=peers,
            bus=Bus(HOST, ledger, dry=True),
            timers=Timers(),
            console=Console(enabled=False),
            work_dir=setup.runtime.work_dir,
            wire=setup.runtime.wire,
        )
        return replace(setup, runtime=runtime)

    def _walk_training(self, setup: Setup, loader: BatchLoader, ledger: StepLedger) -> Counts:
        """Return one rank's counts of a mean epoch. The last walked epoch stands for the rest."""
        sample = self.sample
        counts: Counts = defaultdict(float, stored=loader.features.home.stored_bytes)
        earlier_fills = Counter[str]()
        for epoch in range(sample.epochs):
            steps = setup.sampling.steps(epoch)
            unwalked_epochs = setup.epochs - sample.epochs if epoch == sample.epochs - 1 else 0
            with loader.features.epoch(epoch):
                for number, weight in sample.step_weights.items():
                    step_counts = self._walk_step(loader, ledger, steps[number], eval_seeding=None)
                    add_counts(counts, step_counts, weight * (1 + unwalked_epochs) / setup.epochs)
            # A scheduled cache is filled for the epoch after, which the last epoch does not have.
            refills = max(0, unwalked_epochs - 1) if epoch > 0 else 0
            add_counts(counts, ledger.read() - earlier_fills, (1 + refills) / setup.epochs)
            earlier_fills = ledger.read()
        return counts

    def _walk_validation(self, setup: Setup, loader: BatchLoader, ledger: StepLedger) -> Counts:
        """Return one rank's counts of a pass over the validation set, from a few of its steps."""
        counts = Counts(float)
        seeding = setup.task.seeding("validation")
        steps = setup.sampling.evaluation(setup.task.seeds("validation"), seeding)
        taken = evenly_spaced(len(steps), self.sample.validation_steps)
        for number in taken:
            step_counts = self._walk_step(loader, ledger, steps[number], seeding)
            add_counts(counts, step_counts, len(steps) / len(taken))
        return counts

    def _walk_step(
        self, loader: BatchLoader, ledger: StepLedger, step: Step, eval_seeding: Seeding | None
    ) -> Mapping[str, float]:
        """Plan one batch, and return what it would move, its `rows`, and the `seconds` it took.

        Without `eval_seeding`, it is a batch of training.
        """
        start = time.thread_time()
        access = Access.READ if eval_seeding else Access.TRAIN
        with ledger.step() as counts:
            batch = loader.plan(step, access, eval_seeding)
        counts.update(batch.traffic(), rows=rows_read(batch.blocks))
        for node_type, ids in batch.blocks[0].sources.items():
            positions = batch.positions.get(node_type)
            distinct = ids if positions is None else positions.unique()
            counts[f"fetches/reads/{node_type}"] += len(distinct)
        counts["host/blocks"] += self.sample.setup.task.label_bytes * len(batch.seeds)
        return {**counts, "seconds": time.thread_time() - start}


def _was_aborted(walk: Future[Walked]) -> bool:
    """Tell whether a rank's walk ended only because another rank's failed."""
    return isinstance(walk.exception(), threading.BrokenBarrierError)


def rows_read(blocks: list[Block]) -> int:
    """Count the source rows of all blocks. A batch's computation is taken to be proportional."""
    return sum(len(ids) for block in blocks for ids in block.sources.values())

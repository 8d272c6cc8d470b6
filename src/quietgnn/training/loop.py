"""The training loop. It knows no task, cache, model or algorithm by name."""

import math
import resource
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from quietgnn.comm.runtime import Runtime
from quietgnn.errors import QuietGNNError
from quietgnn.loader.source import LoadedBatch
from quietgnn.parallel.algorithm import Algorithm
from quietgnn.tasks.base import Task
from quietgnn.tasks.metrics import Scores
from quietgnn.training.dense import DenseOptimizer
from quietgnn.training.evaluation import Evaluator
from quietgnn.training.progress import Partial, Progress, Record


class Snapshot(NamedTuple):
    """A model as it once was: its dense parameters, and the embeddings that this rank owns."""

    dense: dict[str, Tensor]
    rows: dict[str, Tensor]


class _Moment(NamedTuple):
    """The clock, and the bytes that the kernel has read from disks for this process."""

    seconds: float
    read_bytes: int

    @classmethod
    def now(cls) -> "_Moment":
        blocks = resource.getrusage(resource.RUSAGE_SELF).ru_inblock
        return cls(time.perf_counter(), 512 * blocks)


class Hooks:
    """What the loop tells and asks whoever runs it. The hooks of this base class do nothing."""

    def stopping(self) -> bool:
        """Tell whether this rank has been asked to stop."""
        return False

    def after_epoch(self) -> None:
        """React to an epoch that has been trained and validated. Collective."""

    def stop(self) -> None:
        """End the run by raising, between two steps, as some rank is stopping. Collective."""


_NO_HOOKS = Hooks()


def not_finite(steps: str, epoch: int) -> QuietGNNError:
    """Return the error that ends a run which has diverged. `steps` says where in the epoch."""
    return QuietGNNError(
        f"The loss or its gradient is NaN or infinite {steps} of epoch {epoch + 1}, and was not "
        "applied. Lower train.lr or train.sparse_lr."
    )


class Trainer:
    """Trains a model on a task. Every method is collective, and returns the same on every rank."""

    def __init__(
        self, task: Task, algorithm: Algorithm, optimizer: DenseOptimizer, runtime: Runtime
    ) -> None:
        self.task, self.algorithm, self.optimizer = task, algorithm, optimizer
        self.model, self.loader, self.runtime = algorithm.model, algorithm.loader, runtime
        self.evaluator = Evaluator(algorithm, task, runtime)
        self._validator: Evaluator | None = None
        self.progress = Progress()
        self.best: Snapshot | None = None
        """The best epoch's model, once training has moved on from it."""

    def fit(
        self, epochs: int, metric: str | None, hooks: Hooks = _NO_HOOKS, patience: int | None = None
    ) -> None:
        """Train on from `progress`, and end with the model that validated best.

        Args:
            epochs: The number of epochs in all, including those that are done.
            metric: The metric that picks the best epoch. With None, nothing is validated.
            hooks: Called after each epoch, and asked whether to stop.
            patience: Stop after this many epochs without a better score.
        """
        progress, peers, metrics = self.progress, self.runtime.peers, self.task.metrics
        first_epoch = len(progress.epochs)
        while not progress.finished(epochs, patience):
            epoch = len(progress.epochs)
            counts_so_far = peers.ledger.read()
            self.loader.scale_lr(self.optimizer.schedule(progress.scores(metric, metrics)))
            if metric and self.best is None and progress.best_epoch is not None:
                self.best = self._snapshot()
            counts_before = peers.ledger.read()
            if epoch == first_epoch:
                # Filling the caches counts towards this epoch. The set-up's control bytes do not.
                counts_before -= Counter(
                    {k: n for k, n in counts_so_far.items() if not k.endswith("/control")}
                )
                if stored := self.algorithm.details.get("stored"):  # So does storing sums.
                    progress.partial.add_phase("store", stored["seconds"])
            record = self.train_epoch(epoch, counts_before, hooks)
            scores: Scores = {}
            if metric:
                self.task.adapt(self.evaluator)
                scores = self.validator(record).scores("validation", metric)
            if progress.finish_epoch(record, scores, metric, metrics):
                self.best = None
            hooks.after_epoch()
            if not progress.finished(epochs, patience) and any(peers.share(hooks.stopping())):
                hooks.stop()
        if self.best is not None:
            self._restore(self.best)

    def validator(self, record: Record) -> Evaluator:
        """Return the evaluator that validates after an epoch, given the epoch's record."""
        if self._validator is None:
            self._validator = replace(
                self.evaluator, task=self.task.for_validation(record["seeds"])
            )
        return self._validator

    def train_epoch(self, epoch: int, before: Counter[str], hooks: Hooks = _NO_HOOKS) -> Record:
        """Train an epoch, or what is left of it, and return its record.

        The record counts the bytes that have moved since the ledger read `before`.
        """
        so_far = self.progress.partial
        self.model.train()
        self.runtime.timers.take()
        start = _Moment.now()
        with self.loader.training(epoch, so_far.steps) as batches:
            num_steps = so_far.steps + batches.length
            items = self.runtime.console.track(batches.items, f"Epoch {epoch + 1}", batches.length)
            for batch in items:
                last = so_far.steps + 1 == num_steps
                loss_sum, stopping = self.step(batch, epoch, so_far.steps, hooks.stopping(), last)
                so_far.loss_sum += loss_sum
                so_far.seeds += batch.global_size
                so_far.steps += 1
                if stopping and not last:
                    self._add_time_and_traffic(start, before)
                    self._average_statistics()
                    hooks.stop()
        self._add_time_and_traffic(start, before)
        self._average_statistics()
        self.progress.partial = Partial()
        traffic = self.runtime.peers.ledger.total([so_far.counts])
        return {
            "loss": so_far.loss_sum / so_far.seeds,
            "lr": self.optimizer.lr,
            "seconds": so_far.seconds,
            "steps": so_far.steps,
            "seeds": so_far.seeds,
            "phases": so_far.phases,
            "bytes": traffic.bytes,
            "hit_rates": traffic.hit_rates,
            "fetches": traffic.fetches,
            "system": {"read_bytes": so_far.read_bytes},
        }

    def backward(self, batch: LoadedBatch) -> Tensor:
        """Leave this rank's share of the gradients in the model, and return that of the loss."""
        head = self.algorithm.head
        outputs = self.algorithm.forward(batch, False)
        # In this thread, so that timed phases nest, and collectives keep their order.
        with (
            self.runtime.timers.phase("backward"),
            torch.autograd.set_multithreading_enabled(False),
        ):
            loss = self.task.loss_sum(head(outputs, batch.pairs), batch.seeds)
            loss = head.regularized(loss, outputs, batch.pairs) / batch.global_size
            loss.backward()
        return loss

    def gradients(self, batch: LoadedBatch, stopping: bool = False) -> tuple[float, bool]:
        """Leave the whole batch's gradients in the model.

        Returns the mean loss of all ranks' seeds, and whether any rank is `stopping`.
        """
        loss = self.backward(batch)
        with self.runtime.timers.phase("all_reduce"):
            return self.optimizer.synchronize(loss, stopping)

    def step(
        self, batch: LoadedBatch, epoch: int, step: int, stopping: bool = False, last: bool = False
    ) -> tuple[float, bool]:
        """Take one step. Return the summed loss of all ranks' seeds, and whether any is stopping.

        `last` tells whether the step ends its epoch.
        """
        mean_loss, stopping = self.gradients(batch, stopping)
        if math.isnan(mean_loss):
            raise not_finite(f"at step {step + 1}", epoch)
        with self.runtime.timers.phase("optimizer"):
            self.optimizer.step()
        self.loader.step(batch)
        return mean_loss * batch.global_size, stopping

    @property
    def rank_state_kind(self) -> list[object]:
        """The settings that a resumed run must share with this one, to take up `rank_state`."""
        wire = self.runtime.wire
        return [wire.dense, wire.rank, self.optimizer.all_reduce.ranks]

    def rank_state(self) -> dict[str, Tensor]:
        """Return what differs between the ranks' dense optimizers, such as their residuals."""
        return dict(self.optimizer.all_reduce.state)

    def load_rank_state(self, state: Mapping[str, Tensor]) -> None:
        """Take up what `rank_state` has returned on this rank."""
        self.optimizer.all_reduce.state.update(state)

    def _add_time_and_traffic(self, start: _Moment, before: Counter[str]) -> None:
        """Add all ranks' time and traffic to the epoch's. A phase's time is the ranks' mean."""
        peers = self.runtime.peers
        so_far = self.progress.partial
        phase_seconds = self.runtime.timers.take()  # First, as it waits for the device.
        end = _Moment.now()
        elapsed = end.seconds - start.seconds, end.read_bytes - start.read_bytes
        local = [*elapsed, phase_seconds, peers.ledger.read() - before]
        seconds, read_bytes, phases_by_rank, readings = zip(*peers.share(local), strict=True)
        so_far.seconds += max(seconds)
        so_far.read_bytes += sum(read_bytes)
        so_far.counts = dict(peers.ledger.total([so_far.counts, *readings]).counts)
        for phases in phases_by_rank:
            for name, spent in phases.items():
                so_far.phases[name] = so_far.phases.get(name, 0) + spent / peers.size

    def _average_statistics(self) -> None:
        """Give all ranks the mean of their running statistics, so that they are one model."""
        peers = self.runtime.peers
        for buffer in self.algorithm.statistics:
            total = buffer.to(torch.float64, copy=True).contiguous()  # A constant then stays exact.
            peers.all_reduce(total, "control")
            buffer.copy_(total / peers.size)

    def _snapshot(self) -> Snapshot:
        """Return a copy of the dense parameters, and of the embeddings that this rank owns."""
        dense = {name: tensor.clone() for name, tensor in self.model.state_dict().items()}
        rows = {name: shard.values.clone() for name, shard in self.loader.owned().items()}
        return Snapshot(dense, rows)

    def _restore(self, snapshot: Snapshot) -> None:
        self.model.load_state_dict(snapshot.dense)
        with self.loader.rewriting() as owned:
            for name, shard in owned.items():
                shard.values.copy_(snapshot.rows[name])

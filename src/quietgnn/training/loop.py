"""The training loop. It knows no cache, model or algorithm by name."""

import math
import time
from collections import Counter
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from quietgnn.errors import QuietGNNError
from quietgnn.graph.graph import Graph
from quietgnn.parallel.algorithm import Algorithm, Batch, Runtime
from quietgnn.training.dense import DenseOptimizer
from quietgnn.training.objective import Objective

Record = dict[str, Any]


@dataclass(frozen=True)
class Fit:
    epochs: list[Record]
    best_epoch: int
    """The index of the epoch whose model is in place: the last, if nothing was validated."""


class Trainer:
    """Every method is collective, and returns the same on every rank."""

    def __init__(
        self, graph: Graph, algorithm: Algorithm, runtime: Runtime, lr: float, weight_decay: float
    ) -> None:
        self.graph = graph
        self.algorithm = algorithm
        self.runtime = runtime
        self.objective = Objective(graph.task, runtime.link)
        self.optimizer = DenseOptimizer(algorithm.model, lr, weight_decay, algorithm.gradient_peers)

    def fit(self, epochs: int, validate: bool, on_epoch: Callable[[int, Record], None]) -> Fit:
        """Train, and end with the model of the best validation epoch."""
        records = []
        best_epoch, best_accuracy, best_state = epochs - 1, -math.inf, None
        # Filling caches is part of the first epoch. The rest of the set-up is not.
        set_up = self.runtime.peers.ledger.read()
        before = Counter({key: n for key, n in set_up.items() if key.endswith("/control")})
        for epoch in range(epochs):
            record = self.train_epoch(epoch, before)
            accuracy = self.accuracy(self.graph.split.validation) if validate else None
            if accuracy is not None and accuracy > best_accuracy:
                best_epoch, best_accuracy, best_state = epoch, accuracy, None
                if epoch < epochs - 1:
                    best_state = self.algorithm.snapshot()
            records.append({**record, "val_accuracy": accuracy})
            on_epoch(epoch, records[-1])
            before = self.runtime.peers.ledger.read()
        if best_state is not None:
            self.algorithm.restore(best_state)
        return Fit(records, best_epoch)

    def train_epoch(self, epoch: int, before: Counter[str]) -> Record:
        """The record counts the bytes that have moved since the ledger read `before`."""
        peers, timers = self.runtime.peers, self.runtime.timers
        self.algorithm.model.train()
        timers.take()
        start = time.perf_counter()
        loss_sum, seen = 0.0, 0
        with self.algorithm.training_batches(epoch) as batches:
            items = self.runtime.console.track(batches.items, f"Epoch {epoch + 1}", batches.count)
            for step, batch in enumerate(items):
                loss_sum += self.step(batch, epoch, step) * batch.global_size
                seen += batch.global_size

        own = [time.perf_counter() - start, timers.take(), peers.ledger.read() - before]
        seconds, phases, readings = zip(*peers.share(own), strict=True)
        traffic = peers.ledger.total(readings)
        return {
            "loss": loss_sum / seen,
            "seconds": max(seconds),
            "steps": batches.count,
            "seeds": seen,
            "phases": {
                name: sum(own.get(name, 0) for own in phases) / peers.size
                for name in dict.fromkeys(name for own in phases for name in own)
            },
            "bytes": traffic.bytes,
            "hit_rates": traffic.hit_rates,
            "fetches": traffic.fetches,
        }

    def gradients(self, batch: Batch) -> float:
        """Leave the whole batch's gradients in the model. Returns its mean loss, or NaN."""
        timers = self.runtime.timers
        logits = self.algorithm.forward(batch)
        # In this thread, so that timed phases nest, and collectives keep their order.
        with timers.phase("backward"), torch.autograd.set_multithreading_enabled(False):
            loss = self.objective.loss_sum(logits, batch.nodes) / batch.global_size
            loss.backward()
        with timers.phase("all_reduce"):
            return self.optimizer.synchronize(loss)

    def step(self, batch: Batch, epoch: int, step: int) -> float:
        """One update. Returns the mean loss over all ranks' nodes."""
        mean_loss = self.gradients(batch)
        if math.isnan(mean_loss):
            raise QuietGNNError(
                f"The loss or its gradient is NaN or infinite at step {step + 1} of epoch "
                f"{epoch + 1}, and was not applied. Lower train.lr or train.sparse_lr."
            )
        with self.runtime.timers.phase("optimizer"):
            self.optimizer.step()
        self.algorithm.update(batch)
        return mean_loss

    def infer(self, nodes: np.ndarray, description: str) -> Generator[tuple[np.ndarray, Tensor]]:
        """This rank's share of `nodes` with their logits, a batch at a time."""
        self.algorithm.model.eval()
        with self.algorithm.evaluation_batches(nodes) as batches:
            for batch in self.runtime.console.track(batches.items, description, batches.count):
                with torch.no_grad():
                    logits = self.algorithm.forward(batch)
                yield batch.nodes, logits

    def accuracy(self, nodes: np.ndarray) -> float | None:
        """Micro-F1 on multi-label data. None if there are no nodes."""
        if len(nodes) == 0:
            return None
        own = sum(self.objective.agreement(x, ids) for ids, x in self.infer(nodes, "Evaluating"))
        agreed, total = np.sum(self.runtime.peers.share(np.asarray(own).tolist()), axis=0)
        return float(agreed / total) if total else 1.0

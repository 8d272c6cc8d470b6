"""Runs a model on seeds without training it."""

from contextlib import closing
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import torch

from quietgnn.graph.artifacts import replacing, save_chunks
from quietgnn.models.network import Head
from quietgnn.parallel.algorithm import Algorithm
from quietgnn.runtime import Runtime
from quietgnn.sampling.seeding import NodeSeeding, Seeding
from quietgnn.tasks.base import Answers, Task
from quietgnn.tasks.metrics import Scores


@dataclass(frozen=True)
class Evaluator:
    """Every method is collective."""

    algorithm: Algorithm
    task: Task
    runtime: Runtime

    @property
    def head(self) -> Head:
        return self.algorithm.head

    def scores(self, split: str, metric: str) -> Scores:
        if len(self.task.seeds(split)) == 0:
            return dict.fromkeys(self.task.metrics)
        return self.task.scores(self, split, metric)

    def write_predictions(self, path: Path) -> None:
        self.task.write_predictions(self, path)

    def write_representations(self, node_type: str, count: int, path: Path) -> None:
        """A row for each of its nodes, in their order. For a process on its own.

        Where edges are predicted, those are what the head reads, and else the last hidden values.
        """
        hidden = self.task.target.edges is None
        batches = self.answers(np.arange(count), NodeSeeding(node_type), hidden)
        with closing(batches), replacing(path) as draft:
            chunks = (self.runtime.bus.to_host(rows, "control").numpy() for _, rows in batches)
            first = next(chunks)
            save_chunks(draft, (count, first.shape[1]), first.dtype, chain([first], chunks))

    def answers(self, seeds: np.ndarray, seeding: Seeding, hidden: bool = False) -> Answers:
        self.algorithm.model.eval()
        with self.algorithm.loader.evaluation(seeds, seeding) as batches:
            for batch in self.runtime.console.track(batches.items, "Evaluating", batches.length):
                with torch.no_grad():
                    values = self.head(self.algorithm.forward(batch, hidden), batch.pairs)
                yield batch.seeds, values

"""Runs a model on seeds without training it."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from quietgnn.graph.artifacts import replacing, save_chunks
from quietgnn.parallel.algorithm import Algorithm
from quietgnn.runtime import Runtime
from quietgnn.tasks.base import Task
from quietgnn.tasks.metrics import Scores


@dataclass(frozen=True)
class Evaluator:
    """Every method is collective."""

    algorithm: Algorithm
    task: Task
    runtime: Runtime

    def scores(self, split: str, metric: str) -> Scores:
        if len(self.task.seeds(split)) == 0:
            return dict.fromkeys(self.task.metrics)
        with closing(self._infer(split, "Evaluating")) as answers:
            return self.task.scores(answers, metric)

    def write_predictions(self, path: Path) -> None:
        with closing(self._infer(None, "Predicting")) as answers:
            self.task.write_predictions(answers, path)

    def write_representations(self, path: Path) -> None:
        """A row for each row of the predictions, in their order. For a process on its own."""
        count, batches = len(self.task.seeds(None)), self._infer(None, "Representing", hidden=True)
        with closing(batches), replacing(path) as draft:
            chunks = (self.runtime.bus.to_host(rows, "control").numpy() for _, rows in batches)
            first = next(chunks)
            save_chunks(draft, (count, first.shape[1]), first.dtype, chain([first], chunks))

    def _infer(
        self, split: str | None, description: str, hidden: bool = False
    ) -> Generator[tuple[np.ndarray, Tensor]]:
        self.algorithm.model.eval()
        with self.algorithm.loader.evaluation(self.task.seeds(split)) as batches:
            for batch in self.runtime.console.track(batches.items, description, batches.length):
                with torch.no_grad():
                    values = self.algorithm.forward(batch, hidden)
                yield batch.seeds, values

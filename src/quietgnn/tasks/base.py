"""What the loop, the loader and the model are told of what is being learned."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from quietgnn.tasks.metrics import Scores

Answers = Iterable[tuple[np.ndarray, Tensor]]
"""This rank's seeds with the model's outputs, batch by batch. All ranks have as many batches."""


class Task(ABC):
    outputs: int
    """The width of the model's head."""
    metrics: Mapping[str, str]
    """By key, the name that people read. The first is defined for any seeds."""

    @abstractmethod
    def seeds(self, split: str | None) -> np.ndarray:
        """Of train, validation or test. With None, all that can be predicted."""

    @abstractmethod
    def loss_sum(self, outputs: Tensor, seeds: np.ndarray) -> Tensor: ...

    @abstractmethod
    def choose_metric(self, choice: str) -> str:
        """The one that picks the best epoch, given `train.metric`."""

    @abstractmethod
    def scores(self, answers: Answers, metric: str) -> Scores:
        """The same on every rank. Those that are undefined, or not taken, are None. Collective."""

    @abstractmethod
    def warn_if_trivial(self, scores: Scores, seeds: np.ndarray, metric: str) -> None:
        """Tell the user if a constant answer would score as well."""

    @abstractmethod
    def write_predictions(self, answers: Answers, path: Path) -> None:
        """Collective. Rank 0 writes it and its companions, which appear only when whole."""

    @abstractmethod
    def details(self) -> dict[str, Any]:
        """For the summary."""

"""The loss and the decisions of single-label and multi-label classification."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from quietgnn.comm.host import HostLink
from quietgnn.graph.graph import Task


class Objective:
    def __init__(self, task: Task, link: HostLink) -> None:
        self._task = task
        self._link = link

    def loss_sum(self, logits: Tensor, nodes: np.ndarray) -> Tensor:
        """Summed over `nodes`. A multi-label node's loss is its mean over the classes."""
        labels = self._link.to_device(torch.from_numpy(self._task.labels[nodes]), "blocks")
        if not self._task.multi_label:
            return functional.cross_entropy(logits, labels.long(), reduction="sum")
        total = functional.binary_cross_entropy_with_logits(logits, labels.float(), reduction="sum")
        return total / logits.shape[1]

    def decide(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        """The predictions, shaped like the labels, and the probability of each, on the host."""
        if self._task.multi_label:
            scores = self._link.to_host(logits.sigmoid(), "control")
            return (scores > 0.5).to(torch.int8), scores
        scores, classes = logits.softmax(1).max(1)
        return self._link.to_host(classes.int(), "control"), self._link.to_host(scores, "control")

    def agreement(self, logits: Tensor, nodes: np.ndarray) -> np.ndarray:
        """A numerator and a denominator whose sums over batches give accuracy, or micro-F1."""
        predicted, labels = self.decide(logits)[0].numpy(), self._task.labels[nodes]
        if self._task.multi_label:
            return np.array([2 * (predicted & labels).sum(), predicted.sum() + labels.sum()])
        return np.array([(predicted == labels).sum(), len(nodes)])

"""The loss and the decisions of single-label and multi-label classification."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from quietgnn.comm.bus import Bus
from quietgnn.errors import QuietGNNError
from quietgnn.graph.graph import Target
from quietgnn.tasks.metrics import class_counts

_LOPSIDED = 0.9
"""From this share of one class on, accuracy says little, and `auto` settings allow for it."""


class Objective:
    def __init__(
        self, target: Target, bus: Bus, class_weights: str | bool | Sequence[float] = "none"
    ) -> None:
        self.target, self._bus = target, bus
        self._trained = target.labels[target.split.train] if target.split else target.labels[:0]
        self.counts = class_counts(self._trained, len(target.class_names))
        """Among the training nodes."""
        self.weights = self._choose_weights(class_weights)
        self._weights = None
        if self.weights is not None:
            self._weights = bus.to_device(torch.tensor(self.weights).float(), "control")

    @property
    def lopsided(self) -> bool:
        return not self.target.multi_label and bool(
            self.counts.max() >= _LOPSIDED * len(self._trained) > 0
        )

    @property
    def ranked_classes(self) -> np.ndarray:
        """Those that ROC-AUC and PR-AUC are taken for: of two, the rarer."""
        if len(self.counts) == 2 and not self.target.multi_label:
            return np.array([int(self.counts[1] <= self.counts[0])])
        return np.arange(len(self.counts))

    def metric(self, choice: str) -> str:
        if choice != "auto":
            return choice
        return ("pr_auc" if len(self.counts) == 2 else "macro_f1") if self.lopsided else "accuracy"

    def loss_sum(self, logits: Tensor, nodes: np.ndarray) -> Tensor:
        """Summed over `nodes`. A multi-label node's loss is its mean over the classes."""
        labels = self._bus.to_device(torch.from_numpy(self.target.labels[nodes]), "blocks")
        if not self.target.multi_label:
            return functional.cross_entropy(logits, labels.long(), self._weights, reduction="sum")
        total = functional.binary_cross_entropy_with_logits(
            logits, labels.float(), reduction="sum", pos_weight=self._weights
        )
        return total / logits.shape[1]

    def decide(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        """The predictions, shaped like the labels, and the probability of each, on the host."""
        if self.target.multi_label:
            scores = self._bus.to_host(logits.sigmoid(), "control")
            return (scores > 0.5).to(torch.int8), scores
        scores, classes = logits.softmax(1).max(1)
        return self._bus.to_host(classes.int(), "control"), self._bus.to_host(scores, "control")

    def ranking(self, logits: Tensor) -> Tensor:
        """On the host, [nodes, ranked classes]: what orders nodes as their probabilities do."""
        scores = logits if self.target.multi_label else logits.log_softmax(1)
        return self._bus.to_host(scores, "control")[:, self.ranked_classes]

    def _choose_weights(self, choice: str | bool | Sequence[float]) -> np.ndarray | None:
        """With one class a node, a training node's mean weight is 1."""
        counts, total = np.maximum(self.counts, 1), len(self._trained)
        if choice in ("balanced", True) or (choice == "auto" and self.lopsided):
            weights = (np.maximum(total - counts, 1) if self.target.multi_label else total) / counts
        elif isinstance(choice, str | bool):
            return None
        elif len(weights := np.array(choice, float)) != len(counts):
            raise QuietGNNError(
                f"train.class_weights has {len(weights)} entries, but there are {len(counts)} "
                f"classes: {', '.join(self.target.class_names)[:300]}."
            )
        return weights if self.target.multi_label else weights * total / (weights @ counts)

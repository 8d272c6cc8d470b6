"""Runs a model on nodes without training it, and scores what it says."""

from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from quietgnn.parallel.algorithm import Algorithm, Batch, Runtime
from quietgnn.tasks.classification import Objective
from quietgnn.tasks.metrics import (
    METRICS,
    RANKING_METRICS,
    Scores,
    class_counts,
    decision_scores,
    ranking_scores,
    tally,
)

_FEW_CLASSES = 8
"""Ranking brings every node's scores to one rank. With more classes, it must be asked for."""


@dataclass(frozen=True)
class Evaluator:
    """Every method is collective."""

    algorithm: Algorithm
    objective: Objective
    runtime: Runtime

    def infer(
        self, nodes: np.ndarray, description: str, output: Callable[[Batch], Tensor] | None = None
    ) -> Generator[tuple[np.ndarray, Tensor]]:
        """This rank's share of `nodes` with their logits, or another `output`, batch by batch."""
        self.algorithm.model.eval()
        with self.algorithm.evaluation_batches(nodes) as batches:
            for batch in self.runtime.console.track(batches.items, description, batches.count):
                with torch.no_grad():
                    values = (output or self.algorithm.forward)(batch)
                yield batch.nodes, values

    def scores(self, nodes: np.ndarray, metric: str) -> Scores:
        """The same on every rank. Those that are undefined, or were not taken, are None."""
        scores: Scores = dict.fromkeys(METRICS)
        if len(nodes) == 0:
            return scores
        objective, peers = self.objective, self.runtime.peers
        labels, classes = objective.target.labels, len(objective.counts)
        ranking = metric in RANKING_METRICS or classes <= _FEW_CLASSES
        tallies, ranked = np.zeros((3, classes), np.int64), []
        with closing(self.infer(nodes, "Evaluating")) as batches:
            for ids, logits in batches:
                tallies += tally(objective.decide(logits)[0].numpy(), labels[ids], classes)
                if ranking:
                    ranked.append(torch.stack([objective.ranking(logits), self._truths(ids)], 1))
        if ranking and len(whole := peers.gather(torch.cat(ranked), "control").numpy()):
            scores |= ranking_scores(whole[:, 0], whole[:, 1] > 0)
        shared = peers.share([tallies.tolist(), scores])
        return shared[0][1] | decision_scores(np.sum([own for own, _ in shared], axis=0))

    def constant_scores(self, nodes: np.ndarray) -> Scores:
        """Those of a model that always answers with the training nodes' majority."""
        objective = self.objective
        labels, counts = objective.target.labels[nodes], objective.counts
        true = class_counts(labels, len(counts))
        if objective.target.multi_label:
            assert objective.target.split is not None
            chosen = 2 * counts > len(objective.target.split.train)
        else:
            chosen = np.arange(len(counts)) == counts.argmax()
        ranked = true[objective.ranked_classes]
        areas: Scores = {
            "roc_auc": 0.5,
            "pr_auc": ranked.sum() / max(1, np.count_nonzero(ranked)) / len(nodes),
        }
        return areas | decision_scores(np.stack([chosen * true, chosen * len(nodes), true]))

    def _truths(self, nodes: np.ndarray) -> Tensor:
        labels = self.objective.target.labels[nodes]
        truths = labels if labels.ndim == 2 else labels[:, None] == self.objective.ranked_classes
        return torch.from_numpy(truths).float()

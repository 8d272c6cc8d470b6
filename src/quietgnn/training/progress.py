"""How far a run has come. With the learned values, this is all that resuming needs."""

from dataclasses import dataclass, field
from typing import Any

from quietgnn.tasks.metrics import Scores

Record = dict[str, Any]


@dataclass
class Partial:
    """What the steps taken so far in an epoch add up to, over all ranks."""

    steps: int = 0
    seeds: int = 0
    loss_sum: float = 0.0
    seconds: float = 0.0
    phases: dict[str, float] = field(default_factory=dict)
    counts: dict[str, int] = field(default_factory=dict)
    """As the ledger has them."""


@dataclass
class Progress:
    """It is the same on every rank, and survives JSON."""

    epochs: list[Record] = field(default_factory=list)
    best_epoch: int | None = None
    """The last, if nothing is validated."""
    partial: Partial = field(default_factory=Partial)

    def finish_epoch(self, record: Record, scores: Scores, metric: str | None) -> bool:
        """Returns whether it is the best so far. Where `metric` is undefined, the first decides."""
        self.epochs.append(record | {f"val_{name}": score for name, score in scores.items()})
        key = f"val_{next(iter(scores)) if scores.get(metric or '') is None else metric}"
        score = self.epochs[-1][key]
        best = None if self.best_epoch is None else self.epochs[self.best_epoch].get(key)
        if improved := score is None or best is None or score > best:
            self.best_epoch = len(self.epochs) - 1
        return bool(improved)

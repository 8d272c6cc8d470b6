"""How far a run has come. With the learned values, this is all that resuming needs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from quietgnn.tasks.metrics import Metric, Scores

Record = dict[str, Any]


@dataclass
class Partial:
    """What the steps taken so far in an epoch add up to, over all ranks."""

    steps: int = 0
    seeds: int = 0
    loss_sum: float = 0.0
    seconds: float = 0.0
    read_bytes: int = 0
    """What the disks have delivered to the ranks, by the kernel's count, mapped files included."""
    phases: dict[str, float] = field(default_factory=dict)
    counts: dict[str, int] = field(default_factory=dict)
    """The traffic so far, by the ledger's keys."""

    def add_phase(self, name: str, seconds: float) -> None:
        """Count work that all ranks did before the steps, and that the steps depend on."""
        self.seconds += seconds
        self.phases[name] = self.phases.get(name, 0) + seconds


@dataclass
class Progress:
    """The finished epochs and the current one. All ranks have the same, and it survives JSON."""

    epochs: list[Record] = field(default_factory=list)
    best_epoch: int | None = None
    """The epoch that validated best, or the last one if nothing is validated."""
    partial: Partial = field(default_factory=Partial)

    def finish_epoch(
        self, record: Record, scores: Scores, metric: str | None, metrics: Mapping[str, Metric]
    ) -> bool:
        """Add an epoch's record and validation scores, and tell whether it is the best so far."""
        self.epochs.append(record | {f"val_{name}": scores.get(name) for name in metrics})
        history = self.scores(metric, metrics)
        best = None if self.best_epoch is None else history[self.best_epoch]
        improved = history[-1] is None or best is None or history[-1] > best
        if improved:
            self.best_epoch = len(self.epochs) - 1
        return bool(improved)

    def scores(self, metric: str | None, metrics: Mapping[str, Metric]) -> list[float | None]:
        """Return each epoch's validation score, with the sign that makes higher better.

        If any epoch lacks `metric`, the first validated metric stands in for it.
        """
        last_epoch = self.epochs[-1] if self.epochs else {}
        key = f"val_{metric}"
        if last_epoch.get(key) is None or not all(key in epoch for epoch in self.epochs):
            key = next((name for name in last_epoch if name.startswith("val_")), key)
        values = (epoch.get(key) for epoch in self.epochs)
        return [value and metrics[key.removeprefix("val_")].signed_score(value) for value in values]

    def finished(self, epochs: int, patience: int | None) -> bool:
        """Tell whether all `epochs` are done, or the last `patience` have brought no gain."""
        since_best = len(self.epochs) - 1 - (self.best_epoch or 0)
        return len(self.epochs) >= epochs or (patience is not None and since_best >= patience)

"""`train.sync_every`: each rank steps by its own gradients, and the ranks average now and then.

This is local SGD (Stich, ICLR 2019) with any optimizer, whose moments stay on their rank. What
travels is the change in the dense parameters, so the all-reduce's codec and its error feedback
treat it as they would a gradient. Learned rows are updated on their owners at every step.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from quietgnn.loader.source import LoadedBatch
from quietgnn.training.loop import Trainer, not_finite

_MOMENTS_PREFIX = "moments/"
_WARM_UP_WINDOWS = 2
"""The learning rate rises from zero over so many exchanges. At full length, the first steps of a
random model lead the ranks so far apart that their mean is poor. It was chosen on validation."""


@dataclass
class _LocalWindow:
    """What one rank has done since the last exchange."""

    start: list[Tensor]
    """The parameters that all ranks had then."""
    first_step: int
    seeds: int = 0
    all_seeds: int = 0
    """The number of seeds that all ranks have had together."""
    loss_sum: float = 0.0
    """The loss of this rank's seeds, which is NaN from the first value that was not finite."""


class LocalTrainer(Trainer):
    """A trainer whose ranks exchange once in `exchange_period` steps, and at an epoch's end."""

    _window: _LocalWindow | None = None

    def step(
        self, batch: LoadedBatch, epoch: int, step: int, stopping: bool = False, last: bool = False
    ) -> tuple[float, bool]:
        """Take one step. Unless it ends with an exchange, it reports no loss and no stop."""
        if self._window is None:
            self._window = _LocalWindow(
                [x.detach().clone() for x in self.optimizer.parameters], step
            )
        window = self._window
        number = 1 + step + sum(record["steps"] for record in self.progress.epochs)
        warm_up = min(1.0, number / (_WARM_UP_WINDOWS * self.algorithm.exchange_period))
        self._step_alone(batch, window, warm_up)
        if (step + 1) % self.algorithm.exchange_period and not last:
            return 0.0, False
        self._window = None
        with self.runtime.timers.phase("all_reduce"):
            mean_loss, stopping = self._exchange(window, stopping)
        if math.isnan(mean_loss):
            raise not_finite(f"in steps {window.first_step + 1} to {step + 1}", epoch)
        return mean_loss * window.all_seeds, stopping

    def _step_alone(self, batch: LoadedBatch, window: _LocalWindow, lr_factor: float) -> None:
        """Step by the mean gradient of this rank's seeds, unless a value has not been finite."""
        loss, num_seeds = self.backward(batch), len(batch.seeds)
        window.seeds += num_seeds
        window.all_seeds += batch.global_size
        with self.runtime.timers.phase("optimizer"):
            window.loss_sum += self.optimizer.checked(loss) * batch.global_size
            failed = math.isnan(window.loss_sum)
            if num_seeds and not failed:
                self.optimizer.step(batch.global_size / num_seeds, lr_factor)
            else:
                self.optimizer.discard()
        if failed:
            self.loader.discard(batch)
        self.loader.step(batch)

    @torch.no_grad()
    def _exchange(self, window: _LocalWindow, stopping: bool) -> tuple[float, bool]:
        """Move all ranks by the mean of their changes, each weighed by its seeds. Collective.

        Returns the window's mean loss, and whether any rank is stopping.
        """
        optimizer = self.optimizer
        parts = list(zip(optimizer.parameters, optimizer.gradients, window.start, strict=True))
        if not math.isnan(window.loss_sum):
            for parameter, change, start in parts:
                torch.sub(parameter, start, out=change).mul_(window.seeds / window.all_seeds)
        loss_share = window.start[0].new_full((), window.loss_sum / window.all_seeds)
        outcome = optimizer.synchronize(loss_share, stopping)
        for parameter, mean_change, start in parts:
            torch.add(start, mean_change, out=parameter)
        optimizer.discard()
        return outcome

    @property
    def rank_state_kind(self) -> list[object]:
        return [*super().rank_state_kind, "local steps"]

    def rank_state(self) -> dict[str, Tensor]:
        # A rank that has had no seeds has no moments, and must still write its file.
        moments = {"steps": torch.tensor(0)} | self.optimizer.state_dict()
        return super().rank_state() | {_MOMENTS_PREFIX + key: x for key, x in moments.items()}

    def load_rank_state(self, state: Mapping[str, Tensor]) -> None:
        moments = {key: x for key, x in state.items() if key.startswith(_MOMENTS_PREFIX)}
        super().load_rank_state({key: x for key, x in state.items() if key not in moments})
        self.optimizer.load_state_dict(
            {key.removeprefix(_MOMENTS_PREFIX): x for key, x in moments.items()}
        )

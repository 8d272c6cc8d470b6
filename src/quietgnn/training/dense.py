"""The parameters that every rank holds a copy of: one all-reduce, and a torch optimizer."""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import ReduceLROnPlateau

from quietgnn.comm.peers import Peers
from quietgnn.comm.wire.wire import Wire
from quietgnn.parallel.algorithm import EXTRA_WORDS

_CHECKPOINT_NAMES = {"exp_avg": "mean", "exp_avg_sq": "square"}
"""The names that a checkpoint gives the optimizer's state, where they differ from torch's."""


def follows_metric(scheduler: type | None) -> bool:
    """Tell whether a class of scheduler steps by the validation score."""
    return isinstance(scheduler, type) and issubclass(scheduler, ReduceLROnPlateau)


class DenseOptimizer:
    """Sums the dense gradients over the ranks, and steps a torch optimizer with them.

    All gradients lie in one buffer, followed by the wish to stop and the loss, so that a step takes
    one all-reduce. A parameter that a rank's batch does not reach has a gradient of zero there.
    """

    def __init__(
        self,
        model: nn.Module,
        optimizer: Callable[[list[nn.Parameter]], Optimizer],
        peers: Peers,
        scheduler: Callable[[Optimizer], Any] = lambda optimizer: None,
        clip_norm: float | None = None,
        wire: Wire | None = None,
    ) -> None:
        """Point the gradient of each trainable parameter into the shared buffer.

        Args:
            model: The model whose parameters are trained.
            optimizer: Makes the torch optimizer from the parameters.
            peers: The ranks that sum their gradients.
            scheduler: Makes a learning-rate scheduler from the optimizer, or returns None.
            clip_norm: The largest norm that the summed gradient may have.
            wire: Chooses the all-reduce.
        """
        self._peers, self._clip_norm = peers, clip_norm
        self._parameters = {name: x for name, x in model.named_parameters() if x.requires_grad}
        parameters = list(self._parameters.values())
        sizes = [parameter.numel() for parameter in parameters]
        self._flat = parameters[0].new_zeros(sum(sizes) + EXTRA_WORDS)
        parts = self._flat[:-EXTRA_WORDS].split(sizes)
        self.parameters = parameters
        self.gradients = list(map(Tensor.view_as, parts, parameters))
        """Each parameter's part of the buffer."""
        for parameter, gradient in zip(parameters, self.gradients, strict=True):
            parameter.grad = gradient
        self.all_reduce = (wire or Wire()).all_reduce(parameters, EXTRA_WORDS, peers.size)
        self._optimizer = optimizer(parameters)
        self._first_lr = self.lr
        self._scheduler = scheduler(self._optimizer)
        self._scheduled_epochs = 0

    @property
    def lr(self) -> float:
        """The current learning rate."""
        return float(self._optimizer.param_groups[0]["lr"])

    def schedule(self, scores: Sequence[float | None]) -> float:
        """Set the learning rate that follows epochs with these validation `scores`.

        Returns its ratio to the first rate. A resumed run replays the scores, so that a scheduler
        needs no saved state.
        """
        if self._scheduler:
            # Torch would warn that no step of the optimizer came before the replayed ones.
            with warnings.catch_warnings(action="ignore"):
                for score in scores[self._scheduled_epochs :]:
                    if not follows_metric(type(self._scheduler)):
                        self._scheduler.step()
                    elif score is not None:
                        self._scheduler.step(score)
        self._scheduled_epochs = len(scores)
        return self.lr / self._first_lr if self._first_lr else 1.0

    def synchronize(self, loss: Tensor, stopping: bool) -> tuple[float, bool]:
        """Sum the gradients and `loss` over the ranks. Collective.

        Returns the summed loss, and whether any rank is `stopping`. The loss is NaN if it or any
        gradient is not finite.
        """
        self._flat[-1] = loss.detach()
        if stopping:
            self._flat[-2].fill_(1)
        self.all_reduce(self._flat, self._peers)
        # One copy to the host. The buffer's sum is not finite if any of its entries is not.
        words = torch.cat([self._flat[-2:], self._flat.sum()[None]])
        num_stopping, total_loss, buffer_sum = words.tolist()
        if not math.isfinite(buffer_sum):
            total_loss = math.nan
        return total_loss, num_stopping > 0

    def checked(self, loss: Tensor) -> float:
        """Return this rank's `loss`, or NaN if it or any of this rank's gradients is not finite."""
        value, buffer_sum = torch.stack([loss.detach().float(), self._flat.sum()]).tolist()
        return value if math.isfinite(value + buffer_sum) else math.nan

    def step(self, gradient_factor: float = 1.0, lr_factor: float = 1.0) -> None:
        """Scale the gradients, clip them if asked to, update the parameters, and zero them.

        The learning rate is multiplied by `lr_factor` for this step alone.
        """
        if gradient_factor != 1:
            self._flat *= gradient_factor
        if self._clip_norm:
            nn.utils.clip_grad_norm_(self.parameters, self._clip_norm)
        groups = self._optimizer.param_groups
        scheduled_rates = [group["lr"] for group in groups]
        for group in groups:
            group["lr"] = lr_factor * group["lr"]
        self._optimizer.step()
        for group, rate in zip(groups, scheduled_rates, strict=True):
            group["lr"] = rate
        self.discard()

    def discard(self) -> None:
        """Zero the gradients, without applying them."""
        self._flat.zero_()

    def state_dict(self) -> dict[str, Tensor]:
        """Return the optimizer's state, with keys such as `mean/layers.0.bias`.

        The count of steps, which all parameters share, is under `steps`.
        """
        state = {}
        for name, parameter in self._parameters.items():
            for key, value in self._optimizer.state.get(parameter, {}).items():
                if key == "step":
                    state["steps"] = torch.tensor(int(value))
                elif value is not None:
                    state[f"{_CHECKPOINT_NAMES.get(key, key)}/{name}"] = torch.as_tensor(value)
        return state

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        """Take up a state that `state_dict` has returned."""
        torch_keys = {saved_key: key for key, saved_key in _CHECKPOINT_NAMES.items()}
        by_name: dict[str, dict[str, Tensor]] = {name: {} for name in self._parameters}
        for path, values in state.items():
            if path == "steps":
                continue
            key, name = path.split("/", 1)
            by_name[name][torch_keys.get(key, key)] = values
            if "steps" in state:
                by_name[name]["step"] = state["steps"].float()
        by_number = dict(enumerate(by_name.values()))
        self._optimizer.load_state_dict({**self._optimizer.state_dict(), "state": by_number})

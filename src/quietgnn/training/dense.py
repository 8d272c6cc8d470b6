"""Adam on the parameters that every rank holds a copy of."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from quietgnn.comm.peers import Peers
from quietgnn.kernels.constants import BETA1, BETA2, EPSILON
from quietgnn.parallel.algorithm import EXTRA_WORDS


class DenseOptimizer:
    """All gradients and the loss lie in one buffer, so that a step takes one all-reduce.

    A parameter that a rank's batch does not reach has a gradient of zero there.
    """

    def __init__(self, model: nn.Module, lr: float, weight_decay: float, peers: Peers) -> None:
        self._parameters = dict(model.named_parameters())
        self._lr, self._weight_decay, self._peers = lr, weight_decay, peers
        self._sizes = [parameter.numel() for parameter in self._parameters.values()]
        like = next(model.parameters()).detach()
        self._flat = like.new_zeros(sum(self._sizes) + EXTRA_WORDS)
        self._gradients = self._flat[:-EXTRA_WORDS]
        for name, gradient in self._by_name(self._gradients).items():
            self._parameters[name].grad = gradient
        self._moments = {key: like.new_zeros(sum(self._sizes)) for key in ("mean", "square")}
        self._steps = 0

    def synchronize(self, loss: Tensor, stopping: bool) -> tuple[float, bool]:
        """Sum the gradients and `loss` over the ranks. The sum is NaN if either is not finite.

        Also returns whether any of the ranks is `stopping`.
        """
        self._flat[-1] = loss.detach()
        if stopping:
            self._flat[-2].fill_(1)
        self._peers.all_reduce(self._flat, "gradients")
        total = self._flat[-1].item() if self._flat.sum().isfinite() else math.nan
        return total, self._flat[-2].item() > 0

    @torch.no_grad()
    def step(self) -> None:
        """As `torch.optim.Adam`, which takes two seconds to import on every rank."""
        gradients, (mean, square) = self._gradients, self._moments.values()
        pairs = [(own, own.grad) for own in self._parameters.values() if own.grad is not None]
        for parameter, gradient in pairs if self._weight_decay else ():
            gradient.add_(parameter, alpha=self._weight_decay)
        self._steps += 1
        mean.lerp_(gradients, 1 - BETA1)
        square.mul_(BETA2).addcmul_(gradients, gradients, value=1 - BETA2)
        correction = math.sqrt(1 - BETA2**self._steps)
        # The gradients' buffer becomes the update.
        gradients.copy_(square).sqrt_().add_(EPSILON * correction).reciprocal_().mul_(mean)
        gradients.mul_(self._lr * correction / (1 - BETA1**self._steps))
        for parameter, update in pairs:
            parameter.sub_(update)
        self._flat.zero_()

    def state(self) -> dict[str, Tensor]:
        """`steps`, and views named as in `mean/layers.0.bias`."""
        views = ((key, self._by_name(flat)) for key, flat in self._moments.items())
        moments = {f"{key}/{name}": x for key, own in views for name, x in own.items()}
        return {"steps": torch.tensor(self._steps), **moments}

    def load(self, state: Mapping[str, Tensor]) -> None:
        for name, values in self.state().items():
            values.copy_(state[name])
        self._steps = int(state["steps"])

    def _by_name(self, flat: Tensor) -> dict[str, Tensor]:
        parts = zip(self._parameters.items(), flat.split(self._sizes), strict=True)
        return {name: part.view_as(parameter) for (name, parameter), part in parts}

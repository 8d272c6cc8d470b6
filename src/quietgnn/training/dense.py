"""Adam on the parameters that every rank holds a copy of."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from quietgnn.comm.peers import Peers
from quietgnn.parallel.algorithm import EXTRA_WORDS


class DenseOptimizer:
    """All gradients and the loss lie in one buffer, so that a step takes one all-reduce.

    A parameter that a rank's batch does not reach has a gradient of zero there.
    """

    def __init__(self, model: nn.Module, lr: float, weight_decay: float, peers: Peers) -> None:
        self._names = [name for name, _ in model.named_parameters()]
        parameters = list(model.parameters())
        sizes = [parameter.numel() for parameter in parameters]
        self._peers = peers
        self._flat = parameters[0].new_zeros(sum(sizes) + EXTRA_WORDS)
        for parameter, gradient in zip(
            parameters, self._flat[: sum(sizes)].split(sizes), strict=True
        ):
            parameter.grad = gradient.view_as(parameter)
        fused = self._flat.device.type in ("cpu", "cuda")
        self._adam = torch.optim.Adam(parameters, lr=lr, weight_decay=weight_decay, fused=fused)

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

    def step(self) -> None:
        self._adam.step()
        self._flat.zero_()

    def state(self) -> dict[str, Tensor]:
        """Named as in `layers.0.bias/exp_avg`."""
        states = self._adam.state_dict()["state"].items()
        return {f"{self._names[n]}/{key}": x for n, own in states for key, x in own.items()}

    def load(self, state: Mapping[str, Tensor]) -> None:
        """The learning rate and the weight decay stay this run's."""
        states: dict[int, dict[str, Tensor]] = {}
        for path, values in state.items():
            name, _, key = path.rpartition("/")
            states.setdefault(self._names.index(name), {})[key] = values
        self._adam.load_state_dict({**self._adam.state_dict(), "state": states})

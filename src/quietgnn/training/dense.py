"""Adam on the parameters that every rank holds a copy of."""

import math

import torch
from torch import Tensor, nn

from quietgnn.comm.peers import Peers


class DenseOptimizer:
    """All gradients and the loss lie in one buffer, so that a step takes one all-reduce.

    A parameter that a rank's batch does not reach has a gradient of zero there.
    """

    def __init__(self, model: nn.Module, lr: float, weight_decay: float, peers: Peers) -> None:
        parameters = list(model.parameters())
        sizes = [parameter.numel() for parameter in parameters]
        self._peers = peers
        self._flat = parameters[0].new_zeros(sum(sizes) + 1)
        for parameter, gradient in zip(parameters, self._flat[:-1].split(sizes), strict=True):
            parameter.grad = gradient.view_as(parameter)
        fused = self._flat.device.type in ("cpu", "cuda")
        self._adam = torch.optim.Adam(parameters, lr=lr, weight_decay=weight_decay, fused=fused)

    def synchronize(self, loss: Tensor) -> float:
        """Sum the gradients and `loss` over the ranks. NaN if either is not finite."""
        self._flat[-1] = loss.detach()
        self._peers.all_reduce(self._flat, "gradients")
        return self._flat[-1].item() if self._flat.sum().isfinite() else math.nan

    def step(self) -> None:
        self._adam.step()
        self._flat.zero_()

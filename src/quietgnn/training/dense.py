"""The parameters that every rank holds a copy of: one all-reduce, and torch's Adam."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from quietgnn.comm.peers import Peers
from quietgnn.parallel.algorithm import EXTRA_WORDS

_MOMENTS = {"mean": "exp_avg", "square": "exp_avg_sq"}
"""Torch's names, by those in a checkpoint."""


class DenseOptimizer:
    """All gradients and the loss lie in one buffer, so that a step takes one all-reduce.

    A parameter that a rank's batch does not reach has a gradient of zero there.
    """

    def __init__(self, model: nn.Module, lr: float, weight_decay: float, peers: Peers) -> None:
        self._peers = peers
        self._parameters = {name: x for name, x in model.named_parameters() if x.requires_grad}
        parameters = list(self._parameters.values())
        sizes = [parameter.numel() for parameter in parameters]
        self._flat = parameters[0].new_zeros(sum(sizes) + EXTRA_WORDS)
        for parameter, part in zip(parameters, self._flat[:-EXTRA_WORDS].split(sizes), strict=True):
            parameter.grad = part.view_as(parameter)
        fused = self._flat.device.type in ("cpu", "cuda")
        self._adam = torch.optim.Adam(parameters, lr, weight_decay=weight_decay, fused=fused)

    def synchronize(self, loss: Tensor, stopping: bool) -> tuple[float, bool]:
        """Sum the gradients and `loss` over the ranks. The sum is NaN if either is not finite.

        Also returns whether any of the ranks is `stopping`.
        """
        self._flat[-1] = loss.detach()
        if stopping:
            self._flat[-2].fill_(1)
        self._peers.all_reduce(self._flat, "gradients")
        stops, total, check = torch.cat([self._flat[-2:], self._flat.sum()[None]]).cpu().tolist()
        return total if math.isfinite(check) else math.nan, stops > 0

    def step(self) -> None:
        self._adam.step()
        self._flat.zero_()

    def state_dict(self) -> dict[str, Tensor]:
        """`steps`, and moments named as in `mean/layers.0.bias`."""
        states = {name: self._adam.state.get(x, {}) for name, x in self._parameters.items()}
        moments = {
            f"{ours}/{name}": own[theirs] if own else torch.zeros_like(self._parameters[name])
            for ours, theirs in _MOMENTS.items()
            for name, own in states.items()
        }
        return {"steps": torch.tensor(int(next(iter(states.values())).get("step", 0))), **moments}

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        by_number = {
            number: {"step": state["steps"].float()}
            | {theirs: state[f"{ours}/{name}"] for ours, theirs in _MOMENTS.items()}
            for number, name in enumerate(self._parameters)
        }
        self._adam.load_state_dict({**self._adam.state_dict(), "state": by_number})

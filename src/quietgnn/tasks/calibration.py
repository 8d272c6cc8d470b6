"""Platt scaling: one scale for all logits and a shift for each class, fitted on validation.

A model that was trained with heavy weights is too sure of its rare classes, even once the weights
are divided out. Both parts have a Gaussian prior at no change, so a few labels move them little.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.optimize
import torch
from torch import Tensor

from quietgnn.comm.peers import Peers

_LOG_SCALE_DEVIATION, _SHIFT_DEVIATION = 0.5, 1.0
_MOST_STEPS = 50


class Calibration(NamedTuple):
    scale: float
    shifts: list[float]

    def apply(self, logits: Tensor) -> Tensor:
        return self.scale * logits + logits.new_tensor(self.shifts)


def fit_calibration(
    logits: Tensor, loss_sum: Callable[[Tensor], Tensor], peers: Peers
) -> Calibration:
    """Minimise all ranks' `loss_sum` of their calibrated host `logits`. Collective."""
    deviations = np.array([_LOG_SCALE_DEVIATION, *[_SHIFT_DEVIATION] * logits.shape[1]])
    logits = logits.double()

    def loss_and_gradient(values: np.ndarray) -> tuple[float, np.ndarray]:
        parameters = torch.tensor(values, requires_grad=True)
        loss = loss_sum(parameters[0].exp() * logits + parameters[1:])
        totals = torch.cat([loss.detach()[None], *torch.autograd.grad(loss, parameters)])
        peers.all_reduce(totals, "control")
        prior = np.square(values / deviations).sum() / 2
        return float(totals[0]) + prior, totals[1:].numpy() + values / deviations**2

    start, options = np.zeros(len(deviations)), {"maxiter": _MOST_STEPS}
    found = scipy.optimize.minimize(
        loss_and_gradient, start, jac=True, method="L-BFGS-B", options=options
    )
    return Calibration(float(np.exp(found.x[0])), found.x[1:].tolist())

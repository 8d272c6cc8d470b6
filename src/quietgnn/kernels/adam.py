"""Lazy Adam on scattered rows, in place and in one pass.

A row's state is one float32 row: its first moment, its second, and its own step count.
"""

import math

import numpy as np
import torch

from quietgnn.kernels.jit import kernel, run_split
from quietgnn.kernels.pointers import floats_at, prefetch
from quietgnn.kernels.rows import Rows, assign, gather_twin

BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8
_ROWS_AHEAD = 6


def state_width(width: int) -> int:
    return 2 * width + 1


def adam_step(values: Rows, state: Rows, gradients: Rows, lr: float) -> None:
    """Update `values` and `state` where they lie. The rows must be distinct."""
    if not values.on_host:
        adam_step_twin(values, state, gradients, lr)
        return
    addresses = (values.addresses, state.addresses, gradients.addresses)
    run_split(_step, len(values), len(values) * state.width, *addresses, values.width, lr)


@torch.no_grad()
def adam_step_twin(values: Rows, state: Rows, gradients: Rows, lr: float) -> None:
    gradient = gather_twin(gradients)
    first, second, steps = gather_twin(state).split([values.width, values.width, 1], dim=1)
    first = BETA1 * first + (1 - BETA1) * gradient
    second = BETA2 * second + (1 - BETA2) * gradient * gradient
    steps = steps + 1
    rate = lr / -torch.expm1(steps * math.log(BETA1))
    spread = (second / -torch.expm1(steps * math.log(BETA2))).sqrt() + EPSILON
    assign(values, gather_twin(values) - rate * first / spread)
    assign(state, torch.cat([first, second, steps], dim=1))


@kernel
def _step(
    start: int,
    stop: int,
    values: np.ndarray,
    states: np.ndarray,
    gradients: np.ndarray,
    width: int,
    lr: float,
) -> None:
    real = np.float32
    for i in range(start, stop):
        coming = min(i + _ROWS_AHEAD, stop - 1)
        prefetch(values[coming], 4 * width)
        prefetch(states[coming], 8 * width + 4)
        value, gradient = floats_at(values[i]), floats_at(gradients[i])
        first, second = floats_at(states[i]), floats_at(states[i] + 4 * width)
        # As a float32 the count stops at 2^24, long after both corrections have reached 1.
        second[width] += real(1)
        rate = real(lr / (1 - math.exp(second[width] * math.log(BETA1))))
        correction = real(1 / (1 - math.exp(second[width] * math.log(BETA2))))
        for j in range(width):
            g = gradient[j]
            m = real(BETA1) * first[j] + real(1 - BETA1) * g
            v = real(BETA2) * second[j] + real(1 - BETA2) * g * g
            first[j], second[j] = m, v
            value[j] -= rate * m / (np.sqrt(v * correction) + real(EPSILON))

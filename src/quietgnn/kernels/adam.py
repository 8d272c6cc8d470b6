"""Lazy Adam on scattered rows.

A row's state is one float32 row: its first moment, its second, and its own step count.
"""

from quietgnn.kernels.backend import backend
from quietgnn.kernels.rows import Rows


def state_width(width: int) -> int:
    return 2 * width + 1


def adam_step(values: Rows, state: Rows, gradients: Rows, lr: float) -> None:
    """Update `values` and `state` where they lie. The rows must be distinct."""
    backend(values.device).adam_step(values, state, gradients, lr)

"""ReLU and dropout in one pass, with a mask that is a pure function of key, node and column.

So a node is dropped alike on any rank, device and batch, and no mask is stored.
"""

from typing import Any

import torch
from torch import Tensor

from quietgnn.kernels.backend import backend


def relu_dropout(values: Tensor, nodes: Tensor, rate: float, key: int, first: int = 0) -> Tensor:
    """`values` is [len(nodes), width], from column `first` on. It may be overwritten."""
    return _ReluDropout.apply(values.contiguous(), nodes, rate, key, first)


class _ReluDropout(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, values: Tensor, nodes: Tensor, rate: float, key: int, first: int
    ) -> Tensor:
        backend(values.device).relu_dropout(values.detach(), nodes, rate, key, first)
        ctx.mark_dirty(values)
        ctx.save_for_backward(values)
        ctx.rate = rate
        return values

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        kernels, result = backend(gradient.device), ctx.saved_tensors[0].detach()
        at_values = kernels.relu_dropout_backward(gradient.contiguous(), result, ctx.rate)
        return at_values, None, None, None, None

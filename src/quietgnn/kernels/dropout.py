"""ReLU and dropout in one pass, with a mask that is a pure function of key, node and column.

So a node is dropped alike on any rank and in any batch, and no mask is stored.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from quietgnn.kernels import memory
from quietgnn.kernels.jit import kernel, run_split
from quietgnn.kernels.random import draw, draw_twin

# A node's key is spread over its columns by MurmurHash3's 32-bit finaliser, which vectorises.
_STRIDE, _FIRST, _SECOND = 0x9E3779B9, 0x85EBCA6B, 0xC2B2AE35
_BITS = 24


def relu_dropout(values: Tensor, nodes: Tensor, rate: float, key: int, first: int = 0) -> Tensor:
    """`values` is [len(nodes), width], from column `first` on. On the host it is overwritten."""
    if values.device.type != "cpu":
        return relu_dropout_twin(values, nodes, rate, key, first)
    return _ReluDropout.apply(values, nodes, rate, key, first)


def relu_dropout_twin(
    values: Tensor, nodes: Tensor, rate: float, key: int, first: int = 0
) -> Tensor:
    if rate == 0:
        return values.relu()
    columns = torch.arange(first, first + values.shape[1], dtype=torch.int32, device=values.device)
    x = draw_twin(key, nodes.long()).int()[:, None] + columns * (_STRIDE - 2**32)
    x = (x ^ (x >> 16) & 0xFFFF) * (_FIRST - 2**32)
    x = (x ^ (x >> 13) & 0x7FFFF) * (_SECOND - 2**32)
    kept = (x >> (32 - _BITS)) & (2**_BITS - 1) >= _threshold(rate)
    return values.relu() * kept * (1 / (1 - rate))


def _threshold(rate: float) -> int:
    return round(rate * 2**_BITS)


class _ReluDropout(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, values: Tensor, nodes: Tensor, rate: float, key: int, first: int
    ) -> Tensor:
        ctx.scale = np.float32(1 / (1 - rate))
        mask = (nodes.long().numpy(), key, first, _threshold(rate))
        run_split(_forward, len(values), values.numel(), values.detach().numpy(), *mask, ctx.scale)
        ctx.mark_dirty(values)
        ctx.save_for_backward(values)
        return values

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        out = memory.empty(*gradient.shape)
        arrays = (
            t.detach().contiguous().view(-1).numpy() for t in (*ctx.saved_tensors, gradient, out)
        )
        run_split(_backward, out.numel(), out.numel(), *arrays, ctx.scale)
        return out, None, None, None, None


@kernel
def _forward(
    start: int,
    stop: int,
    values: np.ndarray,
    nodes: np.ndarray,
    key: int,
    first: int,
    threshold: int,
    scale: np.float32,
) -> None:
    word = np.uint32
    for i in range(start, stop):
        node_key, row = word(draw(key, nodes[i])), values[i]
        for j in range(len(row)):
            x = word(node_key + word(first + j) * word(_STRIDE))
            x = word(word(x ^ (x >> word(16))) * word(_FIRST))
            x = word(word(x ^ (x >> word(13))) * word(_SECOND))
            kept = word(x >> word(32 - _BITS)) >= word(threshold)
            # A product, not a choice, so that a NaN stays one and reaches the loss.
            row[j] *= scale if kept & (row[j] > 0) else np.float32(0)


@kernel
def _backward(
    start: int,
    stop: int,
    result: np.ndarray,
    gradient: np.ndarray,
    out: np.ndarray,
    scale: np.float32,
) -> None:
    result, gradient, out = result[start:stop], gradient[start:stop], out[start:stop]
    for i in range(len(out)):
        out[i] = gradient[i] * (scale if result[i] > 0 else np.float32(0))

"""Chosen rows times matrices, as one autograd node.

Rows are gathered a run at a time, and again in the backward pass, so no copy of them is kept.
Each source type gets one gradient buffer.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from quietgnn.kernels import memory
from quietgnn.kernels.backend import backend
from quietgnn.kernels.edges import Edges
from quietgnn.kernels.matmul import RUN_ROWS, matmul
from quietgnn.kernels.rows import Rows

_DEVICE_RUN_ELEMENTS = 1 << 27
"""On a device the runs only bound the memory. On the host they stay in the processor's cache."""


@dataclass(frozen=True)
class Projection:
    """For each (matrix, shift) of `maps`: (the rows `picks` of `source`) @ matrix + shift."""

    source: str
    picks: Tensor
    maps: Sequence[tuple[Tensor, Tensor | None]]

    @property
    def widths(self) -> list[int]:
        return [matrix.shape[1] for matrix, _ in self.maps]

    def stacked(self) -> Tensor:
        """The matrices side by side, so that one product serves them all."""
        return torch.cat([matrix for matrix, _ in self.maps], 1)


def project(inputs: Mapping[str, Rows], projections: Sequence[Projection]) -> list[list[Tensor]]:
    """For each projection, a [picks, outputs] tensor for each of its maps."""
    weights = [tensor for own in projections for pair in own.maps for tensor in pair]
    sinks = [rows.sink for rows in inputs.values()]
    outputs = iter(_Project.apply(inputs, projections, *weights, *sinks))
    return [[next(outputs) for _ in own.maps] for own in projections]


def _runs(rows: Rows, picks: Tensor) -> Iterator[tuple[slice, Tensor]]:
    step = (
        RUN_ROWS * torch.get_num_threads() if picks.is_cpu else _DEVICE_RUN_ELEMENTS // rows.width
    )
    for run in (slice(start, start + step) for start in range(0, len(picks), step)):
        yield run, backend(rows.device).gather(rows, picks[run])


class _Project(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        inputs: Mapping[str, Rows],
        projections: Sequence[Projection],
        *leaves: Tensor | None,
    ) -> tuple[Tensor, ...]:
        ctx.inputs, ctx.projections = inputs, projections
        outputs = []
        for own in projections:
            stack, device = own.stacked(), own.picks.device
            results = [memory.empty(len(own.picks), n, device=device) for n in own.widths]
            for run, dense in _runs(inputs[own.source], own.picks):
                parts = matmul(dense, stack).split(own.widths, 1)
                for out, part, (_, shift) in zip(results, parts, own.maps, strict=True):
                    if shift is None:
                        out[run] = part
                    else:
                        torch.add(part, shift, out=out[run])
            outputs += results
        return tuple(outputs)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        sinks = {
            name: None if rows.sink is None else memory.zeros(*rows.sink.shape, device=rows.device)
            for name, rows in ctx.inputs.items()
        }
        at_weights: list[Tensor | None] = []
        remaining = iter(gradients)
        for own in ctx.projections:
            parts, stack = [next(remaining) for _ in own.maps], own.stacked()
            at_stack = torch.zeros_like(stack)
            for run, dense in _runs(ctx.inputs[own.source], own.picks):
                gradient = torch.cat([part[run] for part in parts], 1)
                at_stack += matmul(dense.T, gradient)
                if (sink := sinks[own.source]) is not None:
                    edges = Edges(Edges.loops(len(dense), dense.device).offsets, own.picks[run])
                    backend(sink.device).scatter(sink, edges, matmul(gradient, stack.T))
            at_matrices = at_stack.split(own.widths, 1)
            for at_matrix, part, (_, shift) in zip(at_matrices, parts, own.maps, strict=True):
                at_weights += [at_matrix, None if shift is None else part.sum(0)]
        return None, None, *at_weights, *sinks.values()

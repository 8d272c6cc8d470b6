"""Chosen rows times matrices, as one autograd node.

Rows are gathered a cache-sized run at a time, and again in the backward pass, so no copy of
them is kept. Each source type gets one gradient buffer.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from quietgnn.kernels import memory
from quietgnn.kernels.aggregate import Edges, scatter_into
from quietgnn.kernels.rows import Rows, gather_into, gather_twin

_RUN_ELEMENTS = 1 << 18
_LEAST_RUN = 256


@dataclass(frozen=True)
class Projection:
    """For each (matrix, shift) of `maps`: (the rows `picks` of `source`) @ matrix + shift."""

    source: str
    picks: Tensor
    maps: Sequence[tuple[Tensor, Tensor | None]]


def project(inputs: Mapping[str, Rows], projections: Sequence[Projection]) -> list[list[Tensor]]:
    """For each projection, a [picks, outputs] tensor for each of its maps."""
    if not all(rows.on_host for rows in inputs.values()):
        return project_twin(inputs, projections)
    weights = [tensor for own in projections for pair in own.maps for tensor in pair]
    sinks = [rows.sink for rows in inputs.values()]
    outputs = iter(_Project.apply(inputs, projections, *weights, *sinks))
    return [[next(outputs) for _ in own.maps] for own in projections]


def project_twin(
    inputs: Mapping[str, Rows], projections: Sequence[Projection]
) -> list[list[Tensor]]:
    dense = {name: gather_twin(rows) for name, rows in inputs.items()}
    outputs = []
    for own in projections:
        rows = dense[own.source].index_select(0, own.picks)
        outputs.append([rows @ m if shift is None else rows @ m + shift for m, shift in own.maps])
    return outputs


def _runs(rows: Rows, picks: Tensor) -> Iterator[tuple[slice, Tensor]]:
    step = max(_LEAST_RUN, _RUN_ELEMENTS * torch.get_num_threads() // rows.width)
    scratch = memory.empty(min(step, len(picks)), rows.width)
    addresses = rows.addresses[picks.numpy()]
    for start in range(0, len(picks), step):
        run = slice(start, start + step)
        dense = scratch[: len(addresses[run])]
        gather_into(dense, rows, addresses[run])
        yield run, dense


class _Project(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, inputs: Mapping[str, Rows], projections: Sequence[Projection], *_: Tensor | None
    ) -> tuple[Tensor, ...]:
        ctx.inputs, ctx.projections = inputs, projections
        outputs = []
        for own in projections:
            results = [memory.empty(len(own.picks), matrix.shape[1]) for matrix, _ in own.maps]
            for run, dense in _runs(inputs[own.source], own.picks):
                for out, (matrix, shift) in zip(results, own.maps, strict=True):
                    torch.mm(dense, matrix, out=out[run])
                    if shift is not None:
                        out[run] += shift
            outputs += results
        return tuple(outputs)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        sinks = {
            name: None if rows.sink is None else memory.zeros(*rows.sink.shape)
            for name, rows in ctx.inputs.items()
        }
        at_weights: list[Tensor | None] = []
        remaining = iter(gradients)
        for own in ctx.projections:
            parts = [(next(remaining), m, torch.zeros_like(m)) for m, _ in own.maps]
            for run, dense in _runs(ctx.inputs[own.source], own.picks):
                for gradient, _, at_matrix in parts:
                    at_matrix.addmm_(dense.T, gradient[run])
                if (sink := sinks[own.source]) is not None:
                    for number, (gradient, matrix, _) in enumerate(parts):
                        dense.addmm_(gradient[run], matrix.T, beta=min(number, 1))
                    offsets = torch.arange(len(dense) + 1, dtype=torch.int32)
                    scatter_into(sink, dense, Edges(offsets, own.picks[run]))
            for (gradient, _, at_matrix), (_, shift) in zip(parts, own.maps, strict=True):
                at_weights += [at_matrix, None if shift is None else gradient.sum(0)]
        return None, None, *at_weights, *sinks.values()

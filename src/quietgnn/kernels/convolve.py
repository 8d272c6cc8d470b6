"""A whole linear graph layer as one autograd node: sum neighbours first, multiply after.

A target type's sums lie side by side in one matrix, so one product serves all its relations.
No source row is copied, and each source type gets one gradient buffer.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor

from quietgnn.kernels import memory
from quietgnn.kernels.aggregate import Edges, aggregate_into, aggregate_twin, scatter_into
from quietgnn.kernels.rows import Rows, gather_twin


@dataclass(frozen=True)
class Term:
    """The sum over `edges` of: edge weight * (source row @ `matrix` + `shift`)."""

    source: str
    edges: Sequence[Edges]
    matrix: Tensor
    shift: Tensor | None = None
    """It arrives along edges, so a target without any gets none of it."""


Terms = Mapping[str, Sequence[Term]]
"""What is summed for each target type."""

_MOST_BYTES_AHEAD = 1 << 27


def sum_ahead(inputs: Mapping[str, Rows], terms: Terms) -> list[Tensor] | None:
    """The part of `convolve` that no weight enters, on the host. None if it would be large."""
    size = sum(4 * own[0].edges[0].num_targets * _width(own) for own in terms.values())
    return [_sums(inputs, own) for own in terms.values()] if size <= _MOST_BYTES_AHEAD else None


def convolve(
    inputs: Mapping[str, Rows], terms: Terms, bias: Tensor, sums: list[Tensor] | None = None
) -> dict[str, Tensor]:
    """For each target type, the sum of its terms and `bias`: [targets, len(bias)].

    `sums` are those of `sum_ahead`, if it has been called.
    """
    if bias.device.type != "cpu":
        return convolve_twin(inputs, terms, bias)
    stacks = [_stack(own, bias) for own in terms.values()]
    sinks = [rows.sink for rows in inputs.values()]
    sums = sums or [_sums(inputs, own) for own in terms.values()]
    outputs = _Convolve.apply(inputs, list(terms.values()), sums, *stacks, *sinks)
    return dict(zip(terms, outputs, strict=True))


def convolve_twin(inputs: Mapping[str, Rows], terms: Terms, bias: Tensor) -> dict[str, Tensor]:
    dense = {name: gather_twin(rows) for name, rows in inputs.items()}

    def message(term: Term, edges: Edges) -> Tensor:
        source = dense[term.source]
        out = aggregate_twin(source, edges) @ term.matrix
        if term.shift is None:
            return out
        return out + aggregate_twin(source.new_ones(len(source), 1), edges) * term.shift

    return {
        target: sum((message(term, edges) for term in own for edges in term.edges), bias)
        for target, own in terms.items()
    }


def _stack(terms: Sequence[Term], bias: Tensor) -> Tensor:
    """The rows that multiply `_sums`' columns: matrices, then shifts, then the bias."""
    shifts = [term.shift[None] for term in terms if term.shift is not None]
    return torch.cat([*(term.matrix for term in terms), *shifts, bias[None]])


def _columns(terms: Sequence[Term]) -> list[int]:
    return list(accumulate((len(term.matrix) for term in terms), initial=0))


def _width(terms: Sequence[Term]) -> int:
    return sum(len(term.matrix) + (term.shift is not None) for term in terms) + 1


def _sums(inputs: Mapping[str, Rows], terms: Sequence[Term]) -> Tensor:
    sums = memory.empty(terms[0].edges[0].num_targets, _width(terms))
    *columns, free = _columns(terms)
    for term, column in zip(terms, columns, strict=True):
        total = -1 if term.shift is None else free
        free += term.shift is not None
        for position, edges in enumerate(term.edges):
            rows = inputs[term.source]
            aggregate_into(sums, column, rows, edges, total_column=total, add=position > 0)
    sums[:, -1] = 1
    return sums


def _product(left: Tensor, right: Tensor) -> Tensor:
    return torch.mm(left, right, out=memory.empty(len(left), right.shape[1]))


class _Convolve(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        inputs: Mapping[str, Rows],
        terms: Sequence[Sequence[Term]],
        sums: list[Tensor],
        *tensors: Tensor,
    ) -> tuple[Tensor, ...]:
        stacks = tensors[: len(terms)]
        ctx.save_for_backward(*stacks, *sums)
        ctx.terms = terms
        ctx.shapes = {name: None if r.sink is None else r.sink.shape for name, r in inputs.items()}
        return tuple(map(_product, sums, stacks))

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        saved = ctx.saved_tensors
        stacks, sums = saved[: len(gradients)], saved[len(gradients) :]
        sinks = {
            name: None if shape is None else memory.zeros(*shape)
            for name, shape in ctx.shapes.items()
        }
        for own, stack, gradient in zip(ctx.terms, stacks, gradients, strict=True):
            for term, column in zip(own, _columns(own), strict=False):
                if (sink := sinks[term.source]) is not None:
                    at_sums = _product(gradient, stack[column : column + len(term.matrix)].T)
                    for edges in term.edges:
                        scatter_into(sink, at_sums, edges)
        at_stacks = [own.T @ gradient for own, gradient in zip(sums, gradients, strict=True)]
        return None, None, None, *at_stacks, *sinks.values()

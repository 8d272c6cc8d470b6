"""The parts of which our models' layers are made: linear layers, their weights, and norms."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from quietgnn.graph.graph import Hop, Relation
from quietgnn.kernels.convolve import convolve
from quietgnn.models.inputs import LayerInputs
from quietgnn.sampling.block import Block, loops


def target_positions(block: Block, node_type: str) -> Tensor:
    """Return the positions of a type's targets among its sources, where they come first."""
    ids = block.targets[node_type]
    return torch.arange(len(ids), dtype=torch.int32, device=ids.device)


def weight_matrix(*shape: int) -> nn.Parameter:
    """Return a parameter of Glorot-uniform matrices, whose shape is [..., inputs, outputs]."""
    bound = (6 / (shape[-2] + shape[-1])) ** 0.5
    return nn.Parameter(torch.empty(shape).uniform_(-bound, bound))


class MessageTerm(NamedTuple):
    """Each relation's mean of a target's neighbours, summed over the relations, times a matrix."""

    relations: Sequence[Relation]
    """The relations, all into one type. `LinearLayer.loop` stands for the targets' own rows."""
    matrix: Tensor
    """The [inputs, outputs] matrix: a parameter, or any function of parameters."""


class SummingLayer(nn.Module):
    """A layer that reads its sources' rows only through sums that the block's edges weigh."""


class LinearLayer(SummingLayer, ABC):
    """A layer whose output is a bias plus its messages. It runs on the fused kernels.

    Example:
        class Mean(LinearLayer):
            def __init__(self, hop, inputs, outputs):
                super().__init__(hop, outputs)
                self.weight = nn.Parameter(torch.randn(inputs, outputs) / inputs**0.5)

            def messages(self):
                terms = {t: [self.loop(t), *self.into(t)] for t in self.hop.targets}
                return {t: [MessageTerm(terms[t], self.weight)] for t in terms}
    """

    loop = staticmethod(loops)

    def __init__(self, hop: Hop, outputs: int) -> None:
        super().__init__()
        self.hop = hop
        self.bias = nn.Parameter(torch.zeros(outputs))

    @abstractmethod
    def messages(self) -> dict[str, list[MessageTerm]]:
        """Return the terms of each type in `hop.targets`, with the same relations at every call."""

    def into(self, target: str) -> list[Relation]:
        """Return the layer's relations that end at the node type `target`."""
        return [relation for relation in self.hop.relations if relation.target == target]

    def forward(self, block: Block, inputs: LayerInputs) -> dict[str, Tensor]:
        """Return the [targets, outputs] values of each target type."""
        terms = {
            target_type: inputs.terms(block, target_type, split_by_source_type(messages))
            for target_type, messages in self.messages().items()
        }
        return convolve(inputs.rows, terms, self.bias, inputs.sums)


def split_by_source_type(
    messages: Iterable[MessageTerm],
) -> Iterator[tuple[list[Relation], Tensor]]:
    """Split each term by its relations' source types, as a sum reads one type's rows."""
    for relations, matrix in messages:
        grouped: dict[str, list[Relation]] = {}
        for relation in relations:
            grouped.setdefault(relation.source, []).append(relation)
        yield from ((group, matrix) for group in grouped.values())


class UnitLength(nn.Module):
    """The norm of `model.norm=l2`, which scales each row to length 1."""

    def forward(self, values: Tensor) -> Tensor:
        return nn.functional.normalize(values, dim=1)


NORMS: dict[str, Callable[[int], nn.Module]] = {
    "none": nn.Identity,
    "layer": nn.LayerNorm,
    "l2": lambda width: UnitLength(),
}

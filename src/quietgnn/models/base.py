"""What all models share: the input maps, and a stack of layers with ReLU and dropout between."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from quietgnn.graph.graph import Graph, Hop
from quietgnn.kernels.aggregate import Edges
from quietgnn.kernels.convolve import Term, convolve
from quietgnn.kernels.dropout import relu_dropout
from quietgnn.kernels.random import derive_key
from quietgnn.kernels.rows import Rows
from quietgnn.sampling.block import Block


@dataclass(frozen=True)
class Shape:
    """The sizes that every model takes."""

    layers: int
    hidden: int
    embedding_dim: int
    dropout: float


@dataclass(frozen=True)
class Inputs:
    """A layer's input rows by node type, some with an affine map still to be applied.

    A layer folds the map into its own weights, so mapped rows are never materialised.
    """

    rows: Mapping[str, Rows]
    maps: Mapping[str, nn.Linear]

    def fold(self, node_type: str, matrix: Tensor) -> tuple[Tensor, Tensor | None]:
        """The matrix and shift that take a raw row to (mapped row) @ `matrix`."""
        if node_type not in self.maps:
            return matrix, None
        affine = self.maps[node_type]
        return affine.weight.T @ matrix, affine.bias @ matrix


def weight_matrix(*shape: int) -> nn.Parameter:
    """Glorot-uniform matrices, [..., inputs, outputs]."""
    bound = (6 / (shape[-2] + shape[-1])) ** 0.5
    return nn.Parameter(torch.empty(shape).uniform_(-bound, bound))


class LinearLayer(nn.Module, ABC):
    """A layer whose output is a bias plus weighted sums of rows, each times a matrix."""

    def __init__(self, outputs: int) -> None:
        super().__init__()
        self.bias = nn.Parameter(torch.zeros(outputs))

    @abstractmethod
    def terms(self, block: Block, target: str) -> Iterable[Term]:
        """What is summed for the nodes of type `target`."""

    def forward(self, block: Block, inputs: Inputs) -> dict[str, Tensor]:
        def folded(term: Term) -> Term:
            matrix, shift = inputs.fold(term.source, term.matrix)
            return replace(term, matrix=matrix, shift=shift)

        terms = {name: list(map(folded, self.terms(block, name))) for name in block.targets}
        return convolve(inputs.rows, terms, self.bias)


def self_term(block: Block, target: str, matrix: Tensor) -> Term:
    return Term(target, [Edges.loops(len(block.targets[target]), matrix.device)], matrix)


def shared_terms(block: Block, target: str, matrix: Tensor) -> list[Term]:
    """Every relation into `target` under one `matrix`: a term for each source type."""
    by_source: dict[str, list[Edges]] = {}
    for relation, edges in block.edges.items():
        if relation.target == target:
            by_source.setdefault(relation.source, []).append(edges)
    return [Term(source, edges, matrix) for source, edges in by_source.items()]


class Model(nn.Module, ABC):
    """A node classifier. It holds parameters only for what can reach the predicted type.

    With several node types, each featured type has an affine map to `hidden`, and so have
    embeddings of another width. With one type, the first layer reads the rows as they are.
    """

    def __init__(self, graph: Graph, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.node_type = graph.task.node_type
        hops = graph.hops(shape.layers)
        widths = {
            name: graph.features[name].shape[1] if name in graph.features else shape.embedding_dim
            for name in hops[0].sources
        }
        self.mapped_types = [
            name
            for name, width in widths.items()
            if len(widths) > 1 and (name in graph.features or width != shape.hidden)
        ]
        self.maps = nn.ModuleList(nn.Linear(widths[t], shape.hidden) for t in self.mapped_types)
        first = shape.hidden if len(widths) > 1 else widths[self.node_type]
        sizes = [first, *[shape.hidden] * (shape.layers - 1), len(graph.task.class_names)]
        self.layers = nn.ModuleList(map(self.make_layer, hops, sizes, sizes[1:]))

    @abstractmethod
    def make_layer(self, hop: Hop, inputs: int, outputs: int) -> nn.Module:
        """A module that takes a `Block` and `Inputs`, and returns a tensor for each target type."""

    def prepare(self, block: Block) -> Block:
        """Add what the model needs from the whole graph. Runs on the host, ahead of the step."""
        return block

    def forward(self, blocks: Sequence[Block], rows: Mapping[str, Rows], key: int) -> Tensor:
        """The seeds' logits, [seeds, classes]. `key` fixes the dropout masks."""
        rate = self.shape.dropout if self.training else 0.0
        inputs = Inputs(rows, dict(zip(self.mapped_types, self.maps, strict=True)))  # type: ignore[arg-type]
        for depth, (layer, block) in enumerate(zip(self.layers[:-1], blocks[:-1], strict=True)):
            hidden = {
                name: relu_dropout(values, block.targets[name], rate, derive_key(key, depth, name))
                for name, values in layer(block, inputs).items()
            }
            inputs = Inputs({name: Rows.tracking(values) for name, values in hidden.items()}, {})
        logits: Tensor = self.layers[-1](blocks[-1], inputs)[self.node_type]
        return logits

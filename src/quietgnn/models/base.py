"""What all models share: the input maps, and a stack of layers with ReLU and dropout between."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from quietgnn.graph.graph import Graph, Hop
from quietgnn.kernels.convolve import Term, Terms, convolve, sum_ahead
from quietgnn.kernels.dropout import relu_dropout
from quietgnn.kernels.edges import Edges
from quietgnn.kernels.matmul import matmul
from quietgnn.kernels.project import Projection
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
    """A layer's input rows by node type, some with a decoding and an affine map still to come.

    A layer folds both into its own weights, so mapped rows are never materialised.
    """

    rows: Mapping[str, Rows]
    maps: Mapping[str, nn.Linear] = field(default_factory=dict)
    decodings: Mapping[str, Tensor] = field(default_factory=dict)
    """The scale and the offset of int8 rows, [2, width]."""
    sums: list[Tensor] | None = None
    """A linear layer's sums of these rows, where they were taken ahead of the step."""

    def fold(self, node_type: str, matrix: Tensor) -> tuple[Tensor, Tensor | None]:
        """The matrix and shift that take a stored row to (mapped row) @ `matrix`."""
        shift = None
        if node_type in self.maps:
            affine = self.maps[node_type]
            matrix, shift = affine.weight.T @ matrix, affine.bias @ matrix
        if node_type in self.decodings:
            scale, offset = self.decodings[node_type]
            shift = offset @ matrix if shift is None else offset @ matrix + shift
            matrix = scale[:, None] * matrix
        return matrix, shift

    def projection(self, node_type: str, picks: Tensor, *matrices: Tensor) -> Projection:
        return Projection(node_type, picks, [self.fold(node_type, m) for m in matrices])


def own_rows(block: Block, target: str) -> Tensor:
    """The positions of the targets among the sources of their type."""
    ids = block.targets[target]
    return torch.arange(len(ids), dtype=torch.int32, device=ids.device)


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
        return convolve(inputs.rows, self.folded_terms(block, inputs), self.bias, inputs.sums)

    def folded_terms(self, block: Block, inputs: Inputs) -> Terms:
        def folded(term: Term) -> Term:
            matrix, shift = inputs.fold(term.source, term.matrix)
            return replace(term, matrix=matrix, shift=shift)

        return {name: list(map(folded, self.terms(block, name))) for name in block.targets}


def self_term(block: Block, target: str, matrix: Tensor) -> Term:
    return Term(target, [Edges.loops(len(block.targets[target]), matrix.device)], matrix)


def shared_terms(block: Block, target: str, matrix: Tensor) -> list[Term]:
    """Every relation into `target` under one `matrix`: a term for each source type."""
    by_source: dict[str, list[Edges]] = {}
    for relation, edges in block.edges.items():
        if relation.target == target:
            by_source.setdefault(relation.source, []).append(edges)
    return [Term(source, edges, matrix) for source, edges in by_source.items()]


class Outputs(NamedTuple):
    """Of the seeds."""

    hidden: Tensor
    """The last hidden values. A lone linear layer has none, and gives its logits."""
    logits: Tensor


class Model(nn.Module, ABC):
    """A node classifier. It holds parameters only for what can reach the predicted type.

    With several node types, each featured type has an affine map to `hidden`, and so have
    embeddings of another width. With one type, the first layer reads the rows as they are.
    """

    linear: ClassVar[bool] = True
    """Whether the layers are `LinearLayer`s. Other layers are followed by an affine classifier."""
    needs_hidden_inputs: ClassVar[bool] = False
    """Whether even a lone type is mapped to `hidden`."""

    def __init__(self, graph: Graph, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.node_type = graph.target.node_type
        hops, classes = graph.hops(shape.layers), len(graph.target.class_names)
        widths = {
            name: graph.features[name].shape[1] if name in graph.features else shape.embedding_dim
            for name in hops[0].sources
        }
        mapping = len(widths) > 1 or self.needs_hidden_inputs
        self.mapped_types = [
            name
            for name, width in widths.items()
            if mapping and (name in graph.features or width != shape.hidden)
        ]
        self.maps = nn.ModuleList(nn.Linear(widths[t], shape.hidden) for t in self.mapped_types)
        first = shape.hidden if mapping else widths[self.node_type]
        last = classes if self.linear else shape.hidden
        sizes = [first, *[shape.hidden] * (shape.layers - 1), last]
        self.layers = nn.ModuleList(map(self.make_layer, hops, sizes, sizes[1:]))
        self.classifier = None if self.linear else nn.Linear(last, classes)
        self._decoded_types = list(graph.decodings)
        for number, decoding in enumerate(graph.decodings.values()):
            self.register_buffer(f"decoding_{number}", torch.from_numpy(np.stack(decoding)))

    @abstractmethod
    def make_layer(self, hop: Hop, inputs: int, outputs: int) -> nn.Module:
        """A module that takes a `Block` and `Inputs`, and returns a tensor for each target type."""

    def prepare(self, block: Block) -> Block:
        """Add what the model needs from the whole graph. Runs on the host, ahead of the step."""
        return block

    @torch.no_grad()
    def sum_ahead(self, block: Block, rows: Mapping[str, Rows]) -> list[Tensor] | None:
        """What the first layer can do with read-only rows before the weights are known."""
        if not isinstance(first := self.layers[0], LinearLayer):
            return None
        return sum_ahead(rows, first.folded_terms(block, self._inputs(rows, None)))

    def _inputs(self, rows: Mapping[str, Rows], sums: list[Tensor] | None) -> Inputs:
        return Inputs(
            rows,
            dict(zip(self.mapped_types, self.maps, strict=True)),  # type: ignore[arg-type]
            dict(zip(self._decoded_types, self.buffers(recurse=False), strict=True)),
            sums,
        )

    def forward(self, blocks: Sequence[Block], rows: Mapping[str, Rows], key: int) -> Tensor:
        """The seeds' logits, [seeds, classes]. `key` fixes the dropout masks."""
        return self.outputs(blocks, rows, key).logits

    def outputs(
        self,
        blocks: Sequence[Block],
        rows: Mapping[str, Rows],
        key: int,
        sums: list[Tensor] | None = None,
    ) -> Outputs:
        rate = self.shape.dropout if self.training else 0.0

        def activate(depth: int, name: str, values: Tensor) -> Tensor:
            nodes = blocks[depth].targets[name]
            return relu_dropout(values, nodes, rate, derive_key(key, depth, name))

        inputs = self._inputs(rows, sums)
        hidden: dict[str, Tensor] = {}
        for depth, (layer, block) in enumerate(zip(self.layers[:-1], blocks[:-1], strict=True)):
            hidden = {t: activate(depth, t, x) for t, x in layer(block, inputs).items()}
            inputs = Inputs({t: Rows.tracking(x) for t, x in hidden.items()})
        out: Tensor = self.layers[-1](blocks[-1], inputs)[self.node_type]
        if self.classifier is None:
            return Outputs(hidden.get(self.node_type, out)[: len(out)], out)
        out = activate(len(blocks) - 1, self.node_type, out)
        return Outputs(out, matmul(out, self.classifier.weight.T) + self.classifier.bias)

"""R-GAT: a GAT (Velickovic et al., 2018) for each relation, joined over the relations.

For each head of relation r, with z = h W_r:
    h'(v) = sum over u of softmax_u(LeakyReLU(z(u) . a_source + z(v) . a_target)) z(u)
An edge's weight multiplies its term of the softmax, as so many copies of the edge would.
The heads are concatenated. The output is the mean of the relations and the self term h(v) W_self:
their sum starts so large that on ACM it ends 10 points lower. With no self term, as in MeCache's
paper, the relations are summed, and all nodes of a type that have no in-edges get one answer.
"""

from typing import Annotated

import torch
from torch import Tensor, nn

from quietgnn.graph.graph import Hop, TypedGraph
from quietgnn.kernels.attention import attend_additively
from quietgnn.models.attention import AttentionModel
from quietgnn.models.inputs import LayerInputs, RowProduct
from quietgnn.models.layers import target_positions, weight_matrix
from quietgnn.models.network import Shape
from quietgnn.options import POSITIVE
from quietgnn.sampling.block import Block

_NEGATIVE_SLOPE = 0.2
"""The slope of the scores' LeakyReLU, as in the GAT paper."""


class RGATLayer(nn.Module):
    """One R-GAT layer. Its `outputs` columns are split evenly among the heads."""

    def __init__(self, hop: Hop, inputs: int, outputs: int, heads: int, self_term: bool) -> None:
        super().__init__()
        self.hop = hop
        num_relations = len(hop.relations)
        self.weights = weight_matrix(num_relations, inputs, outputs)
        self.source_attention = weight_matrix(num_relations, heads, outputs // heads)
        self.target_attention = weight_matrix(num_relations, heads, outputs // heads)
        self.biases = nn.Parameter(torch.zeros(len(hop.targets), outputs))
        self.self_weight = weight_matrix(inputs, outputs) if self_term else None
        self.term_scales = dict.fromkeys(hop.targets, 1.0)
        """The factor on each term of a target type: 1 for a sum, and 1 / terms for a mean."""
        if self_term:
            for name in hop.targets:
                num_incoming = sum(relation.target == name for relation in hop.relations)
                self.term_scales[name] = 1 / (1 + num_incoming)

    def forward(self, block: Block, inputs: LayerInputs) -> dict[str, Tensor]:
        """Return the [targets, outputs] values of each target type."""
        hop = self.hop
        source_products, target_products = self._row_products(block)
        projected = inputs.multiply([*source_products, *target_products.values()])
        by_relation = projected[: len(source_products)]
        # Each type's iterator gives its self term, if any, and then each relation's scores.
        target_terms = {
            name: iter(terms)
            for name, terms in zip(target_products, projected[len(source_products) :], strict=True)
        }

        outputs = {}
        for name, bias in zip(hop.targets, self.biases, strict=True):
            if self.self_weight is None:
                outputs[name] = bias.repeat(len(block.targets[name]), 1)
            else:
                outputs[name] = bias.add(next(target_terms[name]), alpha=self.term_scales[name])
        for relation, (values, source_scores) in zip(hop.relations, by_relation, strict=True):
            name = relation.target
            target_scores = next(target_terms[name])
            received = attend_additively(
                target_scores, source_scores, values, block.edges[relation], _NEGATIVE_SLOPE
            )
            outputs[name] = outputs[name].add(received, alpha=self.term_scales[name])
        return outputs

    def _row_products(self, block: Block) -> tuple[list[RowProduct], dict[str, RowProduct]]:
        """Return the products that the layer needs of each relation's sources, and of the targets.

        A relation's sources give z and z . a_source. A type's targets give the self term, if there
        is one, and then z . a_target for each relation into that type.
        """
        relations = self.hop.relations
        # A score needs z only through z . a, so a is folded into the matrix: [inputs, heads].
        by_head = self.weights.unflatten(2, self.source_attention.shape[1:])
        source_scorers = (by_head * self.source_attention[:, None]).sum(3)
        target_scorers = (by_head * self.target_attention[:, None]).sum(3)
        source_products = [
            RowProduct(relation.source, block.picks[relation], [self.weights[i], source_scorers[i]])
            for i, relation in enumerate(relations)
        ]
        target_products = {}
        for name in self.hop.targets:
            matrices = [
                target_scorers[i] for i, relation in enumerate(relations) if relation.target == name
            ]
            if self.self_weight is not None:
                matrices.insert(0, self.self_weight)
            if matrices:
                target_products[name] = RowProduct(name, target_positions(block, name), matrices)
        return source_products, target_products


class RGAT(AttentionModel):
    """The model of `model=rgat`. With `self_term`, a node's own row joins its relations' terms."""

    def __init__(
        self,
        graph: TypedGraph,
        shape: Shape,
        heads: Annotated[int, POSITIVE] = 4,
        self_term: bool = True,
    ) -> None:
        self.self_term = self_term
        super().__init__(graph, shape, heads)

    def make_layer(self, hop: Hop, inputs: int, outputs: int) -> nn.Module:
        return RGATLayer(hop, inputs, outputs, self.heads, self.self_term)

"""The Heterogeneous Graph Transformer (Hu et al., 2020), in the form of DGL's `HGTConv`.

For each head, along an edge from u to v under relation r, with matrices K, Q, V and A by type:
    score   = (h(u) K R_key) . (h(v) Q) * prior_r / sqrt(head size)
    message = h(u) V R_message
    h'(v)   = LayerNorm(g * (sum of softmax(score) * message) A + (1 - g) * h(v))
The softmax runs over all of v's edges, whatever their relation, and g is a learned gate by type.
An edge's weight multiplies its term of the softmax. Each relation's weights into v are first scaled
to a mean of 1, since two relations need not weigh in one unit.
"""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from quietgnn.graph.graph import Hop, Relation
from quietgnn.kernels.attention import attend, edge_dot
from quietgnn.kernels.edges import Edges
from quietgnn.kernels.matmul import matmul
from quietgnn.models.attention import AttentionModel
from quietgnn.models.inputs import LayerInputs, RowProduct
from quietgnn.models.layers import target_positions, weight_matrix
from quietgnn.sampling.block import Block
from quietgnn.sampling.view import View


class HGTLayer(nn.Module):
    """One HGT layer, whose inputs and outputs have the same `width`."""

    def __init__(self, hop: Hop, width: int, heads: int) -> None:
        super().__init__()
        self.hop = hop
        self.heads = heads
        self.keys = weight_matrix(len(hop.sources), width, width)
        self.values = weight_matrix(len(hop.sources), width, width)
        self.queries = weight_matrix(len(hop.targets), width, width)
        self.outputs = weight_matrix(len(hop.targets), width, width)
        head_size = width // heads
        self.relation_keys = weight_matrix(len(hop.relations), heads, head_size, head_size)
        self.relation_messages = weight_matrix(len(hop.relations), heads, head_size, head_size)
        self.priors = nn.Parameter(torch.ones(len(hop.relations), heads))
        self.gates = nn.Parameter(torch.ones(len(hop.targets)))
        self.norm = nn.LayerNorm(width)

    def forward(self, block: Block, inputs: LayerInputs) -> dict[str, Tensor]:
        """Return the [targets, width] values of each target type."""
        hop = self.hop
        # The product with the identity gives the targets' own mapped rows, for the skip connection.
        identity = torch.eye(self.keys.shape[1], device=self.keys.device)
        target_products = [
            RowProduct(name, target_positions(block, name), [self.queries[i], identity])
            for i, name in enumerate(hop.targets)
        ]
        source_products = [
            RowProduct(relation.source, block.picks[relation], self._key_and_message_matrices(i))
            for i, relation in enumerate(hop.relations)
        ]
        projected = inputs.multiply([*target_products, *source_products])
        by_relation = dict(zip(hop.relations, projected[len(target_products) :], strict=True))

        outputs = {}
        for i, name in enumerate(hop.targets):
            queries, skip = projected[i]
            gate = self.gates[i].sigmoid()
            mixed = (1 - gate) * skip
            incoming = [pair for relation, pair in by_relation.items() if relation.target == name]
            if incoming:
                keys, messages = map(torch.cat, zip(*incoming, strict=True))
                edges = block.edges[_merged_relation(name)]
                received = attend(edge_dot(queries, keys, edges, self.heads), messages, edges)
                mixed = mixed + matmul(received, gate * self.outputs[i])
            outputs[name] = self.norm(mixed)
        return outputs

    def _key_and_message_matrices(self, relation_index: int) -> tuple[Tensor, Tensor]:
        """Return the matrices that take a source's row straight to its key and to its message."""
        source_index = self.hop.sources.index(self.hop.relations[relation_index].source)
        head_size = self.relation_keys.shape[-1]
        scale = self.priors[relation_index] / head_size**0.5
        key_blocks = self.relation_keys[relation_index] * scale[:, None, None]
        return (
            self.keys[source_index] @ torch.block_diag(*key_blocks),
            self.values[source_index] @ torch.block_diag(*self.relation_messages[relation_index]),
        )


class HGT(AttentionModel):
    """The model of `model=hgt`."""

    needs_hidden_inputs = True

    def make_layer(self, hop: Hop, inputs: int, outputs: int) -> nn.Module:
        return HGTLayer(hop, outputs, self.heads)

    @staticmethod
    def transform(block: Block, view: View) -> Block:
        """Merge all the relations into each target type, so that one softmax covers their edges."""
        block = AttentionModel.transform(block, view)
        merged = {}
        for name in block.targets:
            relations = [relation for relation in block.edges if relation.target == name]
            if relations:
                merged[_merged_relation(name)] = _merge_edges(block, relations)
        return replace(block, edges=merged)


def _merge_edges(block: Block, relations: list[Relation]) -> Edges:
    """Join the edges of relations into one type, sorted by target.

    The merged sources index the concatenation of the relations' `block.picks`.
    """
    parts = [block.edges[relation] for relation in relations]
    starts = np.cumsum([0, *(len(block.picks[relation]) for relation in relations)]).tolist()
    sources = torch.cat([part.sources + start for part, start in zip(parts, starts, strict=False)])
    by_target = torch.cat([part.targets() for part in parts]).argsort(stable=True)
    offsets = torch.stack([part.offsets for part in parts]).sum(0).int()
    weights = None
    if any(part.weights is not None for part in parts):
        weights = torch.cat([_relative_weights(part) for part in parts])[by_target]
    return Edges(offsets, sources.index_select(0, by_target), weights)


def _relative_weights(edges: Edges) -> Tensor:
    """Return each edge's weight over the mean weight of its target's edges."""
    return edges.averaged().coefficients() * edges.offsets.diff()[edges.targets()]


def _merged_relation(node_type: str) -> Relation:
    """Return the key under which a transformed block holds all the edges into a type."""
    return Relation("", "all", node_type)

"""R-GAT: a GAT (Velickovic et al., 2018) for each relation, summed over the relations.

For each head of relation r, with z = h W_r:
    h'(v) = sum over u of softmax_u(LeakyReLU(z(u) . a_source + z(v) . a_target)) z(u)
The heads are concatenated.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from quietgnn.graph.graph import Hop
from quietgnn.kernels.attention import attend
from quietgnn.kernels.project import project
from quietgnn.models.attention import AttentionModel
from quietgnn.models.base import Inputs, own_rows, weight_matrix
from quietgnn.sampling.block import Block

_NEGATIVE_SLOPE = 0.2


class RGATLayer(nn.Module):
    def __init__(self, hop: Hop, inputs: int, outputs: int, heads: int) -> None:
        super().__init__()
        self.hop = hop
        count = len(hop.relations)
        self.weights = weight_matrix(count, inputs, outputs)
        self.source_attention = weight_matrix(count, heads, outputs // heads)
        self.target_attention = weight_matrix(count, heads, outputs // heads)
        self.biases = nn.Parameter(torch.zeros(len(hop.targets), outputs))

    def forward(self, block: Block, inputs: Inputs) -> dict[str, Tensor]:
        # A score needs z only through z . a, so a is folded into the matrix: [inputs, heads].
        by_head = self.weights.unflatten(2, self.source_attention.shape[1:])
        to_source = (by_head * self.source_attention[:, None]).sum(3)
        to_target = (by_head * self.target_attention[:, None]).sum(3)
        projections = []
        for i, r in enumerate(self.hop.relations):
            projections += [
                inputs.projection(r.source, block.picks[r], self.weights[i], to_source[i]),
                inputs.projection(r.target, own_rows(block, r.target), to_target[i]),
            ]
        projected = iter(project(inputs.rows, projections))

        out = {
            name: bias.repeat(len(block.targets[name]), 1)
            for name, bias in zip(self.hop.targets, self.biases, strict=True)
        }
        for relation in self.hop.relations:
            (values, at_source), (at_target,) = next(projected), next(projected)
            edges = block.edges[relation]
            scores = at_source.index_select(0, edges.sources.long())
            scores = scores + at_target.index_select(0, edges.targets())
            scores = functional.leaky_relu(scores, _NEGATIVE_SLOPE)
            out[relation.target] = out[relation.target] + attend(scores, values, edges)
        return out


class RGAT(AttentionModel):
    def make_layer(self, hop: Hop, inputs: int, outputs: int) -> nn.Module:
        return RGATLayer(hop, inputs, outputs, self.heads)

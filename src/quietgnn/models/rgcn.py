"""R-GCN (Schlichtkrull et al., 2018), with a full matrix for each relation.

h'(v) = h(v) W_self + sum over relations r of (mean of h(u) over v's neighbours under r) W_r + b
"""

from collections.abc import Iterator

from torch import nn

from quietgnn.graph.graph import Hop
from quietgnn.kernels.convolve import Term
from quietgnn.models.base import LinearLayer, Model, self_term, weight_matrix
from quietgnn.sampling.block import Block


class RGCNLayer(LinearLayer):
    def __init__(self, hop: Hop, inputs: int, outputs: int) -> None:
        super().__init__(outputs)
        self.relations = hop.relations
        self.self_weight = weight_matrix(inputs, outputs)
        self.relation_weights = weight_matrix(len(hop.relations), inputs, outputs)

    def terms(self, block: Block, target: str) -> Iterator[Term]:
        yield self_term(block, target, self.self_weight)
        for relation, matrix in zip(self.relations, self.relation_weights, strict=True):
            if relation.target == target:
                yield Term(relation.source, [block.edges[relation]], matrix)


class RGCN(Model):
    def make_layer(self, hop: Hop, inputs: int, outputs: int) -> nn.Module:
        return RGCNLayer(hop, inputs, outputs)

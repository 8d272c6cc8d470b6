"""GraphSAGE with the mean aggregator (Hamilton et al., 2017). All relations share one matrix.

h'(v) = h(v) W_self + (sum over relations of the mean of h(u) over v's neighbours) W + b
"""

from torch import nn

from quietgnn.graph.graph import Hop
from quietgnn.kernels.convolve import Term
from quietgnn.models.base import LinearLayer, Model, self_term, shared_terms, weight_matrix
from quietgnn.sampling.block import Block


class SAGELayer(LinearLayer):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(outputs)
        self.self_weight = weight_matrix(inputs, outputs)
        self.weight = weight_matrix(inputs, outputs)

    def terms(self, block: Block, target: str) -> list[Term]:
        return [
            self_term(block, target, self.self_weight),
            *shared_terms(block, target, self.weight),
        ]


class GraphSAGE(Model):
    def make_layer(self, hop: Hop, inputs: int, outputs: int) -> nn.Module:
        return SAGELayer(inputs, outputs)

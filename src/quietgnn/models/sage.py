"""GraphSAGE with the mean aggregator (Hamilton et al., 2017). All relations share one matrix.

h'(v) = h(v) W_self + (sum over relations of the mean of h(u) over v's neighbours) W + b
"""

from torch import nn

from quietgnn.graph.graph import Hop
from quietgnn.models.base import Model
from quietgnn.models.layers import LinearLayer, MessageTerm, weight_matrix


class SAGELayer(LinearLayer):
    """One GraphSAGE layer, with a self matrix and one matrix for all the neighbours' means."""

    def __init__(self, hop: Hop, inputs: int, outputs: int) -> None:
        super().__init__(hop, outputs)
        self.self_weight = weight_matrix(inputs, outputs)
        self.weight = weight_matrix(inputs, outputs)

    def messages(self) -> dict[str, list[MessageTerm]]:
        return {
            name: [
                MessageTerm([self.loop(name)], self.self_weight),
                MessageTerm(self.into(name), self.weight),
            ]
            for name in self.hop.targets
        }


class GraphSAGE(Model):
    """The model of `model=sage`."""

    def make_layer(self, hop: Hop, inputs: int, outputs: int) -> nn.Module:
        return SAGELayer(hop, inputs, outputs)

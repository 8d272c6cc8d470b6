"""R-GCN (Schlichtkrull et al., 2018), with a full matrix for each relation.

h'(v) = h(v) W_self + sum over relations r of (mean of h(u) over v's neighbours under r) W_r + b
"""

from torch import nn

from quietgnn.graph.graph import Hop
from quietgnn.models.base import Model
from quietgnn.models.layers import LinearLayer, MessageTerm, weight_matrix


class RGCNLayer(LinearLayer):
    """One R-GCN layer, with a self matrix and a matrix for each relation."""

    def __init__(self, hop: Hop, inputs: int, outputs: int) -> None:
        super().__init__(hop, outputs)
        self.self_weight = weight_matrix(inputs, outputs)
        self.relation_weights = weight_matrix(len(hop.relations), inputs, outputs)

    def messages(self) -> dict[str, list[MessageTerm]]:
        messages = {
            name: [MessageTerm([self.loop(name)], self.self_weight)] for name in self.hop.targets
        }
        for relation, matrix in zip(self.hop.relations, self.relation_weights, strict=True):
            messages[relation.target].append(MessageTerm([relation], matrix))
        return messages


class RGCN(Model):
    """The model of `model=rgcn`."""

    def make_layer(self, hop: Hop, inputs: int, outputs: int) -> nn.Module:
        return RGCNLayer(hop, inputs, outputs)

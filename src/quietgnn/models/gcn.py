"""GCN (Kipf and Welling, 2017). All relations share one matrix.

h'(v) = (sum over u in v's neighbours and v itself of h(u) / sqrt(d(u) d(v))) W + b

d is one more than the in-degree in the whole graph, over all relations. A sampled sum is scaled
by (neighbours / sampled neighbours), so its expectation is the full sum. Where edges have weights,
each term is multiplied by its edge's weight, and d adds the weights up. An edge that the batch may
not see counts nowhere.
"""

from dataclasses import replace

import torch
from torch import Tensor, nn

from quietgnn.graph.graph import Hop
from quietgnn.kernels.edges import Edges
from quietgnn.models.base import Model
from quietgnn.models.layers import LinearLayer, MessageTerm, weight_matrix
from quietgnn.sampling.block import Block, loops
from quietgnn.sampling.view import View


class GCNLayer(LinearLayer):
    """One GCN layer. `GCN.transform` has put the degree normalisation into the edge weights."""

    def __init__(self, hop: Hop, inputs: int, outputs: int) -> None:
        super().__init__(hop, outputs)
        self.weight = weight_matrix(inputs, outputs)

    def messages(self) -> dict[str, list[MessageTerm]]:
        return {
            name: [MessageTerm([*self.into(name), loops(name)], self.weight)]
            for name in self.hop.targets
        }


class GCN(Model):
    """The model of `model=gcn`."""

    def make_layer(self, hop: Hop, inputs: int, outputs: int) -> nn.Module:
        return GCNLayer(hop, inputs, outputs)

    @staticmethod
    def transform(block: Block, view: View) -> Block:
        """Weigh each edge by 1 / sqrt(d(u) d(v)), rescaled for sampling, and add the self-loops."""
        norms = {name: _degrees(view, name, ids).rsqrt() for name, ids in block.sources.items()}
        weighted = {}
        for relation, edges in block.edges.items():
            targets = block.targets[relation.target]
            full_degrees = view.degrees(relation, targets)
            sampled_degrees = edges.offsets.diff()
            target_scales = norms[relation.target][: len(targets)] * full_degrees / sampled_degrees
            weights = norms[relation.source][edges.sources] * target_scales[edges.targets()]
            if edges.weights is not None:
                weights *= edges.weights
            weighted[relation] = replace(edges, weights=weights)
        for name, ids in block.targets.items():
            weights = norms[name][: len(ids)].square()
            weighted[loops(name)] = Edges.loops(len(ids), ids.device, weights)
        return replace(block, edges=weighted)


def _degrees(view: View, node_type: str, nodes: Tensor) -> Tensor:
    """Return d for each node: 1 plus its weighted in-degree over all relations."""
    degrees = torch.ones_like(nodes)
    for relation in view.graph.adjacency:
        if relation.target == node_type:
            degrees = degrees + view.strengths(relation, nodes)
    return degrees.float()

"""GCN (Kipf and Welling, 2017). All relations share one matrix.

h'(v) = (sum over u in v's neighbours and v itself of h(u) / sqrt(d(u) d(v))) W + b

d is one more than the in-degree in the whole graph, over all relations. A sampled sum is scaled
by (neighbours / sampled neighbours), so its expectation is the full sum.
"""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from quietgnn.graph.graph import Graph, Hop, Relation
from quietgnn.kernels.convolve import Term
from quietgnn.kernels.edges import Edges
from quietgnn.models.base import LinearLayer, Model, Shape, shared_terms, weight_matrix
from quietgnn.sampling.block import Block

_SELF_LOOP = "\0self"  # No relation of the user's has this name.


class GCNLayer(LinearLayer):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(outputs)
        self.weight = weight_matrix(inputs, outputs)

    def terms(self, block: Block, target: str) -> list[Term]:
        return shared_terms(block, target, self.weight)


class GCN(Model):
    def __init__(self, graph: Graph, shape: Shape) -> None:
        super().__init__(graph, shape)
        self._adjacency = graph.adjacency

    def make_layer(self, hop: Hop, inputs: int, outputs: int) -> nn.Module:
        return GCNLayer(inputs, outputs)

    def prepare(self, block: Block) -> Block:
        """Weigh the edges, and add the self-loops."""
        norms = {name: self._degrees(name, ids).rsqrt() for name, ids in block.sources.items()}
        weighted = {}
        for relation, edges in block.edges.items():
            count = edges.num_targets
            degrees = self._adjacency[relation].degrees(block.sources[relation.target][:count])
            scale = (
                norms[relation.target][:count] * torch.from_numpy(degrees) / edges.offsets.diff()
            )
            weights = norms[relation.source][edges.sources] * scale[edges.targets()]
            weighted[relation] = replace(edges, weights=weights)
        for name, ids in block.targets.items():
            loops = Edges.loops(len(ids), ids.device, norms[name][: len(ids)].square())
            weighted[Relation(name, _SELF_LOOP, name)] = loops
        return replace(block, edges=weighted)

    def _degrees(self, node_type: str, nodes: np.ndarray) -> Tensor:
        degrees = np.ones(len(nodes), np.float32)
        for relation, adjacency in self._adjacency.items():
            if relation.target == node_type:
                degrees += adjacency.degrees(nodes)
        return torch.from_numpy(degrees)

"""What the attention models share: heads, and a classifier after the last layer."""

from dataclasses import replace

import numpy as np
import torch

from quietgnn.graph.graph import Graph
from quietgnn.kernels.ids import relabel
from quietgnn.models.base import Model, Shape
from quietgnn.sampling.block import Block


class AttentionModel(Model):
    linear = False

    def __init__(self, graph: Graph, shape: Shape, heads: int = 4) -> None:
        self.heads = heads
        super().__init__(graph, shape)

    def prepare(self, block: Block) -> Block:
        """Number each relation's sources apart, so that it projects only the rows it reads."""
        scratch = np.zeros(max(map(len, block.sources.values())), np.int32)
        picks, renumbered = {}, {}
        for relation, edges in block.edges.items():
            distinct, positions = relabel(edges.sources.numpy(), scratch)
            picks[relation] = torch.from_numpy(distinct.astype(np.int32))
            renumbered[relation] = replace(edges, sources=torch.from_numpy(positions))
        return replace(block, edges=renumbered, picks=picks)

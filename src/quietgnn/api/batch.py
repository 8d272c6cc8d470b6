"""What `quietgnn.Loader` yields."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from quietgnn.errors import QuietGNNError
from quietgnn.loader import dgl, pyg
from quietgnn.loader.loader import SampledBatch
from quietgnn.parallel.setup import Setup
from quietgnn.sampling.native import SubgraphSampler


class Batch:
    """One rank's share of a step. It may have no seeds. It holds copies, so it can be kept."""

    def __init__(self, batch: SampledBatch, setup: Setup, training: bool) -> None:
        self._batch, self._setup, self._training = batch, setup, training
        self.seeds: Tensor = batch.blocks[-1].targets[setup.graph.target.node_type]
        self.loss_scale: float = setup.ranks / batch.global_size
        """Times a rank's summed loss, it makes the ranks' mean gradient that of the mean loss."""

    @cached_property
    def labels(self) -> Tensor:
        """Of the seeds: class numbers, or rows of 0 and 1. An unlabelled node has -1."""
        return self._labels(self._batch.seeds)

    def to_pyg(self) -> Any:
        """`Data`, or `HeteroData` for several types or relations, as `NeighborLoader` gives it."""
        if not isinstance(self._setup.sampling.sampler, SubgraphSampler):
            raise QuietGNNError(
                "PyG takes one subgraph, and this train.sampler gives a block for each layer. "
                "Remove it, or use to_dgl()."
            )
        graph, blocks = self._setup.graph, self._batch.blocks
        nodes = self._setup.runtime.bus.read_back(blocks[0].sources[graph.target.node_type])
        return pyg.to_data(graph, blocks, self._inputs(), self._labels(nodes))

    def to_dgl(self) -> list[Any]:
        """A block for each layer. The first has `srcdata["feat"]`, the last `dstdata["label"]`."""
        return dgl.to_blocks(self._setup.graph, self._batch.blocks, self._inputs(), self.labels)

    def _inputs(self) -> dict[str, Tensor]:
        widths = self._setup.graph.input_widths(self._setup.shape.embedding_dim)
        return pyg.inputs(widths, {name: rows.matrix() for name, rows in self._batch.rows.items()})

    def _labels(self, nodes: np.ndarray) -> Tensor:
        target = self._setup.graph.target
        labels = self._setup.runtime.bus.to_device(torch.from_numpy(target.labels[nodes]), "blocks")
        return labels.float() if target.multi_label else labels.long()

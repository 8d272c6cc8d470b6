"""What `quietgnn.Loader` yields."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from quietgnn.errors import QuietGNNError
from quietgnn.loader import dgl, pyg
from quietgnn.loader.loader import SampledBatch
from quietgnn.parallel.setup import Setup


class Batch:
    """One rank's share of a step. It may have no seeds. It holds copies, so it can be kept."""

    def __init__(self, batch: SampledBatch, setup: Setup, training: bool) -> None:
        self._batch, self._setup, self._training = batch, setup, training
        self.loss_scale: float = setup.ranks / batch.global_size
        """Scale a rank's summed loss by this, and the ranks' mean gradient is the mean loss's."""
        self.pairs: Tensor | None = None
        """If the seeds are edges, each end's place among the nodes of its type: [2, seeds]."""
        self.negatives: Tensor | None = None
        """The places of the negative targets, which all seed edges share. There may be none."""
        self.edge_features: Tensor | None = None
        """The seed edges' features, [seeds, width]. The width may be 0."""
        types, nodes = setup.graph.target.seed_types, batch.blocks[-1].targets
        self.seeds: Tensor = nodes[types[0]]
        """The seeds' node numbers. For edges, they are those of both ends: [2, seeds]."""
        if batch.pairs:
            sources, targets, negatives, self.edge_features, _ = batch.pairs
            source_nodes, target_nodes = nodes[types[0]], nodes[types[-1]]
            # If the ends differ in type, `batch.pairs` counts the targets after the sources.
            first_target = len(source_nodes) if len(types) > 1 else 0
            self.pairs = torch.stack([sources, targets - first_target]).long()
            self.negatives = (negatives - first_target).long()
            self.seeds = torch.stack([source_nodes[self.pairs[0]], target_nodes[self.pairs[1]]])

    def __iter__(self) -> Iterator[Tensor]:
        """Yield the labels. Lightning iterates over a batch to find its size."""
        yield self.labels

    @cached_property
    def labels(self) -> Tensor:
        """The seeds' labels: class numbers, rows of 0 and 1, or amounts. A link's label is 1.

        A missing class is -1, and a missing amount is NaN.
        """
        return self._setup.task.labels(self._batch.seeds)

    def to_pyg(self) -> Any:
        """Return `Data` or `HeteroData`, as `NeighborLoader` or `LinkNeighborLoader` gives it."""
        if not self._setup.sampling.sampler.expands_once:
            raise QuietGNNError(
                "PyG takes one subgraph, and this train.sampler gives a block for each layer. "
                "Remove it, or use to_dgl()."
            )
        graph, blocks = self._setup.graph, self._batch.blocks
        bus, moments = self._setup.runtime.bus, blocks[0].moments
        data = pyg.to_data(graph, blocks, self._inputs(), bus)
        seeded = pyg.seed_storage(graph, data)
        if moments:
            seeded.seed_time = moments.times[: sum(map(len, blocks[-1].targets.values()))]
        if self.pairs is None or self.negatives is None:
            seeded.batch_size = len(self.seeds)
            if graph.target.rows:  # Only a seed has the time of a label.
                seeded.y = self.labels
            else:
                nodes = bus.read_back(blocks[0].sources[graph.target.node_type])
                seeded.y = self._setup.task.labels(nodes)
            return data
        index, labels = self.pairs, self.labels
        if len(self.negatives):
            negative_edges = torch.stack([index[0], _one_negative_each(self.negatives, index[1])])
            index = torch.cat([index, negative_edges], 1)
            labels = torch.cat([labels, torch.zeros_like(labels)])
        seeded.edge_label_index, seeded.edge_label = index, labels
        if moments:
            seeded.edge_label_time = moments.by_type()[graph.target.node_type][index[0]]
        return data

    def to_dgl(self) -> list[Any]:
        """Return a DGL block for each layer.

        The first has `srcdata["feat"]`. If the seeds are nodes, the last has `dstdata["label"]`.
        """
        labels = self.labels if self.pairs is None else None
        return dgl.to_blocks(self._setup.graph, self._batch.blocks, self._inputs(), labels)

    def _inputs(self) -> dict[str, Tensor]:
        widths = self._setup.graph.input_widths(self._setup.shape.embedding_dim)
        return pyg.inputs(widths, self._batch.rows)


def _one_negative_each(negatives: Tensor, targets: Tensor) -> Tensor:
    """Deal the shared negatives to the edges in turn, one to each.

    An edge that is dealt its own target gets the first negative that differs from it instead.
    """
    dealt = negatives[torch.arange(len(targets), device=targets.device) % len(negatives)]
    spare = negatives[(negatives != targets[:, None]).int().argmax(1)]
    return torch.where(dealt == targets, spare, dealt)

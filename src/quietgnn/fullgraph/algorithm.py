"""The full-graph step: an epoch is one batch, and every layer runs over all vertices."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from torch import Tensor

from quietgnn.comm.peers import Peers
from quietgnn.fullgraph.columns import Columns
from quietgnn.fullgraph.grid import even_split
from quietgnn.fullgraph.layer import Layer
from quietgnn.fullgraph.mesh import Mesh
from quietgnn.graph.graph import Graph
from quietgnn.kernels.dropout import relu_dropout
from quietgnn.kernels.random import derive_key
from quietgnn.models.base import Model
from quietgnn.parallel.algorithm import Batches
from quietgnn.sampling.schedule import training_key
from quietgnn.store.table import Owned


@dataclass(frozen=True)
class WholeBatch:
    nodes: np.ndarray
    global_size: int
    rows: Tensor
    """Of this rank's block, those that its row of the grid classifies."""
    key: int = 0


@dataclass(frozen=True)
class FullGraph:
    graph: Graph
    model: Model
    """A GCN, of which only the parameters are used."""
    layers: Sequence[Layer]
    held: np.ndarray
    """The ascending ids of the nodes in this rank's blocks."""
    features: Tensor
    mesh: Mesh
    gradient_peers: Peers
    seed: int
    details: Mapping[str, Any]

    @contextmanager
    def training_batches(self, epoch: int, first: int = 0) -> Iterator[Batches]:
        key = training_key(self.seed, epoch, 0)
        yield Batches(1, iter([WholeBatch(*self._training, key)]))

    @contextmanager
    def evaluation_batches(self, nodes: np.ndarray) -> Iterator[Batches]:
        rows, mesh = self._find(nodes), self.mesh
        if mesh.grid.replicated:
            rows = np.array_split(rows, mesh.grid.layers)[mesh.place.layer]
        yield Batches(1, iter([WholeBatch(*self._deal(rows, len(nodes)))]))

    def forward(self, batch: WholeBatch) -> Tensor:
        return self._through(self.layers, batch)

    def represent(self, batch: WholeBatch) -> Tensor:
        return self._through(self.layers[:-1] or self.layers, batch)

    def _through(self, layers: Sequence[Layer], batch: WholeBatch) -> Tensor:
        columns, model, block = Columns(self.mesh), self.model, self.features
        rate = model.shape.dropout if model.training else 0.0
        for depth, (layer, dense) in enumerate(zip(layers, model.layers, strict=False)):
            weight, bias = dense.get_parameter("weight"), dense.get_parameter("bias")
            own = columns.own(len(bias))
            block = layer(block, weight)
            with self.mesh.timers.phase("dense"):
                block += bias[own]
                if depth < len(self.layers) - 1:
                    key = derive_key(batch.key, depth, model.node_type)
                    block = relu_dropout(block, self._held_on_device, rate, key, own.start)
        return columns.dealt(block.index_select(0, batch.rows), len(bias))

    def update(self, batch: WholeBatch) -> None:
        """Nothing is learned outside the model."""

    def history(self) -> Mapping[str, np.ndarray]:
        return {}

    def recall(self, history: Mapping[str, np.ndarray], epoch: int) -> None:
        pass

    def owned(self) -> Mapping[str, Owned]:
        return {}

    def rewriting(self) -> AbstractContextManager[Mapping[str, Owned]]:
        return nullcontext({})

    @cached_property
    def _held_on_device(self) -> Tensor:
        return self.mesh.bus.send_index(self.held)

    @cached_property
    def _training(self) -> tuple[np.ndarray, int, Tensor]:
        nodes = self.graph.split.train
        return self._deal(self._find(nodes), len(nodes))

    def _find(self, nodes: np.ndarray) -> np.ndarray:
        return np.flatnonzero(np.isin(self.held, nodes, kind="table"))

    def _deal(self, rows: np.ndarray, total: int) -> tuple[np.ndarray, int, Tensor]:
        share = even_split(len(rows), self.mesh.grid.columns)[self.mesh.place.column]
        nodes = self.held[rows[share.start : share.stop]].astype(np.int64)
        return nodes, total, self.mesh.bus.send_index(rows)

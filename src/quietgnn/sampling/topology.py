"""The graph's edges, where the sampler reads them: on the device, pinned, or on the host."""

import numpy as np
import torch
from torch import Tensor

from quietgnn.comm.bus import Bus
from quietgnn.graph.graph import Graph, Relation
from quietgnn.kernels.memory import HOST, as_tensor


class Topology:
    def __init__(self, graph: Graph, bus: Bus | None = None) -> None:
        """A `bus`'s device gets a copy if it has room, and else reads the host's if that pins."""
        self.graph, self._bus, self._pinned = graph, None, False
        self._host = [as_tensor(array) for arrays in graph.adjacency.values() for array in arrays]
        arrays = self._host
        if bus and bus.has_room(sum(array.nbytes for array in arrays)):
            arrays, self._bus = [_copy(array, bus) for array in self._host], bus
        elif bus and not bus.in_place:
            bus.pin(self._host)
            views = [bus.view(own) if len(own) else own.to(bus.device) for own in self._host]
            if len(seen := [view for view in views if view is not None]) == len(views):
                arrays, self._bus, self._pinned = seen, bus, True
        self._arrays = dict(
            zip(graph.adjacency, zip(arrays[::2], arrays[1::2], strict=True), strict=True)
        )

    def __getitem__(self, relation: Relation) -> tuple[Tensor, Tensor]:
        """As in `Adjacency`."""
        return self._arrays[relation]

    @property
    def on_host(self) -> bool:
        return self._bus is None

    @property
    def device(self) -> torch.device:
        return self._bus.device if self._bus else HOST

    def place(self, ids: np.ndarray) -> Tensor:
        return self._bus.send_ids(ids) if self._bus else torch.from_numpy(ids.astype(np.int64))

    def read_back(self, ids: Tensor) -> np.ndarray:
        return self._bus.read_back(ids) if self._bus else ids.numpy()

    def degrees(self, relation: Relation, nodes: Tensor) -> Tensor:
        indptr = self[relation][0]
        return indptr[1:].index_select(0, nodes) - indptr.index_select(0, nodes)

    def charge(self, relation: Relation, nodes: int, edges: int) -> None:
        """Count what sampling so many edges of so many nodes has read across the bus."""
        if self._bus and self._pinned:
            indptr, indices = self[relation]
            size = 2 * nodes * indptr.itemsize + edges * indices.itemsize
            self._bus.ledger.record("host", "blocks", size)


def _copy(array: Tensor, bus: Bus) -> Tensor:
    there = torch.empty_like(array, device=bus.device)
    bus.copy(array, there, "control")
    return there

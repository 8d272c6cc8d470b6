"""The distributed sparse product, from a rank's block of H to the same block of A H."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor

from quietgnn.kernels import varint
from quietgnn.kernels.aggregate import add_product
from quietgnn.kernels.edges import Edges
from quietgnn.parallel.fullgraph.grid import Stage
from quietgnn.parallel.fullgraph.matrix import Matrix
from quietgnn.parallel.fullgraph.station import Station

Term = tuple[Edges, Tensor]
Widen = Callable[[Tensor], Tensor]


class Product(ABC):
    def __init__(self, station: Station) -> None:
        self._station = station
        self._to_device = partial(station.link.to_device, purpose="blocks")

    def __call__(self, block: Tensor, widen: Widen = Tensor.float) -> Tensor:
        """Rows travel as they are stored, and `widen` makes float32 of them. Collective."""
        station = self._station
        out = torch.zeros(len(station.summed), block.shape[1], device=block.device)
        for edges, rows in self._terms(block.contiguous()):
            with station.timers.phase("sparse"):
                add_product(out, edges, widen(rows))
            del edges, rows  # So that only two stages are ever in memory.
        with station.talking(station.fibre):
            if not station.grid.replicated:
                return station.fibre.reduce_scatter(out, station.fibre_counts, "activations")
            station.fibre.all_reduce(out, "activations")
            return out

    @abstractmethod
    def _terms(self, block: Tensor) -> Iterator[Term]:
        """The products that this rank must add up. The next one's rows are on their way."""


class Broadcasts(Product):
    """SUMMA: at each stage, a block of H goes down each column, and one of A along each row."""

    def __init__(self, station: Station, matrix: Matrix, send_adjacency: bool) -> None:
        """Without `send_adjacency`, a rank keeps the blocks of A that it would be sent."""
        super().__init__(station)
        self._kept: dict[Stage, Edges] = {}
        self._packed: dict[Stage, Tensor] = {}
        self._sizes: list[int] = []
        for stage in station.stages:
            if not send_adjacency or station.across.size == 1:
                edges = matrix.block(station.summed, stage.vertices)
                self._kept[stage] = edges.moved(self._to_device)
            elif stage.adjacency_root == station.place.column:
                edges = matrix.block(station.summed, stage.vertices)
                self._packed[stage] = self._to_device(_pack(edges))
        if send_adjacency:
            own = [self._packed[s].shape[1] if s in self._packed else 0 for s in station.stages]
            self._sizes = np.sum(station.across.share(own), axis=0).tolist()

    def _terms(self, block: Tensor) -> Iterator[Term]:
        station, coming = self._station, None
        for number in range(len(station.stages)):
            with station.talking(station.down, station.across):
                term = (coming or self._start(number, block))()
                ahead = not station.barriers and number + 1 < len(station.stages)
                coming = self._start(number + 1, block) if ahead else None
            yield term
            del term

    def _start(self, number: int, block: Tensor) -> Callable[[], Term]:
        station = self._station
        vertices, _, root = station.stages[number]
        edges = self._adjacency(number)
        if root == station.place.row:
            rows = block[vertices.start - station.held.start : vertices.stop - station.held.start]
        else:
            rows = block.new_empty(len(vertices), block.shape[1])
        activations = station.down.start_broadcast(rows, root, "activations")
        return lambda: (edges, activations.wait())

    def _adjacency(self, number: int) -> Edges:
        """It arrives before the stage's rows set out: NCCL can deadlock on two groups at once."""
        station = self._station
        if (stage := station.stages[number]) in self._kept:
            return self._kept[stage]
        packed = self._packed.get(stage)
        if packed is None:
            shape, device = (3, self._sizes[number]), station.link.device
            packed = torch.empty(shape, dtype=torch.int32, device=device)
        station.across.start_broadcast(packed, stage.adjacency_root, "adjacency").wait()
        return _unpack(packed, len(station.summed))


def _pack(edges: Edges) -> Tensor:
    """Three words a nonzero: its row, its column, and the bits of its value."""
    values = edges.coefficients().view(torch.int32)
    return torch.stack([edges.targets().int(), edges.sources, values])


def _unpack(packed: Tensor, rows: int) -> Edges:
    starts = torch.arange(rows + 1, dtype=torch.int32, device=packed.device)
    offsets = torch.searchsorted(packed[0], starts, out_int32=True)
    return Edges(offsets, packed[1], packed[2].view(torch.float32))


def halo(matrix: Matrix, held: range, stages: list[Stage]) -> tuple[Edges, np.ndarray]:
    """The edges into `held` from the stages' other vertices, and the vertices that they read."""
    others = [np.arange(s.vertices.start, s.vertices.stop) for s in stages if s.vertices != held]
    candidates = np.concatenate([np.empty(0, int), *others])
    edges = matrix.block(held, candidates)
    used = np.zeros(len(candidates), bool)
    used[edges.sources.numpy()] = True
    sources = (used.cumsum(dtype=np.int32) - 1)[edges.sources.numpy()]
    return Edges(edges.offsets, torch.from_numpy(sources), edges.weights), candidates[used]


class SparsityAware(Product):
    """Only the rows that meet a nonzero move, in one all-to-all. For grids of one column."""

    def __init__(self, station: Station, matrix: Matrix) -> None:
        """The ranks exchange the lists of those rows, once. Collective."""
        super().__init__(station)
        held, starts = station.held, station.part_starts
        self._own = None
        if any(stage.activation_root == station.place.row for stage in station.stages):
            self._own = matrix.block(held, held).moved(self._to_device)
        edges, needed = halo(matrix, held, station.stages)
        self._halo = edges.moved(self._to_device)

        lists = np.split(needed, np.searchsorted(needed, starts[1:]))
        gaps = [np.diff(own, prepend=start) for own, start in zip(lists, starts, strict=True)]
        arrived = station.down.swap_bytes(list(map(varint.pack, gaps)), "ids")
        asked = [varint.unpack(message).cumsum() for message in arrived]
        self._asked = station.link.send_index(np.concatenate(asked))
        self._counts = list(map(len, asked)), list(map(len, lists))

    def _terms(self, block: Tensor) -> Iterator[Term]:
        station = self._station
        with station.talking(station.down):
            rows = block.index_select(0, self._asked)
            transfer = station.down.start_all_to_all(rows, *self._counts, "activations")
            if station.barriers:
                transfer.wait()
        if self._own is not None:
            yield self._own, block
        with station.talking():
            arrived = transfer.wait()
        yield self._halo, arrived

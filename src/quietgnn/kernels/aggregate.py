"""Weighted sums of neighbours' rows, read straight from where the rows lie."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from quietgnn.kernels import memory
from quietgnn.kernels.jit import kernel, run_split
from quietgnn.kernels.pointers import AHEAD, floats_at, prefetch, widen
from quietgnn.kernels.rows import Rows, gather_twin

_NO_WEIGHTS = np.empty(0, np.float32)


@dataclass(frozen=True)
class Edges:
    """Edges grouped by target: target v's sources are `sources[offsets[v]:offsets[v + 1]]`.

    Both are int32. Kernels trust that each source is a valid row.
    """

    offsets: Tensor
    sources: Tensor
    weights: Tensor | None = None
    """One float32 an edge. Without them, a target takes the mean of its sources."""

    @classmethod
    def loops(cls, count: int, device: torch.device, weights: Tensor | None = None) -> "Edges":
        """An edge from each of the first `count` rows to itself."""
        offsets = torch.arange(count + 1, dtype=torch.int32, device=device)
        return cls(offsets, offsets[:-1], weights)

    @property
    def num_targets(self) -> int:
        return len(self.offsets) - 1

    def targets(self) -> Tensor:
        """Each edge's target."""
        return torch.repeat_interleave(self.offsets.diff().long(), output_size=len(self.sources))

    def coefficients(self) -> Tensor:
        """Each edge's weight, with the mean written out."""
        if self.weights is not None:
            return self.weights
        return 1 / self.offsets.diff()[self.targets()].float()

    def moved(self, move: Callable[[Tensor], Tensor]) -> "Edges":
        weights = None if self.weights is None else move(self.weights)
        return Edges(move(self.offsets), move(self.sources), weights)

    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        weights = _NO_WEIGHTS if self.weights is None else self.weights.numpy()
        return self.offsets.numpy(), self.sources.numpy(), weights


def aggregate(rows: Rows, edges: Edges) -> Tensor:
    """The weighted sum of each target's sources, [targets, width], outside autograd."""
    if not rows.on_host:
        return aggregate_twin(gather_twin(rows).detach(), edges)
    out = memory.empty(edges.num_targets, rows.width)
    aggregate_into(out, 0, rows, edges)
    return out


def aggregate_twin(matrix: Tensor, edges: Edges) -> Tensor:
    if len(edges.sources) == 0:
        return matrix[:0].sum(0).expand(edges.num_targets, -1)  # Zeros that stay in the graph.
    return functional.embedding_bag(
        edges.sources,
        matrix,
        edges.offsets,
        mode="sum",
        per_sample_weights=edges.coefficients(),
        include_last_offset=True,
    )


def aggregate_into(
    out: Tensor, column: int, rows: Rows, edges: Edges, *, total_column: int = -1, add: bool = False
) -> None:
    """Write the sums into `out` from `column` on, or `add` them to what is there.

    A `total_column` receives the sum of each target's weights in the same way.
    """
    elements = (len(edges.sources) + edges.num_targets) * rows.width
    source = (rows.addresses, rows.like, rows.width, *edges.arrays())
    place = (out.numpy(), column, total_column, add)
    run_split(_aggregate, edges.num_targets, elements, *source, *place)


def scatter_into(out: Tensor, gradient: Tensor, edges: Edges) -> None:
    """The transpose of `aggregate`: add each target's `gradient` to its sources in `out`."""
    elements = len(edges.sources) * out.shape[1]
    run_split(_scatter, len(out), elements, gradient.numpy(), *edges.arrays(), out.numpy())


@kernel
def _aggregate(
    start: int,
    stop: int,
    addresses: np.ndarray,
    like: np.ndarray,
    width: int,
    offsets: np.ndarray,
    sources: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
    column: int,
    total_column: int,
    add: bool,
) -> None:
    last = offsets[stop] - 1
    table, base = np.int64(addresses.ctypes.data), np.int64(out.ctypes.data)
    for v in range(start, stop):
        target = floats_at(base + v * out.strides[0] + 4 * column)
        if not add:
            for j in range(width):
                target[j] = 0
        mean = np.float32(1) / np.float32(offsets[v + 1] - offsets[v])
        total = np.float32(0)
        for e in range(offsets[v], offsets[v + 1]):
            prefetch(table + 8 * sources[min(e + 3 * AHEAD, last)], 1)
            prefetch(addresses[sources[min(e + AHEAD, last)]], like.itemsize * width)
            weight = weights[e] if len(weights) else mean
            total += weight
            row = addresses[sources[e]]
            for j in range(width):
                target[j] += weight * widen(row, j, like)
        if total_column >= 0:
            out[v, total_column] = total + out[v, total_column] if add else total


@kernel
def _scatter(
    start: int,
    stop: int,
    gradient: np.ndarray,
    offsets: np.ndarray,
    sources: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
) -> None:
    # A thread walks every edge but serves only its own sources, which keeps the edge order.
    width, base = out.shape[1], np.int64(out.ctypes.data)
    for v in range(len(offsets) - 1):
        row = gradient[v]
        mean = np.float32(1) / np.float32(offsets[v + 1] - offsets[v])
        for e in range(offsets[v], offsets[v + 1]):
            coming = sources[min(e + AHEAD, len(sources) - 1)]
            if start <= coming < stop:
                prefetch(base + 4 * width * coming, 4 * width)
            if start <= sources[e] < stop:
                weight = weights[e] if len(weights) else mean
                target = floats_at(base + 4 * width * sources[e])
                for j in range(width):
                    target[j] += weight * row[j]

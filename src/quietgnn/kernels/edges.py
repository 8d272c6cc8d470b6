"""Sparse matrices, as the kernels take them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import torch
from torch import Tensor


class Frontier(NamedTuple):
    """The nodes whose in-neighbours under one relation are to be sampled."""

    indptr: Tensor
    indices: Tensor
    nodes: Tensor
    key: int
    degrees: Tensor | None = None
    """If given, only so many of each node's first edges are drawn from, and what is found is their
    places in `indices`."""


@dataclass(frozen=True)
class Edges:
    """Edges grouped by target: target v's sources are `sources[offsets[v]:offsets[v + 1]]`.

    Both are contiguous int32. Kernels trust that each source is a valid row.
    """

    offsets: Tensor
    sources: Tensor
    weights: Tensor | None = None
    """One float32 an edge. Without them, a target takes the mean of its sources."""
    identity: bool = field(default=False, kw_only=True)
    """Whether they are known to copy the first rows, and do no more."""

    @classmethod
    def loops(cls, count: int, device: torch.device, weights: Tensor | None = None) -> "Edges":
        """An edge from each of the first `count` rows to itself."""
        offsets = torch.arange(count + 1, dtype=torch.int32, device=device)
        return cls(offsets, offsets[:-1], weights, identity=weights is None)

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

    def averaged(self) -> "Edges":
        """With each target's weights adding up to 1, unless all are 0."""
        if self.weights is None:
            return self
        totals = torch.segment_reduce(self.weights, "sum", offsets=self.offsets, unsafe=True)
        return replace(self, weights=self.weights / totals.clamp(min=1e-30)[self.targets()])

    def where(self, kept: Tensor) -> "Edges":
        """Return the edges that the mask `kept` marks."""
        before = torch.cat([self.offsets[:1], kept.cumsum(0, dtype=self.offsets.dtype)])
        weights = None if self.weights is None else self.weights[kept]
        return Edges(before[self.offsets], self.sources[kept], weights)

    def moved(self, move: Callable[[Tensor], Tensor]) -> "Edges":
        weights = None if self.weights is None else move(self.weights)
        return Edges(move(self.offsets), move(self.sources), weights)

"""What the one training loop asks of a way to train."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from torch import Tensor, nn

from quietgnn.comm.host import HostLink
from quietgnn.comm.peers import Peers
from quietgnn.tracking.console import Console
from quietgnn.tracking.timers import Timers


@dataclass(frozen=True)
class Runtime:
    """One rank's surroundings during one job."""

    peers: Peers
    link: HostLink
    timers: Timers
    console: Console
    work_dir: Path


class Batch(Protocol):
    @property
    def nodes(self) -> np.ndarray:
        """The nodes that this rank classifies. There may be none."""

    @property
    def global_size(self) -> int:
        """How many all ranks classify together."""


@dataclass(frozen=True)
class Batches:
    """A pass over some nodes. Every rank gets the same number of batches."""

    count: int
    items: Iterator[Batch]


class Algorithm(Protocol):
    """Every method is collective."""

    @property
    def model(self) -> nn.Module:
        """The dense parameters, of which each rank has a copy."""

    @property
    def gradient_peers(self) -> Peers:
        """The ranks whose gradients and losses add up to the whole."""

    @property
    def details(self) -> Mapping[str, Any]:
        """What the summary should say about the set-up. Complete on rank 0."""

    def training_batches(self, epoch: int) -> AbstractContextManager[Batches]: ...

    def evaluation_batches(self, nodes: np.ndarray) -> AbstractContextManager[Batches]:
        """Over all ranks, the batches hold each of `nodes` once."""

    def forward(self, batch: Any) -> Tensor:
        """The logits of `batch.nodes`."""

    def update(self, batch: Any) -> None:
        """After the backward pass, update whatever is learned or cached outside `model`."""

    def snapshot(self) -> Any:
        """This rank's share of all that has been learned."""

    def restore(self, snapshot: Any) -> None: ...

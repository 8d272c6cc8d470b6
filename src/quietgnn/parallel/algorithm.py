"""What the one training loop asks of a way to train."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from torch import Tensor, nn

from quietgnn.comm.bus import Bus
from quietgnn.comm.peers import Peers
from quietgnn.store.table import Owned
from quietgnn.tracking.console import Console
from quietgnn.tracking.timers import Timers

EXTRA_WORDS = 2
"""What the all-reduce of the dense gradients carries besides: the loss, and the wish to stop."""


@dataclass(frozen=True)
class Runtime:
    """One rank's surroundings during one job."""

    peers: Peers
    bus: Bus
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

    def training_batches(self, epoch: int, first: int = 0) -> AbstractContextManager[Batches]:
        """From the step `first` on."""

    def evaluation_batches(self, nodes: np.ndarray) -> AbstractContextManager[Batches]:
        """Over all ranks, the batches hold each of `nodes` once."""

    def forward(self, batch: Any) -> Tensor:
        """The logits of `batch.nodes`."""

    def update(self, batch: Any) -> None:
        """After the backward pass, update whatever is learned or cached outside `model`."""

    def represent(self, batch: Any) -> Tensor:
        """The last hidden values of `batch.nodes`. A model with none gives its logits."""

    def history(self) -> Mapping[str, np.ndarray]:
        """Whatever else of this rank's past bears on the rounding of the steps to come."""

    def recall(self, history: Mapping[str, np.ndarray], epoch: int) -> None:
        """Take that up, before `epoch` begins or goes on."""

    def owned(self) -> Mapping[str, Owned]:
        """By type, this rank's share of what is learned outside `model`, brought up to date."""

    def rewriting(self) -> AbstractContextManager[Mapping[str, Owned]]:
        """`owned`, to be written in place. On leaving, every copy and cache follows."""

"""What the training loop asks of whatever gives it batches."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple, Protocol

import numpy as np

from quietgnn.sampling.seeding import Pairs, Seeding
from quietgnn.store.embeddings import Embeddings, Owned


class LoadedBatch(Protocol):
    """What the training loop reads of a batch."""

    seeds: np.ndarray
    """This rank's seeds. There may be none."""
    global_size: int
    """The number of seeds that all ranks have together."""
    pairs: Pairs | None
    """The ends of the seeds, if those are edges."""


class Batches(NamedTuple):
    """A pass over some seeds. Every rank gets the same number of batches."""

    length: int
    items: Iterator[Any]


class BatchSource(ABC):
    """Gives the training loop its batches, and updates the learned rows that they read.

    Every method is collective. By default a source has no learned rows, and no state to save.
    """

    embeddings: Embeddings | None = None

    @abstractmethod
    def training(self, epoch: int, first: int = 0) -> AbstractContextManager[Batches]:
        """Open an epoch's training batches, from the step `first` on."""

    @abstractmethod
    def evaluation(self, seeds: np.ndarray, seeding: Seeding) -> AbstractContextManager[Batches]:
        """Open batches for evaluation. Over all ranks, they hold each of `seeds` once."""

    def step(self, batch: Any) -> None:  # noqa: B027
        """Update the batch's learned rows by the gradients that the backward pass has left."""

    def discard(self, batch: Any) -> None:  # noqa: B027
        """Drop the gradients of the batch's learned rows, so that `step` sends zeros for them."""

    def scale_lr(self, factor: float) -> None:
        """Set the learning rate of the learned rows to `factor` times its first value."""
        if self.embeddings:
            self.embeddings.lr_factor = factor

    def owned(self) -> Mapping[str, Owned]:
        """Return this rank's share of the learned rows by type, brought up to date."""
        return self.embeddings.owned() if self.embeddings else {}

    def rewriting(self) -> AbstractContextManager[Mapping[str, Owned]]:
        """Open the rows of `owned` for writing in place. On leaving, copies and caches follow."""
        return self.embeddings.rewriting() if self.embeddings else nullcontext({})

    def cache_state(self) -> Mapping[str, np.ndarray]:
        """Return the state of this rank's cache, if it bears on the rounding of later steps."""
        return {}

    def load_cache_state(self, state: Mapping[str, np.ndarray], epoch: int) -> None:  # noqa: B027
        """Restore what `cache_state` has returned, before `epoch` begins or goes on."""

    def close(self) -> None:  # noqa: B027
        """End the source's threads."""

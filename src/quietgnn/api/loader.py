"""`quietgnn.Loader`: batches for a model and a training loop of the user's own."""

from collections.abc import Generator, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, suppress
from itertools import count
from pathlib import Path
from typing import Any, Self
from weakref import WeakSet, finalize

import numpy as np
import torch
from torch import Tensor

from quietgnn.api.batch import Batch
from quietgnn.api.graphs import Graph
from quietgnn.api.jobs import Overrides, compose_one
from quietgnn.comm.world import join_world
from quietgnn.config.jobs import has_tasks_model
from quietgnn.errors import QuietGNNError
from quietgnn.job.loading import open_loader
from quietgnn.loader import pyg
from quietgnn.loader.source import Batches
from quietgnn.loader.state import load_rows, rows_state
from quietgnn.sampling.seeding import Seeding

_SPLITS = {"train": "train", "validation": "validation", "test": "test", "all": None}
_DEFAULTS = (f"train.epochs={10**6}",)
"""The caches plan for any number of epochs, unless the user says how many."""


class Pass:
    """An iterator over one epoch's batches, with a length. It may be left at any point."""

    def __init__(self, batches: Generator[Batch], length: int) -> None:
        self._batches, self._length = batches, length
        self._end_reason: str | None = None

    def __iter__(self) -> Self:
        return self

    def __len__(self) -> int:
        return self._length

    def __next__(self) -> Batch:
        if self._end_reason:
            raise QuietGNNError(f"These batches cannot go on, as {self._end_reason}.")
        return next(self._batches)

    def _end(self, reason: str) -> None:
        self._end_reason = reason
        self._batches.close()


class Epochs:
    """A split's batches, which can be gone through again and again, as a `DataLoader`'s can.

    Each pass that yields a batch takes the next epoch, so training is shuffled and sampled anew.
    """

    def __init__(self, loader: "Loader", split: str, epoch: int, length: int) -> None:
        self._loader, self._split, self._length = loader, split, length
        self._epochs = count(epoch)
        self._begun: Pass | None = None

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Pass:
        begun, self._begun = self._begun, None
        if begun is not None:
            return begun
        return self._loader._start_pass(self._split, self._epochs, self._length)

    def __next__(self) -> Batch:
        """Take one batch. The next loop over these batches goes on from there."""
        self._begun = iter(self)
        try:
            return next(self._begun)
        except StopIteration:
            self._begun = None
            raise


class Loader:
    """Sampled batches of a graph, or of a dataset by name, through QuietGNN's stores and caches.

    `overrides` are those of the command line. With several ranks, all make the same calls.
    """

    def __init__(
        self, graph: Graph | str, *overrides: Overrides, config_dir: str | Path | None = None
    ) -> None:
        job = compose_one(graph, [*_DEFAULTS, *overrides], config_dir)
        if has_tasks_model(job.config, job.typed):  # Its settings are not meant for other models.
            job = compose_one(graph, [*_DEFAULTS, "model=rgcn", *overrides], config_dir)
        config = job.config
        with ExitStack() as stack:
            world = stack.enter_context(join_world(config.train.timeout_seconds, even_alone=True))
            self._setup, self._loader = stack.enter_context(open_loader(config, world))
            self._stack = stack.pop_all()
        # A loader that is never closed is cleaned up in the same order, but waits for no rank.
        self._unclosed = finalize(self, self._stack.__exit__, GeneratorExit, GeneratorExit(), None)
        self._passes, self._training_passes = WeakSet[Pass](), WeakSet[Pass]()
        prepared, runtime = self._setup.graph, self._setup.runtime
        self.device: torch.device = runtime.bus.device
        """Where the batches are."""
        self.widths: dict[str, int] = prepared.input_widths(config.model.embedding_dim)
        """The width of each node type's input rows."""
        self.num_classes: int = self._setup.task.width
        """The outputs that a seed needs: one for each class, or one for an amount or a link."""
        self.metadata = pyg.metadata(prepared)
        """The node types and the relations, as PyG's `to_hetero` takes them."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: Any) -> None:
        if self._unclosed.detach():
            for batches in list(self._passes):
                self._stack.callback(batches._end, "their loader is closed")
            self._stack.__exit__(*failure)

    def close(self) -> None:
        """End any pass, and free the stores and caches. With several ranks, all must call it."""
        self.__exit__(None, None, None)

    @property
    def bytes(self) -> dict[str, dict[str, int]]:
        """What this rank has moved so far, by link and purpose."""
        ledger = self._setup.runtime.peers.ledger
        return ledger.total([ledger.read()]).bytes

    def batches(self, split: str = "train", epoch: int = 0) -> Epochs:
        """Return the batches of train, validation, test or all. `epoch` is the first pass's."""
        self._require_open()
        if split not in _SPLITS:
            raise QuietGNNError(f"There is no split '{split}'. Use {', '.join(_SPLITS)}.")
        if epoch < 0:
            raise QuietGNNError(f"Epochs are counted from 0, so there is no epoch {epoch}.")
        sampling = self._setup.sampling
        if split == "train":
            return Epochs(self, split, epoch, sampling.steps_per_epoch)
        return Epochs(self, split, epoch, len(sampling.evaluation(*self._seeds(split))))

    def step(self, batch: Batch, grad_scale: float = 1.0) -> None:
        """After the backward pass, update the learned rows by the ranks' mean gradient.

        The gradient is divided by `grad_scale`, such as `GradScaler.get_scale()`. If it is not
        finite on some rank, all ranks skip the step.
        """
        self._require_open()
        if not batch._training:
            raise QuietGNNError("Only a batch of the split 'train' can be learned from.")
        if not grad_scale > 0:
            raise QuietGNNError(f"grad_scale must be above 0, and not {grad_scale}.")
        self._loader.step_if_finite(batch._batch, 1 / (self._setup.ranks * float(grad_scale)))

    def state_dict(self, sharded: bool = False) -> dict[str, Tensor]:
        """Return copies of the learned rows and of Adam's state: if `sharded`, only this rank's."""
        self._require_open()
        return rows_state(self._loader, self._setup.runtime.peers, sharded)

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        """Load a `state_dict` from any number of ranks. It needs all rows that this rank owns."""
        self._require_open()
        load_rows(self._loader, self._setup.runtime.peers, state)

    def _seeds(self, split: str) -> tuple[np.ndarray, Seeding]:
        task = self._setup.task
        return task.seeds(_SPLITS[split]), task.seeding(_SPLITS[split])

    def _start_pass(self, split: str, epochs: Iterator[int], length: int) -> Pass:
        """Return an iterator that does nothing until its first batch is asked for."""
        self._require_open()

        def generate() -> Generator[Batch]:
            source: AbstractContextManager[Batches]
            if split == "train":
                source = self._loader.training(next(epochs))
            else:
                source = self._loader.evaluation(*self._seeds(split))
            # A break is no failure: all ranks finish what they have begun together.
            with source as batches, suppress(GeneratorExit):
                for batch in batches.items:
                    yield Batch(batch, self._setup, split == "train")

        started = Pass(generate(), length)
        self._passes.add(started)
        if split == "train":
            for earlier in list(self._training_passes):  # A cache follows one epoch at a time.
                earlier._end("a later epoch of training has been asked for")
            self._training_passes.add(started)
        return started

    def _require_open(self) -> None:
        if not self._unclosed.alive:
            raise QuietGNNError("This loader is closed.")

"""What a parallel strategy hands to the training loop."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from torch import Tensor, nn

from quietgnn.comm.peers import Peers
from quietgnn.loader.source import BatchSource
from quietgnn.models.network import Head

EXTRA_WORDS = 2
"""How many numbers the all-reduce carries besides the gradients: the loss, and the stop request."""


class Algorithm(NamedTuple):
    """One rank's loader, model and forward pass, as a strategy has built them."""

    loader: BatchSource
    model: nn.Module
    """The dense parameters, of which each rank has a copy."""
    forward: Callable[[Any, bool], Tensor]
    """Returns a batch's outputs, or its last hidden values if the flag is True. Collective."""
    gradient_peers: Peers
    """The ranks whose gradients and losses add up to the whole."""
    details: Mapping[str, Any]
    """The summary's entries about the set-up. They are complete on rank 0."""
    head: Head = Head()
    """The task's head. If it has parameters, it is also a part of `model`."""
    statistics: Sequence[Tensor] = ()
    """The model's running statistics, which each rank takes from its own batches."""
    exchange_period: int = 1
    """The most steps that the ranks take without exchanging their dense parameters."""

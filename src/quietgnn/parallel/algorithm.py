"""What a way to train gives the one training loop."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from torch import Tensor, nn

from quietgnn.comm.peers import Peers
from quietgnn.loader.source import BatchSource
from quietgnn.models.network import Head

EXTRA_WORDS = 2
"""What the all-reduce of the dense gradients carries besides: the loss, and the wish to stop."""


class Algorithm(NamedTuple):
    loader: BatchSource
    model: nn.Module
    """The dense parameters, of which each rank has a copy."""
    forward: Callable[[Any, bool], Tensor]
    """The outputs for a batch's nodes, or with True their last hidden values. Collective."""
    gradient_peers: Peers
    """The ranks whose gradients and losses add up to the whole."""
    details: Mapping[str, Any]
    """What the summary should say about the set-up. Complete on rank 0."""
    head: Head = Head()
    """Part of the model, if it has parameters."""
    statistics: Sequence[Tensor] = ()
    """The model's running statistics, which each rank takes from its own batches."""

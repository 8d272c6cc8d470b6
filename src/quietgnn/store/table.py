"""The interface of a table that is read and written. A cache is a table that wraps another."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from torch import Tensor

Buffers = tuple[Tensor, ...]


@dataclass(frozen=True)
class Lookup:
    """Where some rows will lie once they are fetched. It is worked out from their ids alone."""

    index: np.ndarray
    """Each row's position in the fetched buffers, laid end to end."""
    extent: int
    """The number of rows in those buffers."""
    route: Any
    """Whatever else the table that planned it needs to fetch and write the rows."""


class Owned(NamedTuple):
    """One type's embeddings that a rank owns, as views of host memory."""

    ids: np.ndarray
    """Ascending."""
    values: Tensor
    state: Tensor
    """Adam's, as `adam_step` lays it out."""


class Table(Protocol):
    def plan(self, ids: np.ndarray) -> Lookup:
        """Decide where the distinct `ids` come from. Moves nothing, so it can run far ahead."""

    def fetch(self, lookup: Lookup) -> Buffers:
        """Bring the rows to the device. Those that are there already are not copied."""

    def write(self, lookup: Lookup, buffers: Buffers) -> None:
        """Make changes to the fetched rows last. Only a row's owner writes it."""

    def flush(self) -> None:
        """Send home every row of this rank's whose only current copy is in a cache."""

    def refill(self) -> None:
        """Read every cached row from its home again."""

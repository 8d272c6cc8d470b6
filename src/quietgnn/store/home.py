"""Where the rows of several types live, and how a rank asks for them."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

import numpy as np
from torch import Tensor

from quietgnn.comm.peers import Peers


class Means(NamedTuple):
    """Weighted means that owners take on a rank's behalf. Each one's members have one owner."""

    offsets: np.ndarray
    members: np.ndarray
    """Mean i is over `members[offsets[i]:offsets[i + 1]]`."""
    weights: np.ndarray | None = None
    """One for each member, summing to 1 within a mean. Without them, members weigh the same."""

    @property
    def size(self) -> int:
        return len(self.offsets) - 1


NO_MEANS = Means(np.zeros(1, np.int64), np.empty(0, np.int64))


class Wanted(NamedTuple):
    """What a rank needs of one type."""

    ids: np.ndarray
    """Distinct."""
    means: Means = NO_MEANS


class Fetched(NamedTuple):
    """What it gets, on the device."""

    buffers: tuple[Tensor, ...]
    """The rows that crossed the link are all in the last."""
    places: np.ndarray
    """Each wanted row's position in the buffers, laid end to end."""
    means: Tensor | None = None
    """In float32, in the order asked for."""

    @property
    def extent(self) -> int:
        return sum(map(len, self.buffers))


class Home(Protocol):
    def holders(self, node_type: str, ids: np.ndarray) -> np.ndarray:
        """For each row, who would send it over the link, or -1 if it is on this side already."""

    def fetch(self, wanted: Mapping[str, Wanted], peers: Peers) -> dict[str, Fetched]:
        """Collective over `peers`. All ranks name the same types, in the same order."""

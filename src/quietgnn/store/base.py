"""The one interface of features, embeddings and optimizer state.

A home is a store that has the rows. A cache is a store around another.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from quietgnn.comm.bus import Bus, Ids
from quietgnn.comm.ledger import Count
from quietgnn.comm.peers import Peers
from quietgnn.comm.wire.codecs import PLAIN, Codec
from quietgnn.kernels.rows import Rows


class TableShape(NamedTuple):
    """The size and number type of a table of rows."""

    rows: int
    width: int
    dtype: torch.dtype = torch.float32

    @classmethod
    def of(cls, table: Tensor) -> "TableShape":
        """Return the shape of a [rows, width] tensor."""
        return cls(len(table), table.shape[1], table.dtype)

    @property
    def row_bytes(self) -> int:
        return self.width * self.dtype.itemsize


class Means(NamedTuple):
    """Weighted means of rows, which owners take for a rank. A mean's members have one owner."""

    offsets: np.ndarray
    members: np.ndarray
    """Mean i is over `members[offsets[i]:offsets[i + 1]]`."""
    weights: np.ndarray | None = None
    """A weight for each member, summing to 1 within a mean. If None, members weigh the same."""

    @property
    def size(self) -> int:
        """Return the number of means."""
        return len(self.offsets) - 1


NO_MEANS = Means(np.zeros(1, np.int64), np.empty(0, np.int64))


class RowRequest(NamedTuple):
    """What a rank needs of one table."""

    ids: Tensor
    """Distinct int64 ids on the device. A cache puts -1 in place of the rows that it has."""
    wanted: Count
    """The number of ids that are not -1."""
    means: Means = NO_MEANS

    @classmethod
    def of(cls, ids: Tensor, means: Means = NO_MEANS) -> "RowRequest":
        """Return a request in which every one of `ids` is wanted."""
        return cls(ids, len(ids), means)

    def on_host(self, bus: Bus) -> tuple[np.ndarray, np.ndarray]:
        """Return the positions of the wanted ids in the request, and those ids, on the host."""
        ids = bus.read_back(self.ids)
        places = np.flatnonzero(ids >= 0)
        return places, ids[places]


Requests = Mapping[str, RowRequest]
"""A request for each node type. All ranks name the same types, in the same order."""


class Access(Enum):
    """The reason why rows are requested."""

    TRAIN = auto()
    """The inputs of the next training step, which a cache may follow."""
    READ = auto()
    """Any other read, such as evaluation's."""
    UPDATE = auto()
    """Rows that this rank owns, which it will change and `write`."""
    FILL = auto()
    """Rows for a cache. They count as neither hits nor misses."""


class Plan(Protocol):
    """A store's decision of where each requested row comes from."""

    def traffic(self) -> Counter[str]:
        """Return the bytes that carrying out the plan will move, by the ledger's link/purpose.

        These are the bytes that this rank's request causes, so only their sum over the ranks equals
        the ledger's. `rounds` is the number of transfers that the plan waits for. Of the host's
        bytes, `updated` are those that updates move, and `written` those that go to the host.
        """


class Store(ABC):
    """Tables of rows, one for each node type, which are read by `plan` and then `fetch`.

    A method that is given `peers` is collective over them. No two threads share such peers.
    """

    shapes: Mapping[str, TableShape]
    """The shapes of the whole tables, by node type."""
    bus: Bus
    purpose: str
    """The ledger's name for this store's rows."""
    codec: Codec = PLAIN
    """The form in which rows travel between ranks."""

    @abstractmethod
    def holders(self, name: str, ids: np.ndarray, access: Access = Access.READ) -> np.ndarray:
        """Return the rank that would send each row over the link, or -1 if it is or stays here."""

    @abstractmethod
    def plan(self, requests: Requests, access: Access, peers: Peers) -> Plan:
        """Decide where each row comes from. Only ids travel, so it can run far ahead."""

    @abstractmethod
    def fetch(self, plan: Any, peers: Peers) -> dict[str, Rows]:
        """Return, by type, a row for each requested id and then one for each mean.

        The rows are valid at once, and until `release`. Plans are fetched in the order in which
        they were made.
        """

    def release(self, plan: Any) -> None:  # noqa: B027
        """Note that the rows of this plan, and of all before it, will not be read again."""

    @property
    def home(self) -> "Store":
        """Return the innermost store, which has the rows."""
        return self

    @property
    def stored_bytes(self) -> int:
        """Return the bytes of the rows that a home has on this rank."""
        return sum(shape.rows * shape.row_bytes for shape in self.shapes.values())

    def fetches_ahead(self, peers: Peers) -> bool:
        """Tell whether a background thread may fetch while the step uses `peers`."""
        return True

    # Only a store of learned rows needs the next four.

    def write(self, plan: Any, rows: Mapping[str, Rows], peers: Peers) -> None:
        """Save the fetched `rows` of an update, which the caller has changed in place."""
        raise NotImplementedError

    def put(self, name: str, ids: Ids, rows: Tensor) -> None:
        """Overwrite the rows `ids` of type `name` in the home."""
        raise NotImplementedError

    def flush(self) -> None:  # noqa: B027
        """Bring the rows that this rank owns up to date in host memory."""

    def reload(self, peers: Peers) -> None:  # noqa: B027
        """Refresh all copies, after every rank has rewritten the rows it owns in host memory."""

    # And only a cache that follows the schedule needs these.

    def epoch(self, number: int, first: int = 0) -> AbstractContextManager[None]:
        """Return the context of a training epoch that starts at its step `first`. Collective."""
        return nullcontext()

    def state_dict(self) -> dict[str, np.ndarray]:
        """Return what earlier epochs have left, as of the start of the current or next epoch."""
        return {}

    def load_state_dict(self, state: Mapping[str, np.ndarray], epoch: int) -> None:  # noqa: B027
        """Restore a `state_dict`, at the start of `epoch`. Collective."""


@dataclass(frozen=True)
class WrapperPlan:
    """The inner store's plan, and the bytes that the wrapper moves besides."""

    inner: Plan
    added_traffic: Counter[str] = field(default_factory=Counter, kw_only=True)

    def traffic(self) -> Counter[str]:
        return self.inner.traffic() + self.added_traffic


class Wrapper(Store):
    """A store around an inner one, to which it passes all that it does not serve itself."""

    def __init__(self, inner: Store) -> None:
        self.inner = inner
        self.shapes, self.bus, self.purpose = inner.shapes, inner.bus, inner.purpose

    @property
    def home(self) -> Store:
        return self.inner.home

    def holders(self, name: str, ids: np.ndarray, access: Access = Access.READ) -> np.ndarray:
        return self.inner.holders(name, ids, access)

    def fetches_ahead(self, peers: Peers) -> bool:
        return self.inner.fetches_ahead(peers)

    def epoch(self, number: int, first: int = 0) -> AbstractContextManager[None]:
        return self.inner.epoch(number, first)

    def put(self, name: str, ids: Ids, rows: Tensor) -> None:
        self.inner.put(name, ids, rows)

    def flush(self) -> None:
        self.inner.flush()

    def reload(self, peers: Peers) -> None:
        self.inner.reload(peers)


def spread(size: int, places: Tensor, values: Tensor) -> Tensor:
    """Return an index of `size` with `values` at `places`, and -1 where a cache will fill in."""
    return values.new_full((size,), -1).scatter_(0, places, values)

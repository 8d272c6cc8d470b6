"""The home of `parallel=partitioned`: each rank has its part's rows in its host memory."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from quietgnn.comm.bus import Bus
from quietgnn.comm.peers import Message, Peers
from quietgnn.graph.partition import Partition
from quietgnn.kernels.aggregate import aggregate
from quietgnn.kernels.edges import Edges
from quietgnn.kernels.rows import Rows
from quietgnn.store.home import Fetched, Means, Wanted
from quietgnn.store.requests import Order, Orders, decode, encode, merge, split_by_owner


@dataclass(frozen=True)
class Deal:
    """One type's traffic in one step, as both sides have agreed it. Counts are by rank."""

    local: np.ndarray
    """The shard's rows that this rank reads itself."""
    row_places: np.ndarray
    """Each wanted row's position in the local rows followed by those that arrive."""
    mean_places: np.ndarray
    rows_in: list[int]
    means_in: list[int]
    rows_asked: np.ndarray
    means_asked: Means
    rows_out: list[int]
    means_out: list[int]


@dataclass(frozen=True)
class ShardedHome:
    shards: Mapping[str, Tensor]
    partition: Partition
    rank: int
    bus: Bus
    purpose: str

    def holders(self, node_type: str, ids: np.ndarray) -> np.ndarray:
        owners = self.partition.owners[node_type][ids]
        return np.where(owners == self.rank, -1, owners)

    def fetch(self, wanted: Mapping[str, Wanted], peers: Peers) -> dict[str, Fetched]:
        return self.deliver(self.request(wanted, peers), peers)

    def request(self, wanted: Mapping[str, Wanted], peers: Peers) -> dict[str, Deal]:
        """Send the ids. It reads no row, so it can run ahead of updates. Collective."""
        if not wanted:
            return {}
        parts = self.partition
        placed, local = {}, {}
        for name, (ids, means) in wanted.items():
            here = local[name] = parts.owners[name][ids] == self.rank
            far = Wanted(ids[~here], means)
            placed[name] = split_by_owner(
                far, parts.owners[name], parts.positions[name], peers.size
            )
        outgoing = list(zip(*(orders.by_owner for orders in placed.values()), strict=True))
        asking = sum(any(len(o.rows) or len(o.sizes) for o in orders) for orders in outgoing)
        peers.ledger.count(f"{self.purpose}/requests", asking)
        incoming = zip(
            *map(decode, peers.swap_bytes(list(map(encode, outgoing)), "ids")), strict=True
        )
        return {
            name: _deal(parts.positions[name][ids[local[name]]], local[name], placed[name], asked)
            for (name, (ids, _)), asked in zip(wanted.items(), incoming, strict=True)
        }

    def deliver(self, deals: Mapping[str, Deal], peers: Peers) -> dict[str, Fetched]:
        """Send the rows and the means, all types in one collective."""
        messages = []
        for name, deal in deals.items():
            shard = self.shards[name]
            rows = shard.index_select(0, torch.from_numpy(deal.rows_asked))
            messages.append(Message(rows, deal.rows_out, deal.rows_in))
            messages.append(
                Message(_average(shard, deal.means_asked), deal.means_out, deal.means_in)
            )
        arrived = iter(peers.exchange(messages, self.purpose))

        fetched = {}
        for name, deal in deals.items():
            rows, means = next(arrived), next(arrived)[torch.from_numpy(deal.mean_places)]
            peers.ledger.count(f"{self.purpose}/rows", len(rows))
            peers.ledger.count(f"{self.purpose}/means", len(means))
            local, index = self.bus.read_rows(self.shards[name], deal.local, self.purpose)
            index = np.concatenate([index, len(local) + np.arange(len(rows))])[deal.row_places]
            rows, means = (self.bus.to_device(part, self.purpose) for part in (rows, means))
            fetched[name] = Fetched((local, rows), index, means if len(means) else None)
        return fetched


def _deal(local: np.ndarray, here: np.ndarray, placed: Orders, asked: tuple[Order, ...]) -> Deal:
    places = np.empty(len(here), np.int64)
    places[here], places[~here] = np.arange(len(local)), len(local) + placed.row_places
    return Deal(
        local.astype(np.int64),
        places,
        placed.mean_places,
        [len(order.rows) for order in placed.by_owner],
        [len(order.sizes) for order in placed.by_owner],
        *merge(asked),
        [len(order.rows) for order in asked],
        [len(order.sizes) for order in asked],
    )


def _average(shard: Tensor, means: Means) -> Tensor:
    if means.size == 0:
        return torch.empty(0, shard.shape[1])
    edges = Edges(
        torch.from_numpy(means.offsets).int(),
        torch.arange(len(means.members), dtype=torch.int32),
        None if means.weights is None else torch.from_numpy(means.weights),
    )
    return aggregate(Rows((shard,), torch.from_numpy(means.members)), edges)

"""The home of `parallel=coded`: overlapping shards, and XORed packets between them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from quietgnn.comm.bus import Bus
from quietgnn.comm.peers import Message, Peers
from quietgnn.graph.partition import Partition
from quietgnn.store import requests as orders
from quietgnn.store.coded.packets import Packets, decode, encode, plan_packets
from quietgnn.store.home import Fetched, Wanted
from quietgnn.tracking.timers import Timers


class Shard(NamedTuple):
    masks: np.ndarray
    """Who stores each row of the type."""
    ids: np.ndarray
    """Those that this rank stores, ascending."""
    rows: Tensor

    @property
    def raw(self) -> np.ndarray:
        return self.rows.numpy().view(np.uint8)


class _Plan(NamedTuple):
    packets: Packets
    positions: np.ndarray
    """Of the demands in this rank's shard. Meaningless for those that it does not store."""
    arriving: np.ndarray
    """This rank's demands, in the order in which they are decoded."""


@dataclass(frozen=True)
class CodedHome:
    shards: Mapping[str, Shard]
    partition: Partition
    rank: int
    scheme: str | None
    """None sends every row plainly, from its owner."""
    bus: Bus
    timers: Timers

    def holders(self, node_type: str, ids: np.ndarray) -> np.ndarray:
        stored = self.shards[node_type].masks[ids] >> self.rank & 1
        return np.where(stored, -1, self.partition.owners[node_type][ids])

    def fetch(self, wanted: Mapping[str, Wanted], peers: Peers) -> dict[str, Fetched]:
        if not wanted:
            return {}
        far = {name: self.holders(name, own.ids) >= 0 for name, own in wanted.items()}
        demands = self._announce({t: np.sort(wanted[t].ids[far[t]]) for t in wanted}, peers)
        with self.timers.phase("pair"):
            plans = {name: self._plan(name, by_rank) for name, by_rank in demands.items()}
        with self.timers.phase("encode"):
            messages = [self._encode(name, plan, peers) for name, plan in plans.items()]
        arrived = peers.exchange(messages, "features")

        fetched = {}
        for (name, plan), data in zip(plans.items(), arrived, strict=True):
            shard, ids = self.shards[name], wanted[name].ids
            with self.timers.phase("decode"):
                raw = decode(plan.packets, self.rank, shard.raw, plan.positions, data.numpy()[:, 0])
            rows = torch.from_numpy(raw.view(shard.rows.numpy().dtype))
            here = np.searchsorted(shard.ids, ids[~far[name]])
            local, index = self.bus.read_rows(shard.rows, here, "features")
            places = np.empty(len(ids), np.int64)
            places[~far[name]] = index
            by_id = np.flatnonzero(far[name])[np.argsort(ids[far[name]])]
            places[by_id] = len(local) + np.argsort(plan.arriving)
            fetched[name] = Fetched((local, self.bus.to_device(rows, "features")), places)
            peers.ledger.count("features/rows", len(rows))
            peers.ledger.count("features/padding_bytes", len(data) - rows.nbytes)
        return fetched

    def _announce(self, own: Mapping[str, np.ndarray], peers: Peers) -> dict[str, list[np.ndarray]]:
        """Each rank's demands: all if rows are coded, and else those that this rank owns."""

        def message(rank: int) -> np.ndarray:
            everything = self.scheme is not None or rank == self.rank
            return orders.encode(
                [
                    orders.Order.of(v if everything else v[self.partition.owners[t][v] == rank])
                    for t, v in own.items()
                ]
            )

        if self.scheme is None:
            messages = list(map(message, range(peers.size)))
            once = sum(map(len, messages)) - len(messages[self.rank])
        else:
            messages = [message(self.rank)] * peers.size
            once = len(messages[0])
        peers.ledger.record("multicast", "ids", once)
        by_type = zip(*map(orders.decode, peers.swap_bytes(messages, "ids")), strict=True)
        return {t: [order.rows for order in got] for t, got in zip(own, by_type, strict=True)}

    def _plan(self, name: str, demands: list[np.ndarray]) -> _Plan:
        shard, ids = self.shards[name], np.concatenate(demands)
        receivers = np.repeat(np.arange(len(demands)), list(map(len, demands)))
        masks, owners = (
            x[ids].astype(np.int64) for x in (shard.masks, self.partition.owners[name])
        )
        packets = plan_packets(
            self.scheme, receivers, masks, owners, len(demands), shard.raw.shape[1]
        )
        own = packets.order[receivers[packets.order] == self.rank]
        return _Plan(packets, np.searchsorted(shard.ids, ids)[packets.order], ids[own])

    def _encode(self, name: str, plan: _Plan, peers: Peers) -> Message:
        data = encode(plan.packets, self.rank, self.shards[name].raw, plan.positions)
        peers.ledger.record("multicast", "features", plan.packets.multicast_bytes(self.rank))
        counts = plan.packets.bytes_between(self.rank, peers.size)
        return Message(torch.from_numpy(data)[:, None], *counts)

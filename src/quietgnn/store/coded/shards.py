"""The home of `parallel=coded`: overlapping shards, and XORed packets between them."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from quietgnn.comm.peers import Message, Peers
from quietgnn.comm.runtime import Runtime
from quietgnn.comm.wire.codecs import compressed_traffic
from quietgnn.graph.partition import Partition
from quietgnn.graph.sparse import FeatureRows
from quietgnn.kernels.rows import Rows
from quietgnn.store import requests as id_lists
from quietgnn.store.base import Access, Requests
from quietgnn.store.coded.packets import Packets, coded_demands, decode, encode, plan_packets
from quietgnn.store.disk import DiskTables
from quietgnn.store.shards import Excerpts, Shards


class Delivery(NamedTuple):
    """How one step's rows of one type reach this rank, and what it sends to the others."""

    packets: Packets
    positions: np.ndarray
    """The row of each demand in this rank's shard. It is meaningless if the shard lacks the row."""
    local: np.ndarray
    """The rows of its shard that this rank reads."""
    places: np.ndarray
    """The positions in the request of the `local` rows, and then of the decoded ones."""
    size: int
    """The number of ids in the request."""


@dataclass(frozen=True)
class CodedPlan:
    """A `CodedStore`'s plan: a delivery for each type."""

    store: "CodedStore"
    deliveries: Mapping[str, Delivery]
    access: Access
    excerpts: Excerpts | None

    def traffic(self) -> Counter[str]:
        store = self.store
        traffic = Counter(rounds=1 if self.deliveries else 0)
        traffic.update(self.excerpts.plan.traffic() if self.excerpts else {})
        if store.compressed and self.deliveries:
            messages = [
                store.expected_message(name, delivery) for name, delivery in self.deliveries.items()
            ]
            traffic += compressed_traffic(messages, "features")
        for name, delivery in self.deliveries.items():
            sent, _ = delivery.packets.bytes_between(store.rank, store.partition.parts)
            traffic["peer/features"] += 0 if store.compressed else sum(sent)
            traffic["multicast/features"] += delivery.packets.multicast_bytes(store.rank)
            num_crossing = len(delivery.places)
            if name in store.on_device:
                num_crossing -= len(delivery.local)
            traffic["host/features"] += num_crossing * store.shapes[name].row_bytes
            traffic["host/blocks"] += 4 * delivery.size  # The index is int32.
        return traffic


class CodedStore(Shards):
    """A home whose shards overlap, so that one XORed packet can serve several ranks.

    Packets are coded on the host, so they go by Gloo.
    """

    def __init__(
        self,
        shards: Mapping[str, Tensor],
        masks: Mapping[str, np.ndarray],
        partition: Partition,
        rank: int,
        scheme: str | None,
        runtime: Runtime,
        tables: Mapping[str, FeatureRows],
        on_device: Mapping[str, Tensor],
        disk: DiskTables | None = None,
    ) -> None:
        """Serve the `shards` of `rank`, where `masks` say which ranks store each row.

        With no `scheme`, owners send every row plainly.
        """
        bus, codec = runtime.bus, runtime.wire.codec
        super().__init__(shards, partition, rank, bus, "features", codec, tables, on_device, disk)
        self._masks, self._scheme, self._timers = masks, scheme, runtime.timers
        self._encoded: dict[str, Tensor] = {}
        """The shards as they travel. Every holder of a row rounds it alike, so that XOR cancels."""
        self._stored = {name: np.flatnonzero((mask >> rank) & 1) for name, mask in masks.items()}
        """The ascending ids of the rows in each shard."""

    def holders(self, name: str, ids: np.ndarray, access: Access = Access.READ) -> np.ndarray:
        stored = (self._masks[name][ids] >> self.rank) & 1
        return np.where(stored, -1, self.partition.owners[name][ids])

    def plan(self, requests: Requests, access: Access, peers: Peers) -> CodedPlan:
        """Exchange the ranks' demands, and work out each type's packets. Collective."""
        wanted = {name: request.on_host(self.bus) for name, request in requests.items()}
        is_remote = {name: self.holders(name, ids) >= 0 for name, (_, ids) in wanted.items()}
        remote_ids = {name: np.sort(ids[is_remote[name]]) for name, (_, ids) in wanted.items()}
        demands = self._swap_demands(remote_ids, peers)
        deliveries = {}
        with self._timers.phase("pair"):
            for name, (places, ids) in wanted.items():
                packets, positions, decoded_ids = self._pair(name, demands[name])
                is_local = ~is_remote[name]
                local = np.searchsorted(self._stored[name], ids[is_local])
                # Sort the remote rows by id, and from there into the order of `decoded_ids`.
                remote = np.flatnonzero(is_remote[name])
                remote = remote[np.argsort(ids[remote])]
                remote = remote[np.argsort(np.argsort(decoded_ids))]
                row_places = np.concatenate([places[is_local], places[remote]])
                size = len(requests[name].ids)
                deliveries[name] = Delivery(packets, positions, local, row_places, size)
        if self.disk is None:
            return CodedPlan(self, deliveries, access, None)
        needed = {}
        for name in self.disk.shapes:
            packets, positions, local, *_ = deliveries[name]
            needed[name] = [local, positions[self._coded_demands(name, packets)]]
        return CodedPlan(self, deliveries, access, self._plan_excerpts(needed, access))

    def fetch(self, plan: CodedPlan, peers: Peers) -> dict[str, Rows]:
        """Encode, exchange and decode the packets, and return each type's rows. Collective."""
        from_disk = self._read_excerpts(plan.excerpts)
        deliveries, encoded = dict(plan.deliveries), {}
        with self._timers.phase("encode"):
            for name, delivery in plan.deliveries.items():
                if plan.excerpts and name in from_disk:
                    positions = plan.excerpts.positions[name]
                    deliveries[name] = self._from_excerpt(name, delivery, *positions)
                    encoded[name] = self.codec.encode_table(from_disk[name]).numpy()
                else:
                    encoded[name] = self._encoded_shard(name).numpy()
            messages = [self._encode(deliveries[name], encoded[name], peers) for name in encoded]
        fetched = {}
        arrived = peers.exchange(messages, "features", self.compressed)
        for (name, delivery), data in zip(deliveries.items(), arrived, strict=True):
            with self._timers.phase("decode"):
                shard, received = encoded[name].view(np.uint8), data.numpy()[:, 0]
                raw = decode(delivery.packets, self.rank, shard, delivery.positions, received)
                rows = torch.from_numpy(raw.view(encoded[name].dtype))
                rows = self.codec.decode(rows, self.shards[name])
            peers.ledger.count("features/padding_bytes", len(data) - raw.nbytes)
            local, places = map(torch.from_numpy, (delivery.local, delivery.places))
            table = from_disk.get(name, self._for_device[name])
            fetched[name] = self._assemble(
                table, local, (rows,), places, delivery.size, plan.access
            )
        return fetched

    def _coded_demands(self, name: str, packets: Packets) -> np.ndarray:
        """Mark the demands whose rows this rank needs in order to encode and decode."""
        shape = self.shapes[name]
        return coded_demands(packets, self.rank, self.codec.row_bytes(shape.width, shape.dtype))

    def _from_excerpt(
        self, name: str, delivery: Delivery, local: np.ndarray, coded: np.ndarray
    ) -> Delivery:
        """Return the delivery with positions in an excerpt, in place of those in the shard."""
        positions = np.zeros_like(delivery.positions)
        positions[self._coded_demands(name, delivery.packets)] = coded
        return delivery._replace(local=local, positions=positions)

    def expected_message(self, name: str, delivery: Delivery) -> Message:
        """Return the message that this rank will send for a delivery, made from the whole table."""
        # A demand that is not in the shard may have a position one past its end.
        ids = np.append(self._stored[name], 0)[delivery.positions]
        rows = self.codec.encode(torch.from_numpy(self.tables[name][ids]))
        return self._message(delivery.packets, rows.numpy().view(np.uint8), np.arange(len(ids)))

    def _encoded_shard(self, name: str) -> Tensor:
        """Return a shard in the form in which it travels. It is encoded once."""
        if name not in self._encoded:
            self._encoded[name] = self.codec.encode_table(self.shards[name])
        return self._encoded[name]

    def _swap_demands(
        self, remote_ids: Mapping[str, np.ndarray], peers: Peers
    ) -> dict[str, list[np.ndarray]]:
        """Announce this rank's demands, and return each rank's, by type. Collective.

        If rows are coded, every rank hears all demands. Otherwise a rank hears, of the others'
        demands, only those for rows that it owns.
        """
        ranks, owners = range(peers.size), self.partition.owners
        outgoing = {}
        for name, ids in remote_ids.items():
            outgoing[name] = [
                ids if self._scheme or rank == self.rank else ids[owners[name][ids] == rank]
                for rank in ranks
            ]
        if outgoing:
            # With coding all ranks get the same lists, so a multicast would send them once.
            counted = [self.rank] if self._scheme else [rank for rank in ranks if rank != self.rank]
            for rank in counted:
                lists = [id_lists.OwnerRequest.of(by_rank[rank]) for by_rank in outgoing.values()]
                peers.ledger.record("multicast", "ids", len(id_lists.encode(lists)))
        return id_lists.swap_ids(outgoing, peers, self.codec.compresses)

    def _pair(self, name: str, demands: list[np.ndarray]) -> tuple[Packets, np.ndarray, np.ndarray]:
        """Pair all ranks' `demands` for one type into packets.

        Return the packets, the row in this rank's shard of each demand of `packets.order`, and the
        ids that this rank demands, in the order in which it decodes them.
        """
        ids = np.concatenate(demands)
        receivers = np.repeat(np.arange(len(demands)), list(map(len, demands)))
        masks = self._masks[name][ids].astype(np.int64)
        owners = self.partition.owners[name][ids].astype(np.int64)
        row_bytes = self.codec.row_bytes(self.shapes[name].width, self.shapes[name].dtype)
        packets = plan_packets(self._scheme, receivers, masks, owners, len(demands), row_bytes)
        positions = np.searchsorted(self._stored[name], ids)[packets.order]
        received = packets.order[receivers[packets.order] == self.rank]
        return packets, positions, ids[received]

    def _encode(self, delivery: Delivery, encoded: np.ndarray, peers: Peers) -> Message:
        """Return the message that this rank sends for a delivery, and record its multicast size."""
        peers.ledger.record("multicast", "features", delivery.packets.multicast_bytes(self.rank))
        return self._message(delivery.packets, encoded.view(np.uint8), delivery.positions)

    def _message(self, packets: Packets, raw: np.ndarray, positions: np.ndarray) -> Message:
        """Return this rank's packets as a message, coded from the rows `positions` of `raw`."""
        data = torch.from_numpy(encode(packets, self.rank, raw, positions))
        sent, received = packets.bytes_between(self.rank, self.partition.parts)
        return Message(data[:, None], sent, received)

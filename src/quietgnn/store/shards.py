"""The home of `parallel=partitioned`: each rank has its part's rows, and sends them when asked."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from quietgnn.comm.bus import Bus
from quietgnn.comm.peers import Message, Peers
from quietgnn.comm.wire.codecs import PLAIN, Codec, compressed_traffic
from quietgnn.graph.partition import Partition
from quietgnn.graph.sparse import FeatureRows
from quietgnn.kernels.aggregate import aggregate
from quietgnn.kernels.edges import Edges
from quietgnn.kernels.ids import relabel
from quietgnn.kernels.rows import Rows
from quietgnn.store.base import Access, Means, Requests, TableShape, spread
from quietgnn.store.disk import DiskBacked, DiskTables, TablesPlan
from quietgnn.store.requests import Route, Router, route


class Excerpts(NamedTuple):
    """The rows that a step needs of the shards on disk. Once read, they stand in for the shards."""

    plan: TablesPlan
    positions: Mapping[str, list[np.ndarray]]
    """By type, where each of the lists of rows that were asked for lies in the excerpt."""


@dataclass(frozen=True)
class ShardPlan:
    """A `ShardStore`'s plan: the route of each type's request."""

    store: "ShardStore"
    requests: Requests
    routes: Mapping[str, Route]
    access: Access
    excerpts: Excerpts | None

    def traffic(self) -> Counter[str]:
        """Count the bytes as they are where a shard in host memory sends its rows by Gloo."""
        store, purpose = self.store, self.store.purpose
        traffic = Counter(rounds=1 if self.routes else 0)
        traffic.update(self.excerpts.plan.traffic() if self.excerpts else {})
        sent = Counter[str]()
        for name, type_route in self.routes.items():
            shape = store.shapes[name]
            rows, means = len(type_route.row_places), len(type_route.mean_places)
            sent[f"peer/{purpose}"] += rows * store.codec.row_bytes(shape.width, shape.dtype)
            sent[f"peer/{purpose}"] += means * store.codec.row_bytes(shape.width)
            if name not in store.on_device:
                traffic[f"host/{purpose}"] += (rows + len(type_route.local)) * shape.row_bytes
                traffic[f"host/{purpose}"] += 4 * means * shape.width  # Means are float32.
            traffic["host/blocks"] += 4 * (type_route.size + means)  # The index is int32.
            traffic.update({f"fetches/{purpose}/rows": rows, f"fetches/{purpose}/means": means})
        if store.compressed and self.routes:
            replies = [reply for name in self.routes for reply in self._expected_replies(name)]
            sent = compressed_traffic(store.codec.encoded(replies), purpose)
        return traffic + sent

    def _expected_replies(self, name: str) -> list[Message]:
        """Return the rows and the means that the owners will send, made from the whole table."""
        ids, _, means = self.requests[name]
        type_route, table = self.routes[name], self.store.tables[name]
        rows = torch.from_numpy(table[self.store.bus.read_back(ids[type_route.row_places])])
        members = Rows.of(torch.from_numpy(table[means.members]))
        averages = aggregate(members, _mean_edges(means))[type_route.mean_places - type_route.size]
        return [Message(rows, type_route.rows_in, ()), Message(averages, type_route.means_in, ())]


class Shards(DiskBacked):
    """A home in which each rank has some of the rows."""

    def __init__(
        self,
        shards: Mapping[str, Tensor],
        partition: Partition,
        rank: int,
        bus: Bus,
        purpose: str,
        codec: Codec = PLAIN,
        tables: Mapping[str, FeatureRows] | None = None,
        on_device: Mapping[str, Tensor] | None = None,
        disk: DiskTables | None = None,
    ) -> None:
        """Serve the `shards` that `rank` has, by type.

        Rows are compressed only if their whole `tables` are given, for a plan to measure.
        `on_device` has the shards that lie on the device, or the copies of them that do.
        `disk` has those that are read from disk, and not through `shards`.
        """
        self.shards, self.partition, self.rank = shards, partition, rank
        self.bus, self.purpose, self.codec, self.tables = bus, purpose, codec, tables or {}
        self.on_device, self.disk = on_device or {}, disk
        self._for_device = {**shards, **self.on_device}
        self.compressed = codec.compresses and bool(tables) and partition.parts > 1
        self.shapes = {
            name: TableShape.of(shard)._replace(rows=len(partition.owners[name]))
            for name, shard in shards.items()
        }

    @property
    def stored_bytes(self) -> int:
        return sum(shard.nbytes for shard in self.shards.values())

    def _plan_excerpts(self, rows: Mapping[str, Sequence[np.ndarray]], access: Access) -> Excerpts:
        """Plan to read some lists of each shard's `rows` from disk. A row may be in several."""
        assert self.disk is not None
        distinct, positions = {}, {}
        for name, lists in rows.items():
            distinct[name], numbers = relabel(np.concatenate(lists), self.disk.shapes[name].rows)
            ends = np.cumsum(list(map(len, lists)))
            positions[name] = np.split(numbers.astype(np.int64), ends[:-1])
        return Excerpts(self.disk.plan(distinct, access), positions)

    def _read_excerpts(self, excerpts: Excerpts | None) -> dict[str, Tensor]:
        return self.disk.read(excerpts.plan) if self.disk and excerpts else {}

    def _assemble(
        self,
        shard: Tensor,
        local: Tensor,
        remote: tuple[Tensor, ...],
        places: Tensor,
        size: int,
        access: Access,
    ) -> Rows:
        """Return a request's rows on the device, from this rank's shard and from what has arrived.

        Args:
            shard: This rank's rows of the type.
            local: The rows to read from the shard.
            remote: The rows that other ranks sent, followed by their means, if any.
            places: The positions in the result of the `local` rows, and then of all `remote` ones.
            size: The length of the result. A cache fills the positions that are not in `places`.
            access: The reason for the request. A cache's fill counts as no miss.
        """
        bus = self.bus
        num_remote_rows = len(remote[0])
        bus.ledger.count(f"{self.purpose}/rows", num_remote_rows)
        bus.ledger.add(f"misses/{self.purpose}", 0 if access is Access.FILL else num_remote_rows)
        rows = bus.read_rows(shard, local, self.purpose)
        start = rows.num_buffer_rows
        remote_index = torch.arange(start, start + sum(map(len, remote)), device=rows.device)
        places = places if bus.in_place else bus.send_ids(places)
        index = spread(size, places, torch.cat([rows.index, remote_index]))
        buffers = *rows.buffers, *(bus.to_device(part, self.purpose) for part in remote)
        return replace(rows, buffers=buffers, index=bus.send_index(index))


class ShardStore(Shards):
    """A home in which each row has one owner, which sends it, or a mean over it, when asked.

    Rows go from device to device if NCCL joins the ranks, or if the shards lie only on the devices.
    Compression is the host's work, so rows that go by NCCL are rounded but not compressed.
    """

    def __init__(self, *arguments: Any, router: Router | None = None, **options: Any) -> None:
        """Take what `Shards` does, and the `router` of all requests but a cache's fills.

        Without a router, all are routed on the host.
        """
        super().__init__(*arguments, **options)
        self.router = router

    def holders(self, name: str, ids: np.ndarray, access: Access = Access.READ) -> np.ndarray:
        owners = self.partition.owners[name][ids]
        return np.where(owners == self.rank, -1, owners)

    def fetches_ahead(self, peers: Peers) -> bool:
        """Tell whether rows avoid NCCL, which can deadlock if two threads use it at once."""
        return not peers.nccl

    def plan(self, requests: Requests, access: Access, peers: Peers) -> ShardPlan:
        if self.router and access is not Access.FILL:
            routes = self.router.route(requests, peers)
        else:
            routes = route(requests, self.partition, self.bus, peers, self.codec.compresses)
        counts_by_owner = []
        for type_route in routes.values():
            counts_by_owner += [type_route.rows_in, type_route.means_in]
        owners_asked = int(np.any(counts_by_owner, axis=0).sum())
        peers.ledger.count(f"{self.purpose}/requests", owners_asked)
        if self.disk is None:
            return ShardPlan(self, requests, routes, access, None)
        needed = {name: _rows_read(routes[name]) for name in self.disk.shapes}
        excerpts = self._plan_excerpts(needed, access)
        routes |= {name: _rerouted(routes[name], *excerpts.positions[name]) for name in needed}
        return ShardPlan(self, requests, routes, access, excerpts)

    def fetch(self, plan: ShardPlan, peers: Peers) -> dict[str, Rows]:
        """Exchange the rows and the means of all types in one collective, and return them."""
        if self.router:
            self.router.deliver(plan.routes, peers)
        via_host = not peers.nccl and all(shard.is_cpu for shard in self.shards.values())
        from_disk = self._read_excerpts(plan.excerpts)
        on_host, for_device = {**self.shards, **from_disk}, self._for_device | from_disk
        messages = []
        for name, type_route in plan.routes.items():
            if via_host:
                rows, means = _reply_on_host(on_host[name], type_route)
            else:
                rows, means = self._reply_on_device(for_device[name], type_route)
            messages.append(Message(rows, type_route.rows_out, type_route.rows_in))
            messages.append(Message(means, type_route.means_out, type_route.means_in))
        compressed = self.compressed and via_host
        arrived = iter(self.codec.exchange(peers, messages, self.purpose, compressed))
        fetched = {}
        for name, type_route in plan.routes.items():
            rows_and_means = next(arrived), next(arrived)
            peers.ledger.count(f"{self.purpose}/means", len(type_route.mean_places))
            places = torch.cat(
                [type_route.local_places, type_route.row_places, type_route.mean_places]
            )
            size = type_route.size + len(type_route.mean_places)
            fetched[name] = self._assemble(
                for_device[name], type_route.local, rows_and_means, places, size, plan.access
            )
        return fetched

    def _reply_on_device(self, shard: Tensor, type_route: Route) -> tuple[Tensor, Tensor]:
        """Return the rows and the means that other ranks asked of `shard`, on the device."""
        bus, means = self.bus, type_route.means_asked
        rows = bus.copy_rows(shard, type_route.rows_asked, self.purpose)
        if means.size == 0:
            return rows, rows.new_empty(0, rows.shape[1], dtype=torch.float32)
        distinct, numbers = map(torch.from_numpy, relabel(means.members, len(shard)))
        edges = replace(_mean_edges(means), sources=numbers)
        edges = edges.moved(lambda part: bus.to_device(part, "blocks"))
        return rows, aggregate(bus.read_rows(shard, distinct, self.purpose), edges)


def _rows_read(type_route: Route) -> list[np.ndarray]:
    """Return the shard's rows that a route reads: this rank's, the others', and their means'."""
    return [type_route.local.numpy(), type_route.rows_asked.numpy(), type_route.means_asked.members]


def _rerouted(
    type_route: Route, local: np.ndarray, asked: np.ndarray, members: np.ndarray
) -> Route:
    """Return the route with other positions in place of those of `_rows_read`."""
    return replace(
        type_route,
        local=torch.from_numpy(local),
        rows_asked=torch.from_numpy(asked),
        means_asked=type_route.means_asked._replace(members=members),
    )


def _reply_on_host(shard: Tensor, type_route: Route) -> tuple[Tensor, Tensor]:
    """Return the rows and the means that other ranks asked of `shard`, in host memory."""
    rows = shard.index_select(0, type_route.rows_asked)
    means = type_route.means_asked
    if means.size == 0:
        return rows, rows.new_empty(0, rows.shape[1], dtype=torch.float32)
    return rows, aggregate(Rows((shard,), torch.from_numpy(means.members)), _mean_edges(means))


def _mean_edges(means: Means) -> Edges:
    """Return the edges that aggregate a matrix of the members' rows into the means."""
    return Edges(
        torch.from_numpy(means.offsets).int(),
        torch.arange(len(means.members), dtype=torch.int32),
        None if means.weights is None else torch.from_numpy(means.weights),
    )

"""What each kind of home would send for what the ranks want, by the homes' own functions."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from quietgnn.comm.peers import Peers
from quietgnn.graph.partition import Partition
from quietgnn.planner.forecast import Counts
from quietgnn.store import requests as orders
from quietgnn.store.cache.fixed import Shelves
from quietgnn.store.coded.packets import plan_packets
from quietgnn.store.home import Fetched, Wanted

Requests = Mapping[int, Mapping[str, Wanted]]
"""By rank and type."""


@dataclass(frozen=True)
class HostTariff:
    tables: Mapping[str, np.ndarray]
    """Only their widths and types are read."""

    def holders(self, rank: int, name: str, ids: np.ndarray) -> np.ndarray:
        return np.zeros(len(ids), np.int8)

    def charge(self, requests: Requests, purpose: str) -> Counts:
        """Every row that is used reaches the device, wherever it came from."""
        counts: Counts = defaultdict(float)
        for name, (ids, means) in (item for own in requests.values() for item in own.items()):
            counts[f"host/{purpose}"] += self._bytes(name, len(ids), means.size)
        return counts

    def _bytes(self, name: str, rows: int, means: int = 0) -> int:
        table = self.tables[name]
        return int(table.shape[1] * (rows * table.itemsize + 4 * means))


@dataclass(frozen=True)
class ShardTariff(HostTariff):
    partition: Partition

    def holders(self, rank: int, name: str, ids: np.ndarray) -> np.ndarray:
        owners = self.partition.owners[name][ids]
        return np.where(owners == rank, -1, owners)

    def charge(self, requests: Requests, purpose: str) -> Counts:
        counts, parts = super().charge(requests, purpose), self.partition
        for rank, wanted in requests.items():
            counts["peer/control"] += 8 * (parts.parts - 1) * bool(wanted)
            for name, (ids, means) in wanted.items():
                far = Wanted(ids[self.holders(rank, name, ids) >= 0], means)
                by_owner = orders.split_by_owner(
                    far, parts.owners[name], parts.positions[name], parts.parts
                ).by_owner
                del by_owner[rank]
                counts["peer/ids"] += len(orders.encode(by_owner)) if by_owner else 0
                counts[f"peer/{purpose}"] += self._bytes(name, len(far.ids), means.size)
        return counts


@dataclass(frozen=True)
class CodedTariff(ShardTariff):
    """It needs the requests of all ranks."""

    masks: Mapping[str, np.ndarray]
    scheme: str | None

    def holders(self, rank: int, name: str, ids: np.ndarray) -> np.ndarray:
        return np.where(self.masks[name][ids] >> rank & 1, -1, self.partition.owners[name][ids])

    def charge(self, requests: Requests, purpose: str) -> Counts:
        counts, ranks = HostTariff.charge(self, requests, purpose), self.partition.parts
        counts["peer/control"] += 8 * ranks * (ranks - 1) * bool(requests[0])
        for name in requests[0]:
            wanted = ((rank, own[name].ids) for rank, own in requests.items())
            demands = [np.sort(ids[self.holders(rank, name, ids) >= 0]) for rank, ids in wanted]
            asking = len(orders.encode(list(map(orders.Order.of, demands))))
            counts["multicast/ids"] += asking
            counts["peer/ids"] += asking * (ranks - 1 if self.scheme else 1)
            ids, receivers = (
                np.concatenate(demands),
                np.repeat(range(ranks), list(map(len, demands))),
            )
            masks, owners = (
                x[name][ids].astype(np.int64) for x in (self.masks, self.partition.owners)
            )
            packets = plan_packets(
                self.scheme, receivers, masks, owners, ranks, self._bytes(name, 1)
            )
            counts["multicast/features"] += int(packets.lengths.sum())
            counts["peer/features"] += int(packets.lengths[packets.numbers].sum())
        return counts


@dataclass(frozen=True)
class DryHome:
    """One rank's view of a home. It notes what is asked of it, and answers with empty rows."""

    tariff: HostTariff
    rank: int
    asked: list[Mapping[str, Wanted]] = field(default_factory=list)

    def holders(self, node_type: str, ids: np.ndarray) -> np.ndarray:
        return self.tariff.holders(self.rank, node_type, ids)

    def fetch(self, wanted: Mapping[str, Wanted], peers: Peers) -> dict[str, Fetched]:
        self.asked.append(wanted)
        sizes = {name: len(own.ids) for name, own in wanted.items()}
        return {name: Fetched((torch.empty(n, 0),), np.arange(n)) for name, n in sizes.items()}


class DryShelves(Shelves):
    """Rows are priced at their width, and take no memory."""

    def allocate(self, name: str, rows: int) -> Tensor:
        return torch.empty(rows, 0)

"""The home of a partitioned job whose model reads only its seeds' rows. Nothing travels."""

from collections.abc import Collection, Mapping

import numpy as np
import torch
from torch import Tensor

from quietgnn.comm.bus import Bus
from quietgnn.comm.peers import Peers
from quietgnn.store.base import Access, Requests
from quietgnn.store.disk import DiskTables
from quietgnn.store.host import HostPlan, HostStore, LazyTable


class OwnRows(HostStore):
    """A rank's shards, which have every row that it will ask for."""

    def __init__(
        self,
        shards: Mapping[str, Tensor | LazyTable],
        ids: Mapping[str, np.ndarray],
        bus: Bus,
        on_device: Collection[str],
        disk: DiskTables | None,
    ) -> None:
        """Serve the `shards`, which have the rows of the ascending `ids`."""
        super().__init__(shards, bus, "features", on_device, disk=disk)
        self._ids = {name: bus.keep(torch.from_numpy(ids[name]), "control") for name in shards}

    def plan(self, requests: Requests, access: Access, peers: Peers) -> HostPlan:
        by_position = {
            name: request._replace(ids=torch.searchsorted(self._ids[name], request.ids))
            for name, request in requests.items()
        }
        return super().plan(by_position, access, peers)

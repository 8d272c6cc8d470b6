"""Keeps every machine's copy of a shared host table current."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from quietgnn.comm.peers import Peers
from quietgnn.graph.disk import row_chunks
from quietgnn.kernels.ids import id_dtype


@dataclass(frozen=True)
class Mirror:
    """An owner sends its changed rows to one rank of each other machine, which writes them."""

    data: Tensor
    peers: Peers
    read_from_host: Callable[[np.ndarray], np.ndarray]
    """Which of some rows any rank reads from the table. The others are cached everywhere."""

    def publish(self, ids: np.ndarray) -> None:
        """Collective."""
        if len(self.peers.machines) > 1:
            self._send(ids[self.read_from_host(ids)])

    def publish_all(self) -> None:
        """Send all of this rank's rows. Collective."""
        if len(self.peers.machines) > 1:
            ids = np.arange(self.peers.rank, len(self.data), self.peers.size)
            for chunk in row_chunks(len(ids), self.data.shape[1]):
                self._send(ids[chunk])

    def _send(self, ids: np.ndarray) -> None:
        peers = self.peers
        readers = [own[peers.rank % len(own)] for own in peers.machines if peers.rank not in own]
        sending = [len(ids) * (rank in readers) for rank in range(peers.size)]
        counts = sending, peers.swap_counts(sending)
        copies = torch.from_numpy(np.tile(ids, len(readers)).astype(id_dtype(len(self.data))))
        arrived = peers.all_to_all(copies, *counts, "ids").long()
        rows = peers.all_to_all(self.data.index_select(0, copies), *counts, "embeddings")
        self.data.index_copy_(0, arrived, rows)

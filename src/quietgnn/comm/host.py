"""The one module that moves data between host memory and the training device.

On CPU there is no bus: rows are read and written where they lie, and the ledger is charged
what a device would have moved.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from quietgnn.comm.ledger import Ledger


class HostLink:
    def __init__(self, device: torch.device, ledger: Ledger) -> None:
        self.device = device
        self.in_place = device.type == "cpu"
        self.ledger = ledger
        self._cuda = device.type == "cuda"
        if self._cuda:
            self._compute_stream = torch.cuda.current_stream(device)
            self._copy_stream = torch.cuda.Stream(device)
            torch.cuda.reset_peak_memory_stats(device)

    def to_device(self, tensor: Tensor, purpose: str) -> Tensor:
        self.ledger.record("host", purpose, tensor.nbytes)
        if not self._cuda:
            return tensor.to(self.device)
        # Torch pools pinned memory, and reuses a buffer only once its copy has finished.
        moved = tensor.pin_memory().to(self.device, non_blocking=True)
        moved.record_stream(self._compute_stream)
        return moved

    def to_host(self, tensor: Tensor, purpose: str) -> Tensor:
        self.ledger.record("host", purpose, tensor.nbytes)
        if not self._cuda:
            return tensor.cpu()
        return torch.empty(tensor.shape, dtype=tensor.dtype, pin_memory=True).copy_(tensor)

    def send_index(self, index: np.ndarray) -> Tensor:
        """Positions or ids, on the device, in 32 bits where they fit."""
        if index.max(initial=0) < 2**31:
            index = index.astype(np.int32)
        return self.to_device(torch.from_numpy(index), "blocks")

    def copy_rows(self, table: Tensor, ids: np.ndarray, purpose: str) -> Tensor:
        """A copy of `table[ids]` on the device."""
        staged = torch.empty(len(ids), table.shape[1], dtype=table.dtype, pin_memory=self._cuda)
        torch.index_select(table, 0, torch.from_numpy(ids), out=staged)
        return self.to_device(staged, purpose)

    def read_rows(self, table: Tensor, ids: np.ndarray, purpose: str) -> tuple[Tensor, np.ndarray]:
        """The distinct rows `ids` on the device, as a buffer and their positions in it."""
        if not self.in_place:
            return self.copy_rows(table, ids, purpose), np.arange(len(ids))
        self.charge_rows(table, len(ids), purpose)
        return table, ids

    def store_rows(self, table: Tensor, ids: np.ndarray, rows: Tensor, purpose: str) -> None:
        """Write the device's `rows` to `table[ids]`."""
        table.index_copy_(0, torch.from_numpy(ids), self.to_host(rows, purpose))

    def charge_rows(self, table: Tensor, count: int, purpose: str) -> None:
        """Count `count` distinct rows of `table` that are used in place."""
        self.ledger.record("host", purpose, count * table.shape[1] * table.element_size())

    @contextmanager
    def ahead(self) -> Iterator[None]:
        """Copies made inside overlap the device's compute, and are complete on leaving."""
        if not self._cuda:
            yield
            return
        with torch.cuda.device(self.device), torch.cuda.stream(self._copy_stream):
            yield
        self._copy_stream.synchronize()

    def free_bytes(self) -> int | None:
        """The device memory that this process could still take. None on CPU."""
        if not self._cuda:
            return None
        pooled = torch.cuda.memory_reserved(self.device) - torch.cuda.memory_allocated(self.device)
        return torch.cuda.mem_get_info(self.device)[0] + pooled

    def peak_bytes(self) -> int:
        """Of device memory, since this link was made. 0 on CPU."""
        return torch.cuda.max_memory_allocated(self.device) if self._cuda else 0

    def synchronize(self) -> None:
        """Wait for the device work that the calling thread has queued."""
        if self._cuda:
            torch.cuda.current_stream(self.device).synchronize()

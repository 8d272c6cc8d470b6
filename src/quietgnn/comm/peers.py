"""A rank's link to the others: the process groups of a job, and messages packed for them."""

import os
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from quietgnn.comm.collectives import Collectives
from quietgnn.comm.compression import compress, decompress
from quietgnn.comm.failures import liveness, translating_failures


class Message(NamedTuple):
    """A matrix of which each rank is sent some rows."""

    rows: Tensor
    """The rows to send, [rows, width], in order of destination."""
    sending: Sequence[int]
    """How many rows go to each rank."""
    receiving: Sequence[int]
    """How many rows come from each rank."""

    @property
    def row_bytes(self) -> int:
        """The size of one row."""
        return self.rows.shape[1] * self.rows.element_size()


def join_messages(messages: Sequence[Message]) -> tuple[Tensor, list[int]]:
    """Return the bytes of all `messages` in order of destination, and how many go to each rank."""
    sizes = np.array([message.row_bytes * np.array(message.sending) for message in messages])
    bytes_by_rank = sizes.sum(0).tolist()
    buffers = [message.rows.reshape(-1).view(torch.uint8) for message in messages]
    filled = [buffer for buffer in buffers if len(buffer)]
    if len(filled) == 1:  # It is in order already, and needs no copy.
        return filled[0], bytes_by_rank
    by_message = [buffer.split(size.tolist()) for buffer, size in zip(buffers, sizes, strict=True)]
    by_rank = zip(*by_message, strict=True)
    return torch.cat([piece for pieces in by_rank for piece in pieces]), bytes_by_rank


def _separated(arrived: Tensor, sizes: np.ndarray, messages: Sequence[Message]) -> list[Tensor]:
    """Return each message's rows from the bytes that have `arrived`, which are in rank order.

    `sizes` is [messages, ranks], and has the bytes of each message that came from each rank.
    """
    pieces = arrived.split(sizes.T.ravel().tolist())
    matrices = []
    for number, message in enumerate(messages):
        width = message.rows.shape[1]
        size = sizes[number].sum()
        if size == 0:
            matrices.append(message.rows.new_empty(0, width))
            continue
        data = arrived if size == len(arrived) else torch.cat(pieces[number :: len(messages)])
        matrices.append(data.view(message.rows.dtype).view(sum(message.receiving), width))
    return matrices


class Peers(Collectives):
    """This rank's link to the others. `Peers()` is a process that is alone.

    Every method that sends or makes a group is collective: all ranks call it, in the same order.

    Args:
        group: The process group that the link sends on.
        settings: The arguments that `group` was made with, for the groups that are made from it.
    """

    def __init__(self, group: dist.ProcessGroup | None = None, **settings: Any) -> None:
        super().__init__(group)
        self._settings = settings
        self._branches: list[Peers] = []
        self.nccl = False
        """Whether CUDA tensors travel by NCCL, which needs a separate GPU for each rank."""
        self.gpu_sharers = 1
        """How many of a job's ranks use this rank's GPU."""

    @contextmanager
    def channel(self, device: torch.device, timeout_seconds: float) -> Iterator["Peers"]:
        """Yield new connections and a new ledger, for one job that trains on `device`.

        A rank that fails closes them on its way out. That wakes the ranks that wait for it in
        Gloo, and leaves this group in step for the next job.
        """
        if self.size == 1:
            yield Peers()
            return
        gpus = self.share(_gpu_name(device)) if device.type == "cuda" else []
        nccl = len(set(gpus)) == self.size
        settings: dict[str, Any] = {
            "backend": "cpu:gloo,cuda:nccl" if nccl else "gloo",
            "timeout": timedelta(seconds=timeout_seconds),
        }
        for record in liveness:
            record.round += 1
        with translating_failures():
            job = Peers(dist.new_group(**settings), **settings)
        job.nccl = nccl
        job.gpu_sharers = gpus.count(gpus[self.rank]) if gpus else 1
        try:
            yield job
        except BaseException:
            if job.nccl:  # NCCL would wait for its peers to finish, until the timeout.
                for peers in (*job._branches, job):
                    assert peers._group is not None
                    peers._group.abort()
            raise
        finally:
            for peers in (*job._branches, job):
                peers.close()

    def close(self) -> None:
        """Destroy the process group, and so close its connections."""
        if dist.is_initialized():  # Else a caller has destroyed all groups already.
            dist.destroy_process_group(self._group)
        self._group = None  # The sockets close with the last reference.

    def branch(self) -> "Peers":
        """Return new connections to the same ranks, for another thread's host tensors.

        They write to this job's ledger, and are closed with the job.
        """
        if self.size == 1:
            return self
        with translating_failures():
            return self._adopt(dist.new_group(timeout=self._settings["timeout"], backend="gloo"))

    def uncounted(self) -> "Peers":
        """Return these connections with a ledger of their own, which the job's does not include."""
        return Peers(self._group)

    def split(self, groups: Sequence[Sequence[int]]) -> "Peers":
        """Divide the job's ranks into `groups`, and return the link within this rank's group.

        All groups must have the same size, and each must list its ranks in ascending order.
        """
        if len(groups) == 1:
            return self
        if len(groups) == self.size:
            return self._adopt(None)
        with translating_failures():  # Torch needs every rank to take part in making every group.
            made = [dist.new_group(list(ranks), **self._settings) for ranks in groups]
        number = next(number for number, ranks in enumerate(groups) if self.rank in ranks)
        return self._adopt(made[number])

    def _adopt(self, group: dist.ProcessGroup | None) -> "Peers":
        """Return a link on `group` that writes to this job's ledger, and is closed with the job."""
        branch = Peers(group)
        branch.ledger = self.ledger
        if group is not None:
            self._branches.append(branch)
        return branch

    @cached_property
    def machines(self) -> list[list[int]]:
        """The ranks of each machine. Each launcher counts as one. The first use is collective."""
        names = self.share(f"{socket.gethostname()} {os.getenv('GROUP_RANK')}")
        ranks: dict[str, list[int]] = {}
        for rank, name in enumerate(names):
            ranks.setdefault(name, []).append(rank)
        return list(ranks.values())

    @property
    def machine_ranks(self) -> list[int]:
        """The ranks of this machine, this one included."""
        return next(ranks for ranks in self.machines if self.rank in ranks)

    def broadcast_compressed(self, tensor: Tensor, root: int, purpose: str) -> Tensor:
        """Return the host `tensor` of rank `root`. All ranks give one of that shape and type."""
        if self.size == 1 or tensor.numel() == 0:
            return tensor
        if self.rank == root:
            data, size = compress(tensor.view(-1).view(torch.uint8).numpy())
            self.start_broadcast(torch.tensor(size), root, "control").wait()
            self.start_broadcast(torch.tensor(data), root, purpose).wait()
            return tensor
        size = int(self.start_broadcast(torch.tensor(0), root, "control").wait())
        arrived = self.start_broadcast(torch.empty(abs(size), dtype=torch.uint8), root, purpose)
        data = decompress(arrived.wait().numpy(), size)
        return torch.tensor(data).view(tensor.dtype).view_as(tensor)

    def exchange(
        self, messages: Sequence[Message], purpose: str, compressed: bool = False
    ) -> list[Tensor]:
        """Send several matrices in one all-to-all, and return the rows that arrive of each.

        Args:
            messages: The matrices, which may differ in width and type.
            purpose: The ledger's name for these bytes.
            compressed: Whether to compress them, which only works for matrices on the host.
        """
        if self.size == 1 or not messages:
            return [message.rows for message in messages]
        data, sending = join_messages(messages)
        sizes = np.array([message.row_bytes * np.array(message.receiving) for message in messages])
        if compressed:
            by_rank = [piece.numpy() for piece in data.split(sending)]
            arrived = torch.from_numpy(np.concatenate(self.swap_bytes(by_rank, purpose, True)))
        else:
            arrived = self.all_to_all(data, sending, sizes.sum(0).tolist(), purpose)
        return _separated(arrived, sizes, messages)

    def swap_bytes(
        self, messages: Sequence[np.ndarray], purpose: str, compressed: bool = False
    ) -> list[np.ndarray]:
        """Send rank k the bytes `messages[k]`, and return what each rank sent this one.

        The sizes travel first. With `compressed`, each message that gets shorter is compressed.
        """
        sizes: Sequence[int] = [len(message) for message in messages]
        if compressed:
            messages, sizes = zip(*map(compress, messages), strict=True)
        coming_sizes = self.swap_counts(sizes)  # A size is negated if its message is compressed.
        sending = [len(message) for message in messages]
        receiving = [abs(size) for size in coming_sizes]
        data = torch.from_numpy(np.concatenate(messages))
        pieces = self.all_to_all(data, sending, receiving, purpose).split(receiving)
        return [
            decompress(piece.numpy(), size)
            for piece, size in zip(pieces, coming_sizes, strict=True)
        ]


def _gpu_name(device: torch.device) -> str:
    """Return a name that two ranks share only if they use one GPU, however each numbers it."""
    return f"{socket.gethostname()} {torch.cuda.get_device_properties(device).uuid}"

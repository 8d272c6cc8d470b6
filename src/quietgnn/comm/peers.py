"""The one module that sends between ranks. It records what each call sends.

Host tensors travel by Gloo. So do CUDA tensors if ranks share a GPU, and else they travel by NCCL.
Every method is collective: all ranks call it, in the same order.
"""

import json
import math
import os
import socket
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from quietgnn.comm.compression import compress, decompress
from quietgnn.comm.failures import liveness, watching
from quietgnn.comm.ledger import Ledger

COUNT_BYTES = 8
"""What `swap_counts` sends to each peer, and a barrier in each round."""
_GLOO_SEGMENT_BYTES = 1 << 20
_SMALL_GATHER_BYTES = 1 << 20
"""Up to here messages cost more than copies do."""


def rounds(ranks: int) -> list[int]:
    """How far each rank sends in each round of a barrier or a small gather: 1, 2, 4 and so on."""
    return [1 << power for power in range((ranks - 1).bit_length())]


class Message(NamedTuple):
    """Rows in order of destination, with the number that goes to and comes from each rank."""

    rows: Tensor
    sending: Sequence[int]
    receiving: Sequence[int]

    @property
    def row_bytes(self) -> int:
        return self.rows.shape[1] * self.rows.element_size()


def joined(messages: Sequence[Message]) -> tuple[Tensor, list[int]]:
    """Their bytes in order of destination, and how many go to each rank."""
    sizes = np.array([own.row_bytes * np.array(own.sending) for own in messages])
    data = [message.rows.reshape(-1).view(torch.uint8) for message in messages]
    if len(filled := [own for own in data if len(own)]) != 1:
        pieces = (own.split(size.tolist()) for own, size in zip(data, sizes, strict=True))
        filled = [torch.cat([piece for own in zip(*pieces, strict=True) for piece in own])]
    return filled[0], sizes.sum(0).tolist()


class Transfer(NamedTuple):
    """A tensor that is on its way."""

    tensor: Tensor
    work: Any = None

    def wait(self) -> Tensor:
        if self.work is not None:
            with watching():
                self.work.wait()
        return self.tensor


class Peers:
    """This rank's link to the others. `Peers()` is a process on its own."""

    def __init__(self, group: dist.ProcessGroup | None = None, **settings: Any) -> None:
        """`settings` are those that `group` was made with."""
        self._group, self._settings = group, settings
        self._branches: list[Peers] = []
        self.rank: int = 0 if group is None else group.rank()
        self.size: int = 1 if group is None else group.size()
        self.ledger = Ledger()
        self.nccl = False
        self.gpu_sharers = 1
        """How many of a job's ranks use this rank's GPU."""

    @contextmanager
    def channel(self, device: torch.device, timeout_seconds: float) -> Iterator["Peers"]:
        """Connections and a ledger of their own, for one job.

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
        with watching():
            job = Peers(dist.new_group(**settings), **settings)
        job.nccl, job.gpu_sharers = nccl, gpus.count(gpus[self.rank]) if gpus else 1
        try:
            yield job
        except BaseException:
            # NCCL would wait for its peers to finish, until the timeout.
            for peers in (*job._branches, job) if job.nccl else ():
                assert peers._group is not None
                peers._group.abort()
            raise
        finally:
            for peers in (*job._branches, job):
                peers.close()

    def close(self) -> None:
        if dist.is_initialized():  # Else a caller has destroyed all groups already.
            dist.destroy_process_group(self._group)
        self._group = None  # The sockets close with the last reference.

    def branch(self) -> "Peers":
        """Connections for another thread's host tensors. They share this job's ledger and life."""
        if self.size == 1:
            return self
        with watching():
            return self._adopt(dist.new_group(timeout=self._settings["timeout"], backend="gloo"))

    def uncounted(self) -> "Peers":
        """Return these connections without the ledger, for messages whose number follows time."""
        return Peers(self._group)

    def split(self, groups: Sequence[Sequence[int]]) -> "Peers":
        """This rank's, of groups of one size that divide a job's ranks. Each must ascend."""
        if len(groups) == 1:
            return self
        if len(groups) == self.size:
            return self._adopt(None)
        with watching():
            made = [dist.new_group(list(ranks), **self._settings) for ranks in groups]
        return self._adopt(next(g for g, own in zip(made, groups, strict=True) if self.rank in own))

    def _adopt(self, group: dist.ProcessGroup | None) -> "Peers":
        branch = Peers(group)
        branch.ledger = self.ledger
        if group is not None:
            self._branches.append(branch)
        return branch

    @cached_property
    def machines(self) -> list[list[int]]:
        """The ranks of each machine. Each launcher counts as one. Collective at its first use."""
        ranks: dict[str, list[int]] = {}
        for rank, name in enumerate(
            self.share(f"{socket.gethostname()} {os.getenv('GROUP_RANK')}")
        ):
            ranks.setdefault(name, []).append(rank)
        return list(ranks.values())

    @property
    def neighbors(self) -> list[int]:
        """The ranks of this machine, this one included."""
        return next(ranks for ranks in self.machines if self.rank in ranks)

    def all_reduce(self, tensor: Tensor, purpose: str) -> None:
        """Sum `tensor` over the ranks, in place."""
        if self.size == 1 or tensor.numel() == 0:
            return
        with watching():
            dist.all_reduce(tensor, group=self._group)
        # A ring passes the whole tensor along each of its links but one, twice. Gloo cuts
        # each rank's share into at least two segments.
        total = 2 * (self.size - 1) * tensor.nbytes
        segments = max(2, math.ceil(tensor.nbytes / self.size / _GLOO_SEGMENT_BYTES))
        share = (total + self.rank) // self.size
        self.ledger.record("peer", purpose, share, 2 * (self.size - 1) * segments)

    def all_to_all(
        self, rows: Tensor, sending: Sequence[int], receiving: Sequence[int], purpose: str
    ) -> Tensor:
        """Send the next `sending[k]` rows to rank k. Returns what arrives, in rank order."""
        return self.start_all_to_all(rows, sending, receiving, purpose).wait()

    def start_all_to_all(
        self, rows: Tensor, sending: Sequence[int], receiving: Sequence[int], purpose: str
    ) -> Transfer:
        if self.size == 1:
            return Transfer(rows)
        out = rows.new_empty(sum(receiving), *rows.shape[1:])
        work = self._start_all_to_all(out, rows, list(receiving), list(sending))
        kept = sending[self.rank] * math.prod(rows.shape[1:]) * rows.element_size()
        self.ledger.record("peer", purpose, rows.nbytes - kept, self.size - 1)
        return Transfer(out, work)

    def _start_all_to_all(
        self, out: Tensor, rows: Tensor, receiving: list[int], sending: list[int]
    ) -> Any:
        with watching():
            return dist.all_to_all_single(out, rows, receiving, sending, self._group, async_op=True)

    def start_broadcast(self, tensor: Tensor, root: int, purpose: str) -> Transfer:
        """Fill every rank's `tensor` with that of rank `root`."""
        if self.size == 1 or tensor.numel() == 0:
            return Transfer(tensor)
        with watching():
            work = dist.broadcast(tensor, group=self._group, async_op=True, group_src=root)
        if self.rank == root:
            self.ledger.record("peer", purpose, (self.size - 1) * tensor.nbytes, self.size - 1)
        return Transfer(tensor, work)

    def broadcast_compressed(self, tensor: Tensor, root: int, purpose: str) -> Tensor:
        """Returns the host `tensor` of rank `root`. It has one shape on all ranks."""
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

    def reduce_scatter(self, rows: Tensor, counts: Sequence[int], purpose: str) -> Tensor:
        """On rank k, the next `counts[k]` rows of the sum. Gloo's own sends twice as much."""
        if self.size == 1:
            return rows
        own = counts[self.rank]
        terms = self.all_to_all(rows, counts, [own] * self.size, purpose)
        return terms.view(self.size, own, *rows.shape[1:]).sum(0)

    def exchange(
        self, messages: Sequence[Message], purpose: str, compressed: bool = False
    ) -> list[Tensor]:
        """An `all_to_all` for each of several matrices of any width and type, made as one.

        Only those on the host can be `compressed`.
        """
        if self.size == 1 or not messages:
            return [message.rows for message in messages]
        data, sending = joined(messages)
        receiving = np.array([own.row_bytes * np.array(own.receiving) for own in messages])
        if compressed:
            swapped = self.swap_bytes([own.numpy() for own in data.split(sending)], purpose, True)
            arrived = torch.from_numpy(np.concatenate(swapped))
        else:
            arrived = self.all_to_all(data, sending, receiving.sum(0).tolist(), purpose)

        parts, out = arrived.split(receiving.T.ravel().tolist()), []
        for number, (rows, _, counts) in enumerate(messages):
            if receiving[number].sum() == 0:
                out.append(rows.new_empty(0, rows.shape[1]))
                continue
            alone = receiving[number].sum() == len(arrived)
            own = arrived if alone else torch.cat(parts[number :: len(messages)])
            out.append(own.view(rows.dtype).view(sum(counts), rows.shape[1]))
        return out

    def swap_bytes(
        self, messages: Sequence[np.ndarray], purpose: str, compressed: bool = False
    ) -> list[np.ndarray]:
        """Send rank k `messages[k]`, and return what each rank sent this one."""
        pairs = (compress(own) if compressed else (own, len(own)) for own in messages)
        messages, sizes = zip(*pairs, strict=True)
        sizes = self.swap_counts(sizes)
        sending, receiving = list(map(len, messages)), list(map(abs, sizes))
        arrived = self.all_to_all(
            torch.from_numpy(np.concatenate(messages)), sending, receiving, purpose
        )
        return [
            decompress(x.numpy(), n) for x, n in zip(arrived.split(receiving), sizes, strict=True)
        ]

    def swap_counts(self, counts: Sequence[int]) -> list[int]:
        """Tell rank k `counts[k]`, and return what each rank told this one."""
        ones = [1] * self.size
        return self.all_to_all(torch.tensor(counts), ones, ones, "control").tolist()

    def barrier(self) -> None:
        """By dissemination (Hensgen et al., 1988), in log W messages a rank."""
        for distance in rounds(self.size):
            self._pass_on(torch.zeros(1, dtype=torch.int64), 1, distance, "control")

    def _pass_on(self, rows: Tensor, count: int, distance: int, purpose: str) -> Tensor:
        """Send host `rows` that far down the ring. Returns the `count` that come from above."""
        arrived = rows.new_empty(count, *rows.shape[1:])
        goal, source = ((self.rank + own) % self.size for own in (-distance, distance))
        self._send_and_receive({goal: rows}, {source: arrived})
        self.ledger.record("peer", purpose, rows.nbytes, int(rows.nbytes > 0))
        return arrived

    def _send_and_receive(self, sent: Mapping[int, Tensor], coming: Mapping[int, Tensor]) -> None:
        """By rank. An empty tensor is no message."""
        calls = [partial(dist.irecv, x, group_src=k) for k, x in coming.items() if x.numel()]
        calls += [partial(dist.isend, x, group_dst=k) for k, x in sent.items() if x.numel()]
        with watching():
            for work in filter(None, [call(group=self._group) for call in calls]):
                work.wait()

    def _gather_by_doubling(self, rows: Tensor, purpose: str, counts: list[int]) -> list[Tensor]:
        """Bruck et al., 1997. Each round doubles the ranks, from this one on, whose rows it has."""
        ahead = counts[self.rank :] + counts[: self.rank]
        for distance in rounds(self.size):
            sent = sum(ahead[: min(distance, self.size - distance)])
            coming = sum(ahead[distance : 2 * distance])
            rows = torch.cat([rows, self._pass_on(rows[:sent], coming, distance, purpose)])
        parts = list(rows.split(ahead))
        return parts[-self.rank :] + parts[: -self.rank]

    def all_gather(
        self, rows: Tensor, purpose: str, counts: Sequence[int] | None = None
    ) -> list[Tensor]:
        """Every rank's rows. Their `counts` may differ, and are exchanged unless given."""
        if self.size == 1:
            return [rows]
        if counts is None:
            lengths = self._gather_by_doubling(
                torch.tensor([len(rows)]), "control", [1] * self.size
            )
            counts = torch.cat(lengths).tolist()
        size = sum(counts) * math.prod(rows.shape[1:]) * rows.element_size()
        if rows.is_cpu and size <= _SMALL_GATHER_BYTES:
            return self._gather_by_doubling(rows.contiguous(), purpose, list(counts))
        if len(set(counts)) == 1 and rows.numel():
            parts = [torch.empty_like(rows) for _ in counts]
            with watching():
                dist.all_gather(parts, rows, self._group)
            self.ledger.record("peer", purpose, (self.size - 1) * rows.nbytes, self.size - 1)
            return parts
        # Gloo's own takes only equal parts, and padding them would send more.
        sending, receiving = [len(rows)] * self.size, list(counts)
        sending[self.rank] = receiving[self.rank] = 0
        arrived = self.all_to_all(torch.cat([rows] * (self.size - 1)), sending, receiving, purpose)
        return [rows if k == self.rank else own for k, own in enumerate(arrived.split(receiving))]

    def gather(self, rows: Tensor, purpose: str) -> Tensor:
        """On rank 0, every rank's host rows in rank order. Elsewhere, no rows."""
        if self.size == 1:
            return rows
        if self.rank > 0:
            for part, why in ((torch.tensor([len(rows)]), "control"), (rows.contiguous(), purpose)):
                self._send_and_receive({0: part}, {})
                self.ledger.record("peer", why, part.nbytes, int(part.nbytes > 0))
            return rows[:0]
        counts = {rank: torch.tensor([0]) for rank in range(1, self.size)}
        self._send_and_receive({}, counts)
        parts = {rank: rows.new_empty(int(own), *rows.shape[1:]) for rank, own in counts.items()}
        self._send_and_receive({}, parts)
        return torch.cat([rows, *parts.values()])

    def share(self, value: Any) -> list[Any]:
        """Every rank's `value`, which must survive JSON."""
        text = np.frombuffer(json.dumps(value).encode(), np.uint8)
        parts = self.all_gather(torch.tensor(text), "control")
        return [json.loads(part.numpy().tobytes()) for part in parts]


def _gpu_name(device: torch.device) -> str:
    """The same for two ranks only if they use one GPU, however each of them numbers it."""
    return f"{socket.gethostname()} {torch.cuda.get_device_properties(device).uuid}"

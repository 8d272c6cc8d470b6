"""Ranks as threads of one process, so that their real loaders can plan together."""

import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from torch import Tensor

from quietgnn.comm.ledger import Count, Ledger
from quietgnn.comm.peers import Peers


class Rendezvous:
    """The place where the threads of some of a job's ranks exchange tensors.

    The ranks that are not present are taken to send nothing.
    """

    def __init__(self, present: Sequence[int], machines: list[list[int]]) -> None:
        self.present = present
        """The ranks that have a thread."""
        self.machines = machines
        """All of the job's ranks, by machine."""
        self._channels: dict[int, tuple[threading.Barrier, dict[int, Sequence[Tensor]]]] = {}
        """Each channel's barrier, and the parts that each rank has posted to it."""
        self._lock = threading.Lock()
        self._aborted = False

    def swap(self, channel: int, rank: int, parts: Sequence[Tensor]) -> dict[int, Tensor]:
        """Give rank k `parts[k]`, and return what each rank has given `rank`. Collective.

        Exchanges on different channels are independent, as those of different process groups are.
        """
        with self._lock:
            if self._aborted:
                raise threading.BrokenBarrierError
            if channel not in self._channels:
                self._channels[channel] = threading.Barrier(len(self.present)), {}
            barrier, posted = self._channels[channel]
        posted[rank] = parts
        barrier.wait()
        arrived = {sender: their_parts[rank] for sender, their_parts in posted.items()}
        barrier.wait()  # No rank may post again before all have read.
        return arrived

    def abort(self) -> None:
        """Make every present and future `swap` raise, so that no rank waits for one that failed."""
        with self._lock:
            self._aborted = True
            for barrier, _ in self._channels.values():
                barrier.abort()


class StepLedger(Ledger):
    """A ledger that counts what one thread moves for a step apart from its own totals.

    Those totals are then what the caches move as they fill.
    """

    def __init__(self) -> None:
        super().__init__()
        self._step_counts_by_thread: dict[int, Counter[str]] = {}

    @contextmanager
    def step(self) -> Iterator[Counter[str]]:
        """Within the block, send what this thread adds to the yielded counter instead."""
        counts = Counter[str]()
        self._step_counts_by_thread[threading.get_ident()] = counts
        yield counts
        self._step_counts_by_thread.clear()

    def add(self, key: str, number: Count, each: int = 1) -> None:
        step_counts = self._step_counts_by_thread.get(threading.get_ident())
        if step_counts is None:
            super().add(key, number, each)
        else:
            step_counts[key] += int(number) * each


class ThreadPeers(Peers):
    """One rank's link to the others, where all are threads that meet at a `Rendezvous`."""

    def __init__(self, rendezvous: Rendezvous, rank: int, ledger: Ledger, channel: int = 0) -> None:
        super().__init__()
        self.rank = rank
        self.size = sum(map(len, rendezvous.machines))
        self.ledger = ledger
        self.machines = rendezvous.machines
        self._rendezvous = rendezvous
        self._channel = channel
        self._num_branches = 0

    def branch(self) -> "ThreadPeers":
        """Return a link to the same ranks on a new channel, for another thread."""
        self._num_branches += 1
        return ThreadPeers(self._rendezvous, self.rank, self.ledger, channel=self._num_branches)

    def uncounted(self) -> "ThreadPeers":
        return ThreadPeers(self._rendezvous, self.rank, Ledger(), self._channel)

    def share(self, value: Any) -> list[Any]:
        """Return this rank's value for every rank. Only the set-up shares, and there all agree."""
        return [value] * self.size

    def barrier(self) -> None:
        """Do nothing. Only the set-up has barriers, and its ranks share no rows here."""

    def _start_all_to_all(
        self, out: Tensor, rows: Tensor, receiving: list[int], sending: list[int]
    ) -> None:
        """Exchange the rows at once, and count a round. Absent ranks' parts of `out` are zero."""
        self.ledger.add("rounds", 1)
        out_by_sender = out.zero_().split(receiving)
        arrived = self._rendezvous.swap(self._channel, self.rank, rows.split(sending))
        for sender, part in arrived.items():
            out_by_sender[sender].copy_(part)

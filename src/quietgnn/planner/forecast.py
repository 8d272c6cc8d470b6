"""What a plan assumes of the cluster, and how traffic and work become an epoch's time."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import torch

from quietgnn.storage.capacity import available_memory
from quietgnn.store.cache.speeds import NOMINAL

# These four constants are fitted to runs of 4 ranks on 2 cores.
_COPY_BYTES_PER_SECOND = 1.5e9
"""The rate at which one core packs, sends and receives bytes through Gloo."""
_MESSAGE_SECONDS = 1e-4
"""The processor time that a message takes, at both ends together."""
_BUSY_SHARE = 0.8
"""The share of its time that a processor works, where each step waits for the slowest rank."""
_HIDDEN_SHARE = 0.5
"""How much prefetching hides of what it could, since a step's own transfers queue behind it."""

_MOST_MESSAGES_PER_ROUND = 8
"""The most peers that a rank is taken to send to in one transfer."""
MOST_ALL_REDUCE_ROUNDS = 16
"""The most rounds that the all-reduce of the dense gradients is taken to need."""
FORWARD_SHARE = 0.4
"""The share of a training step's computation that its forward pass takes."""

_NOT_LINKS = ("hits", "misses", "fetches")
"""The prefixes of the ledger's keys that name no link."""

Counts = defaultdict[str, float]
"""Bytes by the ledger's link/purpose, and whatever else adds up over steps."""


def add_counts(total: Counts, more: Mapping[str, float], weight: float = 1.0) -> None:
    """Add `weight` times each count in `more` to `total`."""
    for key, value in more.items():
        total[key] += weight * value


@dataclass(frozen=True)
class Cluster:
    """Some machines like this one. The ranks of a machine share its cores and its link."""

    ranks: int
    machines: int
    bits_per_second: float
    latency_seconds: float
    cores: int = field(default_factory=torch.get_num_threads)
    """The cores of one machine."""
    memory_bytes: int = field(default_factory=available_memory)
    """The memory that one machine has available."""

    @property
    def ranks_per_machine(self) -> int:
        """The number of ranks on the fullest machine."""
        return math.ceil(self.ranks / self.machines)

    @property
    def ranks_by_machine(self) -> list[list[int]]:
        """Each machine's ranks, which are consecutive."""
        return [ranks.tolist() for ranks in np.array_split(np.arange(self.ranks), self.machines)]

    @property
    def threads_per_rank(self) -> int:
        return max(1, self.cores // self.ranks_per_machine)

    def link_seconds(self, peer_bytes: float) -> float:
        """Return the time that the links take to carry that many bytes between the ranks.

        On one machine all traffic takes the link, as on a shaped loopback. On several, only what
        leaves a machine does, and their links work at once.
        """
        if self.machines > 1:
            remote_share = (self.ranks - self.ranks_per_machine) / (self.ranks - 1)
            peer_bytes *= remote_share / self.machines
        return 8 * peer_bytes / self.bits_per_second


@dataclass(frozen=True)
class Load:
    """The traffic and the work of a run's mean epoch, summed over the ranks."""

    counts: Mapping[str, float]
    """Bytes by the ledger's link/purpose, among other counts."""
    steps: int
    work_seconds: float = 0.0
    """The time spent on sampling, deciding what to move, and computing."""
    rounds: float = 0.0
    """The number of transfers that a rank waits for, one after another."""
    prefetched_bytes: float = 0.0
    """The peer bytes that travel while earlier steps compute."""
    memory: Mapping[str, int] = field(default_factory=dict)
    """One rank's bytes, by what takes them. What a machine's ranks share is divided among them."""
    basis: str = ""
    """A phrase that says what was sampled to make this estimate."""
    validation: "Load | None" = None
    """The load of one pass over the validation set."""
    one_off: "Load | None" = None
    """The load of the pass that stores sums. The mean epoch has its share of this."""
    setup_seconds: float = 0.0
    """The time of the work that training does once, and that a plan has not done for it."""
    disk_bytes_per_second: float = math.inf
    """The rate at which one machine's disk delivers scattered rows."""

    @property
    def bytes(self) -> dict[str, dict[str, int]]:
        """The bytes by link and then by purpose, rounded, and without those that round to 0."""
        by_link: dict[str, dict[str, int]] = {"peer": {}, "host": {}}
        for key, size in sorted(self.counts.items()):
            link, _, purpose = key.partition("/")
            if link not in _NOT_LINKS and purpose and round(size):
                by_link.setdefault(link, {})[purpose] = round(size)
        return by_link

    def total(self, link: str) -> int:
        """Return all the bytes on a link, such as `peer` or `host`."""
        return sum(self.bytes.get(link, {}).values())

    def seconds(self, cluster: Cluster, on_gpu: bool) -> dict[str, float]:
        """Return the predicted seconds of `compute`, of `network`, of `disk`, and of the `epoch`.

        Ranks are taken to have equal shares.
        """
        ranks = cluster.ranks
        sent = self.total("peer")
        messages = self.rounds * ranks * min(ranks - 1, _MOST_MESSAGES_PER_ROUND)
        work = self.work_seconds + sent / _COPY_BYTES_PER_SECOND + messages * _MESSAGE_SECONDS
        if ranks > 1:
            work /= _BUSY_SHARE
        if on_gpu:
            compute = (work + self.total("host") / NOMINAL.host_read) / ranks
        else:
            ranks_per_core = max(1, cluster.ranks_per_machine / cluster.cores)
            compute = work / ranks * ranks_per_core
        network = cluster.link_seconds(sent) + self.rounds * cluster.latency_seconds
        # Nothing hides the first batch of an epoch.
        hideable = min(cluster.link_seconds(self.prefetched_bytes), compute) * (1 - 1 / self.steps)
        epoch = compute + network - _HIDDEN_SHARE * hideable
        disk = self.total("disk") / cluster.machines / self.disk_bytes_per_second
        epoch += disk - _HIDDEN_SHARE * min(disk, epoch)
        return {"compute": compute, "network": network, "disk": disk, "epoch": epoch}

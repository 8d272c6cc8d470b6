"""The packets of one step and one type of row. Every rank works out the same ones.

A member's demands in a group, end to end, are its bucket. Each other member takes a segment of
that bucket, and sends the XOR of all its segments. A plain row is the case of a group of two.
"""

from typing import NamedTuple

import numpy as np

from quietgnn.kernels.jit import kernel
from quietgnn.kernels.xor import take_ranges, xor_ranges
from quietgnn.store.coded.groups import choose_groups


class Packets(NamedTuple):
    order: np.ndarray
    """The demands, by group and receiver. Their rows, end to end, are what `starts` indexes."""
    lengths: np.ndarray
    """Of each packet: that of its longest segment. The other fields have an entry a segment."""
    numbers: np.ndarray
    senders: np.ndarray
    receivers: np.ndarray
    starts: np.ndarray
    sizes: np.ndarray

    def bytes_between(self, rank: int, ranks: int) -> tuple[list[int], list[int]]:
        """What `rank` sends each rank, and receives from each: a whole packet for a segment."""
        lengths = self.lengths[self.numbers]
        sent = np.bincount(self.receivers, lengths * (self.senders == rank), ranks)
        received = np.bincount(self.senders, lengths * (self.receivers == rank), ranks)
        return sent.astype(int).tolist(), received.astype(int).tolist()

    def multicast_bytes(self, sender: int) -> int:
        return int(self.lengths[np.unique(self.numbers[self.senders == sender])].sum())


def plan_packets(
    scheme: str | None,
    receivers: np.ndarray,
    masks: np.ndarray,
    owners: np.ndarray,
    ranks: int,
    row_bytes: int,
) -> Packets:
    """The int64 arrays have an entry for each demand. Without a `scheme`, all rows go plainly."""
    groups = 1 << receivers | (masks if scheme == "designed" else 1 << owners)
    if scheme == "halo":
        chosen = choose_groups(receivers, masks, ranks)
        groups = np.where(chosen > 0, chosen, groups)
    order = np.argsort(groups << 8 | receivers, kind="stable")
    table = _cut(groups[order], receivers[order], ranks, row_bytes, scheme == "designed")
    numbers, *others, sizes = np.ascontiguousarray(table.T)
    lengths = np.zeros(numbers[-1] + 1 if len(numbers) else 0, np.int64)
    np.maximum.at(lengths, numbers, sizes)
    return Packets(order, lengths, numbers, others[0], others[1], others[2], sizes)


@kernel
def _cut(
    groups: np.ndarray, receivers: np.ndarray, ranks: int, row_bytes: int, evenly: bool
) -> np.ndarray:
    """[segments, 5]. Cuts are even, or else at whole rows and such that nothing is padded."""
    table = np.empty((len(groups) * (ranks - 1), 5), np.int64)
    counts, places = np.empty(ranks, np.int64), np.empty(ranks, np.int64)
    segments = packet = stop = 0
    while stop < len(groups):
        start, counts[:] = stop, 0
        while stop < len(groups) and groups[stop] == groups[start]:
            counts[receivers[stop]] += 1
            stop += 1
        members = [rank for rank in range(ranks) if groups[start] >> rank & 1]
        places[:] = (start + counts.cumsum() - counts) * row_bytes
        others = len(members) - 1
        for turn, sender in enumerate(members):
            before = segments
            for receiver in members:
                if evenly:
                    share, whole = turn - (sender > receiver), counts[receiver] * row_bytes
                    size = whole * (share + 1) // others - whole * share // others
                else:
                    size = ((stop - start) // others - counts[sender]) * row_bytes
                if receiver != sender and size > 0:
                    table[segments] = packet, sender, receiver, places[receiver], size
                    places[receiver] += size
                    segments += 1
            packet += segments > before
    return table[:segments]


def encode(packets: Packets, rank: int, shard: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """The bytes that `rank` sends, by receiver.

    `shard` is its rows as bytes, and `positions` where each demand of `packets.order` is in it.
    """
    own = np.flatnonzero(packets.senders == rank)
    numbers = packets.numbers[own]
    lengths = np.zeros_like(packets.lengths)
    lengths[numbers] = packets.lengths[numbers]
    places, built = _starts(lengths)[numbers], np.zeros(lengths.sum(), np.uint8)
    xor_ranges(built, places, shard, positions, packets.starts[own], packets.sizes[own])
    by_receiver = np.argsort(packets.receivers[own], kind="stable")
    return take_ranges(built, places[by_receiver], lengths[numbers[by_receiver]])


def decode(
    packets: Packets, rank: int, shard: np.ndarray, positions: np.ndarray, arrived: np.ndarray
) -> np.ndarray:
    """The rows that `rank` demanded, in `packets.order`, from the bytes that came by sender."""
    own = np.flatnonzero(packets.receivers == rank)
    came, lies = (
        own[np.argsort(by[own], kind="stable")] for by in (packets.senders, packets.starts)
    )
    source, place, size = np.zeros((3, len(packets.lengths)), np.int64)  # By packet.
    source[packets.numbers[came]] = _starts(packets.lengths[packets.numbers[came]])
    numbers, sizes = packets.numbers[lies], packets.sizes[lies]
    place[numbers], size[numbers] = _starts(sizes), sizes
    rows = take_ranges(arrived, source[numbers], sizes)

    known = np.flatnonzero((size[packets.numbers] > 0) & (packets.receivers != rank))
    numbers = packets.numbers[known]
    overlaps = np.minimum(packets.sizes[known], size[numbers])
    xor_ranges(rows, place[numbers], shard, positions, packets.starts[known], overlaps)
    return rows.reshape(-1, shard.shape[1])


def _starts(sizes: np.ndarray) -> np.ndarray:
    return sizes.cumsum() - sizes

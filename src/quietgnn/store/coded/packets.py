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
    """A step's packets, as their segments. The fields from `numbers` on have one entry for each."""

    order: np.ndarray
    """The demands, sorted by group and receiver. `starts` indexes their rows' bytes, end to end."""
    lengths: np.ndarray
    """The bytes of each packet, which are those of its longest segment."""
    numbers: np.ndarray
    """The packet that each segment is part of."""
    senders: np.ndarray
    receivers: np.ndarray
    starts: np.ndarray
    sizes: np.ndarray
    """The bytes of each segment."""

    def bytes_between(self, rank: int, ranks: int) -> tuple[list[int], list[int]]:
        """Return the bytes that `rank` sends to each rank, and those it receives from each.

        The receiver of a segment gets the whole packet.
        """
        lengths = self.lengths[self.numbers]
        sent = np.bincount(self.receivers, lengths * (self.senders == rank), ranks)
        received = np.bincount(self.senders, lengths * (self.receivers == rank), ranks)
        return sent.astype(int).tolist(), received.astype(int).tolist()

    def multicast_bytes(self, sender: int) -> int:
        """Return the bytes of `sender`'s packets, counting each once, as a multicast would."""
        return int(self.lengths[np.unique(self.numbers[self.senders == sender])].sum())


def plan_packets(
    scheme: str | None,
    receivers: np.ndarray,
    masks: np.ndarray,
    owners: np.ndarray,
    ranks: int,
    row_bytes: int,
) -> Packets:
    """Group a step's demands, and cut their rows into the segments of packets.

    Args:
        scheme: "designed", "halo", or None to send all rows plainly.
        receivers: The rank that has each demand. This and the next two arrays are int64.
        masks: The ranks that store each demand's row.
        owners: The rank that owns each demand's row.
        ranks: The number of ranks.
        row_bytes: The size of a row as it travels.
    """
    serving = masks if scheme == "designed" else 1 << owners
    groups = (1 << receivers) | serving
    if scheme == "halo":
        chosen = choose_groups(receivers, masks, ranks)
        groups = np.where(chosen > 0, chosen, groups)
    order = np.argsort((groups << 8) | receivers, kind="stable")  # A rank fits in 8 bits.
    table = _cut_segments(groups[order], receivers[order], ranks, row_bytes, scheme == "designed")
    numbers, senders, segment_receivers, starts, sizes = np.ascontiguousarray(table.T)
    num_packets = numbers[-1] + 1 if len(numbers) else 0
    lengths = np.zeros(num_packets, np.int64)
    np.maximum.at(lengths, numbers, sizes)
    return Packets(order, lengths, numbers, senders, segment_receivers, starts, sizes)


@kernel
def _cut_segments(
    groups: np.ndarray, receivers: np.ndarray, ranks: int, row_bytes: int, evenly: bool
) -> np.ndarray:
    """Return a [segments, 5] table of each segment's packet, sender, receiver, start and size.

    The demands come sorted by group and receiver. If `evenly`, a bucket is cut into equal shares of
    bytes. Otherwise it is cut at whole rows, and so that no packet is padded.
    """
    table = np.empty((len(groups) * (ranks - 1), 5), np.int64)
    bucket_rows, next_byte = np.empty(ranks, np.int64), np.empty(ranks, np.int64)
    num_segments = packet = stop = 0
    while stop < len(groups):
        # One group's demands are those from `start` up to `stop`.
        start = stop
        bucket_rows[:] = 0
        while stop < len(groups) and groups[stop] == groups[start]:
            bucket_rows[receivers[stop]] += 1
            stop += 1
        members = [rank for rank in range(ranks) if (groups[start] >> rank) & 1]
        next_byte[:] = (start + bucket_rows.cumsum() - bucket_rows) * row_bytes
        num_others = len(members) - 1
        for turn, sender in enumerate(members):
            first_segment = num_segments
            for receiver in members:
                if evenly:
                    share = turn - 1 if sender > receiver else turn  # The receiver takes no share.
                    total = bucket_rows[receiver] * row_bytes
                    size = total * (share + 1) // num_others - total * share // num_others
                else:
                    size = ((stop - start) // num_others - bucket_rows[sender]) * row_bytes
                if receiver != sender and size > 0:
                    table[num_segments] = packet, sender, receiver, next_byte[receiver], size
                    next_byte[receiver] += size
                    num_segments += 1
            if num_segments > first_segment:
                packet += 1
    return table[:num_segments]


def encode(packets: Packets, rank: int, shard: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Return the bytes of the packets that `rank` sends, in the order of their receivers.

    `shard` is the rank's rows as bytes, and `positions` has the row in it of each demand of
    `packets.order`.
    """
    segments = np.flatnonzero(packets.senders == rank)
    numbers = packets.numbers[segments]
    lengths = np.zeros_like(packets.lengths)  # Other senders' packets take no room.
    lengths[numbers] = packets.lengths[numbers]
    packet_starts = _starts(lengths)[numbers]
    coded = np.zeros(lengths.sum(), np.uint8)
    starts, sizes = packets.starts[segments], packets.sizes[segments]
    xor_ranges(coded, packet_starts, shard, positions, starts, sizes)
    by_receiver = np.argsort(packets.receivers[segments], kind="stable")
    return take_ranges(coded, packet_starts[by_receiver], lengths[numbers[by_receiver]])


def decode(
    packets: Packets, rank: int, shard: np.ndarray, positions: np.ndarray, arrived: np.ndarray
) -> np.ndarray:
    """Return the rows that `rank` demanded, as bytes, in `packets.order`.

    `arrived` has the packets that it received, in the order of their senders. `shard` and
    `positions` are as for `encode`.
    """
    segments = np.flatnonzero(packets.receivers == rank)
    by_sender = segments[np.argsort(packets.senders[segments], kind="stable")]
    by_start = segments[np.argsort(packets.starts[segments], kind="stable")]

    # For each packet: its start in `arrived`, and the start and size of its segment in `rows`.
    arrived_start, rows_start, segment_size = np.zeros((3, len(packets.lengths)), np.int64)
    arrived_packets = packets.numbers[by_sender]
    arrived_start[arrived_packets] = _starts(packets.lengths[arrived_packets])
    numbers, sizes = packets.numbers[by_start], packets.sizes[by_start]
    rows_start[numbers] = _starts(sizes)
    segment_size[numbers] = sizes
    rows = take_ranges(arrived, arrived_start[numbers], sizes)

    # This rank stores the other receivers' segments of those packets, so XOR cancels them.
    others = np.flatnonzero((segment_size[packets.numbers] > 0) & (packets.receivers != rank))
    numbers = packets.numbers[others]
    overlaps = np.minimum(packets.sizes[others], segment_size[numbers])
    xor_ranges(rows, rows_start[numbers], shard, positions, packets.starts[others], overlaps)
    return rows.reshape(-1, shard.shape[1])


def coded_demands(packets: Packets, rank: int, row_bytes: int) -> np.ndarray:
    """Mark the demands of `packets.order` whose rows `encode` and `decode` may read on `rank`."""
    is_received = np.isin(packets.numbers, packets.numbers[packets.receivers == rank])
    is_read = (packets.senders == rank) | (is_received & (packets.receivers != rank))
    starts, sizes, count = packets.starts[is_read], packets.sizes[is_read], len(packets.order)
    opened = np.bincount(starts // row_bytes, minlength=count + 1)
    closed = np.bincount(-(-(starts + sizes) // row_bytes), minlength=count + 1)
    return np.cumsum(opened - closed)[:count] > 0


def _starts(sizes: np.ndarray) -> np.ndarray:
    """Return where each range starts, if ranges of these `sizes` lie end to end."""
    return sizes.cumsum() - sizes

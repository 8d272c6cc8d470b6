"""What a rank asks each owner for, and those requests as bytes. Nothing here moves anything."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from quietgnn.kernels import varint
from quietgnn.kernels.ids import group_by
from quietgnn.store.home import Means, Wanted


class Order(NamedTuple):
    """What one rank wants of one type from one owner, as positions in the owner's shard."""

    rows: np.ndarray
    """Ascending."""
    sizes: np.ndarray
    """The number of members of each mean."""
    members: np.ndarray
    weights: np.ndarray
    """Empty where members weigh the same."""

    @classmethod
    def of(cls, rows: np.ndarray) -> "Order":
        return cls(rows, rows[:0], rows[:0], np.empty(0, np.float32))


class Orders(NamedTuple):
    by_owner: list[Order]
    row_places: np.ndarray
    """Where each wanted row is, when the owners' answers are laid end to end."""
    mean_places: np.ndarray


def split_by_owner(wanted: Wanted, owners: np.ndarray, positions: np.ndarray, ranks: int) -> Orders:
    """`owners` and `positions` are the partition's, for the whole type."""
    by_id = np.argsort(wanted.ids)
    row_bounds, order = group_by(owners[wanted.ids[by_id]].astype(np.int64), ranks)
    row_order = by_id[order]

    offsets, members, weights = wanted.means
    member_owners = owners[members].astype(np.int64)
    mean_bounds, mean_order = group_by(member_owners[offsets[:-1]], ranks)
    member_bounds, member_order = group_by(member_owners, ranks)
    columns = (
        np.split(positions[wanted.ids[row_order]], row_bounds[1:-1]),
        np.split(np.diff(offsets)[mean_order], mean_bounds[1:-1]),
        np.split(positions[members[member_order]], member_bounds[1:-1]),
        np.split(
            np.empty(0, "f4") if weights is None else weights[member_order], member_bounds[1:-1]
        ),
    )
    return Orders(list(map(Order, *columns)), _inverse(row_order), _inverse(mean_order))


def merge(orders: Sequence[Order]) -> tuple[np.ndarray, Means]:
    """Several ranks' orders to one owner, end to end."""
    rows, sizes, members, weights = map(np.concatenate, zip(*orders, strict=True))
    offsets = np.concatenate([[0], np.cumsum(sizes)])
    return rows, Means(offsets, members, weights if len(weights) else None)


def encode(orders: Sequence[Order]) -> np.ndarray:
    """Rows go as gaps between sorted positions, which mostly fit in one byte."""
    parts: list[np.ndarray] = []
    for order in orders:
        gaps = order.rows.astype(np.int64)
        gaps[1:] -= order.rows[:-1]
        parts += [np.array(list(map(len, order))), gaps, *order[1:3], order.weights.view(np.uint32)]
    return varint.pack(np.concatenate(parts, dtype=np.int64))


def decode(data: np.ndarray) -> list[Order]:
    values, orders = varint.unpack(data), []
    while len(values):
        gaps, sizes, members, bits, values = np.split(values[4:], np.cumsum(values[:4]))
        orders.append(Order(gaps.cumsum(), sizes, members, bits.astype(np.uint32).view("f4")))
    return orders


def _inverse(order: np.ndarray) -> np.ndarray:
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    return places

"""`halo`'s choice of the group of ranks that serves each demand.

In a group of m, one member sends the XOR of m - 1 rows, one for each of the others. So a
member's row must be stored by all the rest. Large groups save most, and go first.
"""

import math
from functools import cache
from itertools import combinations

import numpy as np

from quietgnn.kernels.ids import group_by
from quietgnn.kernels.jit import kernel

_MOST_GROUPS = 2000
"""Of one size. Triples are tried however many there are."""


@cache
def candidate_groups(ranks: int) -> list[np.ndarray]:
    """For each size, from the largest down to 3: the groups' members, [groups, size]."""
    sizes = [m for m in range(ranks, 2, -1) if m == 3 or math.comb(ranks, m) <= _MOST_GROUPS]
    return [np.array(list(combinations(range(ranks), size))) for size in sizes]


def choose_groups(receivers: np.ndarray, masks: np.ndarray, ranks: int) -> np.ndarray:
    """For each demand, its group's mask, or 0. `masks` has who stores the demanded rows."""
    # Demands are alike if receiver and mask are. A receiver's least flexible kinds come first.
    keys = receivers << 40 | np.bitwise_count(masks).astype(np.int64) << 32 | masks
    kinds, numbers = np.unique(keys, return_inverse=True)
    offsets, order = group_by(numbers, len(kinds))
    firsts = np.searchsorted(kinds >> 40, np.arange(ranks + 1))
    chosen, taken = np.zeros(len(masks), np.int64), offsets[:-1].copy()
    for groups in candidate_groups(ranks):
        # Rows that fit one group alone are paired first, and the flexible ones then fill gaps.
        for exact in (True, False):
            _fill(groups, exact, kinds & 2**32 - 1, firsts, taken, offsets[1:], order, chosen)
    return chosen


@kernel
def full_packets(buckets: np.ndarray) -> int:
    """The most packets that each have a row from all but one of the buckets."""
    ordered = np.sort(buckets)
    total, packets = ordered[0], ordered.sum()
    for count in range(1, len(ordered)):
        total += ordered[count]
        packets = min(packets, total // count)
    return packets


@kernel
def _fill(
    groups: np.ndarray,
    exact: bool,
    masks: np.ndarray,
    firsts: np.ndarray,
    taken: np.ndarray,
    ends: np.ndarray,
    order: np.ndarray,
    chosen: np.ndarray,
) -> None:
    """Of kind k, the demands `order[taken[k]:ends[k]]` have no group yet."""
    size = groups.shape[1]
    buckets = np.empty(size, np.int64)
    for members in groups:
        group = 0
        for member in members:
            group |= 1 << member
        buckets[:] = 0
        for i, member in enumerate(members):
            others = group ^ 1 << member
            for k in range(firsts[member], firsts[member + 1]):
                if (masks[k] if exact else masks[k] & others) == others:
                    buckets[i] += ends[k] - taken[k]
        if np.count_nonzero(buckets) < size - 1:
            continue
        packets = full_packets(buckets)
        wanted = (size - 1) * packets
        for i in np.argsort(buckets, kind="mergesort"):
            count, others = min(buckets[i], packets, wanted), group ^ 1 << members[i]
            wanted -= count
            for k in range(firsts[members[i]], firsts[members[i] + 1]):
                fits = (masks[k] if exact else masks[k] & others) == others
                while fits and count > 0 and taken[k] < ends[k]:
                    chosen[order[taken[k]]] = group
                    taken[k] += 1
                    count -= 1

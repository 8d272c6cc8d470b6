"""The expected multicast load of a step, in rows, from how likely rows are to be needed."""

from collections.abc import Mapping, Sequence
from functools import reduce

import numpy as np
import scipy.stats

from quietgnn.store.coded.groups import candidate_groups

_LARGE = 300
"""From this many rows in a group on, chance no longer matters to how many can be paired."""


def designed_load(demands: Sequence[Mapping[int, float]], sizes: Mapping[int, int]) -> float:
    """`demands[k][mask]` is how many of the `sizes[mask]` rows there rank k needs on average.

    Each such bucket is binomial. A sender's packet is as long as the longest of its segments.
    """
    groups = {mask | 1 << rank for rank, own in enumerate(demands) for mask in own}
    load = 0.0
    for group in groups:
        members = [rank for rank in range(len(demands)) if group >> rank & 1]
        counts = np.array([[sizes.get(group ^ 1 << k, 1)] for k in members])
        means = np.array([[demands[k].get(group ^ 1 << k, 0)] for k in members])
        lengths = np.arange(min(counts.max(), int(2 * means.max()) + 50))
        below = scipy.stats.binom.cdf(lengths, counts, np.minimum(1, means / counts))
        longest = (1 - np.delete(below, sender, 0).prod(0) for sender in range(len(members)))
        load += np.sum(list(longest)) / (len(members) - 1)
    return float(load)


def halo_load(demands: Sequence[Mapping[int, float]]) -> float:
    """`demands[k][mask]` is how many rows, stored by just `mask`, rank k needs on average.

    Groups take their turns as in training. Each one's buckets are taken to be independent and
    Poisson, with the means that the groups before it have left.
    """
    masks = [np.array(list(own), np.int64) for own in demands]
    left = [np.array(list(own.values()), float) for own in demands]
    load = sum(own.sum() for own in left)
    for members in (own for groups in candidate_groups(len(demands)) for own in groups):
        group = np.sum(1 << members)
        fits = [(masks[k] | 1 << k) & group == group for k in members]
        means = np.array([left[k][own].sum() for k, own in zip(members, fits, strict=True)])
        if (packets := expected_packets(means)) > 0:
            weights = np.minimum(means, packets + 1)
            used = np.minimum(means, (len(members) - 1) * packets * weights / weights.sum())
            for k, own, count, mean in zip(members, fits, used, means, strict=True):
                left[k][own] *= 1 - count / mean if mean else 1
            load -= (len(members) - 2) * packets
    return float(load)


def expected_packets(means: np.ndarray) -> float:
    """The sum over x of P(x packets can be filled), for Poisson buckets.

    They can if the buckets' shortfalls below x add up to at most x.
    """
    if np.count_nonzero(means > 1e-6) < len(means) - 1:
        return 0.0
    if means.sum() > _LARGE:
        return float(np.min(np.sort(means).cumsum()[1:] / np.arange(1, len(means))))
    chances = scipy.stats.poisson.pmf(np.arange(2 * _LARGE), means[:, None])
    total = 0.0
    for x in range(1, 2 * _LARGE):
        shortfalls = np.column_stack([1 - chances[:, :x].sum(1), chances[:, x - 1 :: -1]])
        possible = reduce(np.convolve, shortfalls)[: x + 1].sum()
        total += possible
        if possible < 1e-6:
            break
    return total

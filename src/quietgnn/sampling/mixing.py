"""Gives the ranks a similar mix of classes, for training in which the ranks step alone.

A good partition follows the graph's communities, and so do the labels. A rank that sees two of the
classes learns to predict only those, and the mean of such models is poor.
"""

import numpy as np

from quietgnn.graph.graph import Target
from quietgnn.kernels.random import derive_key, shuffled
from quietgnn.storage import spill

_AMOUNT_BINS = 8
_DEALT_PER_SKEW = 2
"""The share of the seeds that is dealt anew, over the parts' skew. It was chosen on validation."""


def mixed_owners(owners: np.ndarray, seeds: np.ndarray, target: Target, ranks: int) -> np.ndarray:
    """Return the rank that trains on each seed, given each seed's owner.

    Some seeds are dealt among the ranks at random: the more, the more the parts' classes differ.
    Each rank keeps its number of seeds. Choosing them by class would move fewer, but would give
    the ranks different odds for like nodes, which costs accuracy too.
    """
    if not (target.class_names or target.scale) or len(seeds) == 0:
        return owners
    share = min(1.0, _DEALT_PER_SKEW * skew(_classes(target.labels[seeds]), owners[seeds], ranks))
    dealt = shuffled(seeds, derive_key("mixing"))[: round(share * len(seeds))]
    mixed = spill.zeros(len(owners), owners.dtype)
    mixed[:] = owners
    mixed[dealt] = np.sort(owners[dealt])
    return mixed


def skew(classes: np.ndarray, owners: np.ndarray, ranks: int) -> float:
    """Return the mean total variation distance between a part's classes and those of all seeds."""
    num_groups = (int(classes.max()) + 1) * ranks
    counts = np.bincount(classes * ranks + owners, minlength=num_groups).reshape(-1, ranks)
    if_alike = np.outer(counts.sum(1), counts.sum(0)) / len(classes)
    return float(np.abs(counts - if_alike).sum() / 2 / len(classes))


def _classes(labels: np.ndarray) -> np.ndarray:
    """Return a class for each label: its own, the rarest of several, or an amount's quantile."""
    if labels.ndim == 2:
        rarest_first = labels.sum(0).argsort(kind="stable")
        return labels[:, rarest_first].argmax(1)
    if labels.dtype.kind == "f":
        bounds = np.quantile(labels, np.arange(1, _AMOUNT_BINS) / _AMOUNT_BINS)
        return np.searchsorted(bounds, labels)
    return labels.astype(np.int64)

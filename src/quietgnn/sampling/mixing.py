"""Gives every rank the same mix of classes, for training in which the ranks step alone.

A good partition follows the graph's communities, and so do the labels. A rank that sees two of the
classes learns to predict only those, and the mean of such models is poor.
"""

import numpy as np

from quietgnn.graph.graph import Target
from quietgnn.kernels.ids import group_by
from quietgnn.kernels.random import derive_key, shuffled

_AMOUNT_BINS = 8


def mixed_owners(owners: np.ndarray, seeds: np.ndarray, target: Target, ranks: int) -> np.ndarray:
    """Return the rank that trains on each seed, given each seed's owner.

    A rank keeps about its number of seeds, and as few seeds as possible leave their owners.
    """
    if not (target.class_names or target.scale) or len(seeds) == 0:
        return owners
    seeds = shuffled(seeds, derive_key("mixing"))
    classes = _classes(target.labels[seeds])
    num_classes = int(classes.max()) + 1
    groups = classes * ranks + owners[seeds]
    offsets, order = group_by(groups, num_classes * ranks)
    counts = np.diff(offsets).reshape(num_classes, ranks)

    # Rounding the running totals keeps each class whole.
    shares = counts.sum(0).cumsum() / len(seeds)
    totals = np.rint(counts.sum(1, keepdims=True) * shares).astype(np.int64)
    quotas = np.diff(totals, axis=1, prepend=0)

    # The seeds that leave, and the places that are free, are both in order of class.
    sorted_groups = groups[order]
    leaves = np.arange(len(seeds)) - offsets[sorted_groups] >= quotas.ravel()[sorted_groups]
    free_places = np.maximum(quotas - counts, 0).ravel()
    mixed = np.array(owners)
    mixed[seeds[order[leaves]]] = np.repeat(np.tile(np.arange(ranks), num_classes), free_places)
    return mixed


def _classes(labels: np.ndarray) -> np.ndarray:
    """Return a class for each label: its own, the rarest of several, or an amount's quantile."""
    if labels.ndim == 2:
        rarest_first = labels.sum(0).argsort(kind="stable")
        return labels[:, rarest_first].argmax(1)
    if labels.dtype.kind == "f":
        bounds = np.quantile(labels, np.arange(1, _AMOUNT_BINS) / _AMOUNT_BINS)
        return np.searchsorted(bounds, labels)
    return labels.astype(np.int64)

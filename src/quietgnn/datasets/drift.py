"""How a later copy of a graph differs from the one that a run was trained on.

A table's columns are compared by name as they are read. The edges, and features that came as a
matrix, are compared once the graph is whole.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from quietgnn.graph.encoding import (
    CategoryRule,
    ColumnProfile,
    ColumnRule,
    DateRule,
    NumberRule,
    TagRule,
    WordRule,
)
from quietgnn.graph.graph import TypedGraph
from quietgnn.graph.row_files import take_rows
from quietgnn.storage.manifests import Manifest

_MOST_MOVED_SHARE = 0.2
"""How far a share of the rows may move, beyond chance, before that is drift."""
_MOST_MOVED_DEVIATIONS = 0.5
"""How many standard deviations a mean may move, beyond chance."""
_MOST_SPREAD_RATIO = 3.0
_MOST_DEGREE_RATIO = 2.0
_MOST_VALUES = 1 << 21
"""About how many values of a feature matrix are sampled for its profile."""
_LEAST_ROWS = 20
"""The fewest rows whose spread, or whose feature matrix, is compared."""


def profile_column(rule: ColumnRule, matrix: Any, blank: float, unseen: float) -> ColumnProfile:
    """Summarise an encoded column, so that a later copy's can be compared with it.

    Args:
        rule: How the column was encoded.
        matrix: [rows, width]: the features that the column gave.
        blank: The share of its values that were blank.
        unseen: The share that were never seen in training.
    """
    if isinstance(rule, NumberRule | DateRule):
        scores = matrix[:, 0].astype(float)
        return ColumnProfile(blank, unseen, scores.mean(), scores.std())
    if isinstance(rule, CategoryRule | TagRule):
        return ColumnProfile(blank, unseen, shares=matrix.mean(0).astype(float).round(4).tolist())
    return ColumnProfile(blank, unseen)


def column_drift(
    rule: ColumnRule, saved: ColumnProfile | None, now: ColumnProfile, rows: int
) -> str | None:
    """Describe how a column has changed by more than chance explains, or return None.

    Args:
        rule: How the column is encoded.
        saved: The column's profile in training, if the run saved one.
        now: Its profile in the later copy.
        rows: The number of rows in the later copy.
    """
    noise = 1.5 / rows**0.5  # Three standard errors of a share, at most.
    before = saved or ColumnProfile()
    most_moved = _MOST_MOVED_SHARE + noise
    mostly_new = now.unseen > 0.5 and before.unseen < now.unseen / 2
    if mostly_new or (saved and now.unseen - before.unseen > most_moved):
        what = "words" if isinstance(rule, WordRule) else "values"
        return _describe_share(now.unseen, before.unseen, f"{what} were never seen in training")
    if saved and now.blank - before.blank > most_moved:
        return _describe_share(now.blank, before.blank, "values are blank")
    if isinstance(rule, NumberRule | DateRule):
        return _numeric_drift(rule, before, now, rows, 2 * noise)
    if saved and isinstance(rule, CategoryRule | TagRule):
        place = np.abs(np.subtract(now.shares, before.shares)).argmax()
        old, new = before.shares[place], now.shares[place]
        if abs(new - old) > most_moved:
            names = rule.tags if isinstance(rule, TagRule) else rule.categories
            return f"'{names[place]}' has gone from {old:.0%} of the rows to {new:.0%}"
    return None


def _numeric_drift(
    rule: NumberRule | DateRule, before: ColumnProfile, now: ColumnProfile, rows: int, noise: float
) -> str | None:
    """Describe a moved mean or spread, or return None. Chance explains `noise` deviations."""
    if _has_moved(before.mean, now.mean, before.deviation, noise):
        if isinstance(rule, DateRule):
            direction = "later" if now.mean > before.mean else "earlier"
            return f"its dates are {direction} than in training"
        old, new = (rule.mean + rule.deviation * score for score in (before.mean, now.mean))
        return f"its mean has moved from {old:.4g} to {new:.4g}"
    ratio = now.deviation / before.deviation
    if rows >= _LEAST_ROWS and not 1 / _MOST_SPREAD_RATIO < ratio < _MOST_SPREAD_RATIO:
        return f"its spread is {ratio:.2g} times that in training"
    return None


def profile_graph(graph: TypedGraph) -> Manifest:
    """Return each relation's mean in-degree, and a summary of each type's feature matrix.

    A summary is [rows sampled, column means, column deviations]. Features that were encoded from a
    table's columns have none.
    """
    degrees = {
        str(relation): len(adjacency.indices) / max(1, graph.num_nodes[relation.target])
        for relation, adjacency in graph.adjacency.items()
    }
    features = {}
    for name, rows in graph.features.items():
        if not graph.encoding.rules.get(name) and len(rows) >= _LEAST_ROWS:
            ids = np.arange(0, len(rows), 1 + len(rows) * rows.shape[1] // _MOST_VALUES)
            sample = take_rows(rows, ids).astype(float)
            features[name] = [len(sample), sample.mean(0).tolist(), sample.std(0).tolist()]
    return {"degrees": degrees, "features": features}


def graph_drift(before: Manifest, graph: TypedGraph) -> Iterator[str]:
    """Yield a warning for each part of `graph` that has moved away from the profile `before`."""
    now = profile_graph(graph)
    for relation, old in before["degrees"].items():
        new = now["degrees"][relation]
        if max(new, old) > _MOST_DEGREE_RATIO * min(new, old):
            yield f"{relation} has drifted: {new:.3g} edges a node, against {old:.3g} in training."
    for name in before["features"].keys() & now["features"].keys():
        old_rows, old, old_deviations = before["features"][name]
        new_rows, new, _ = now["features"][name]
        # A nearly constant column is measured by the average column's deviation.
        deviations = np.maximum(old_deviations, np.mean(old_deviations) or 1e-6)
        noise = 5 / min(old_rows, new_rows) ** 0.5  # Five standard errors.
        moved = np.flatnonzero(_has_moved(old, new, deviations, noise))
        if len(moved):
            yield (
                f"{len(moved):,} of the '{name}' features have drifted: the mean of column "
                f"{moved[0]} has moved from {old[moved[0]]:.4g} to {new[moved[0]]:.4g}."
            )


def _has_moved(old_mean: Any, new_mean: Any, deviation: Any, noise: float) -> Any:
    """Tell whether a mean, or each of many, has drifted. Chance explains `noise` deviations."""
    return np.abs(np.subtract(new_mean, old_mean)) > (_MOST_MOVED_DEVIATIONS + noise) * deviation


def _describe_share(new: float, old: float, what: str) -> str:
    """Word a share for a warning, with the old one unless that rounds to 0%."""
    earlier = f" (then: {old:.0%})" if old >= 0.005 else ""
    return f"{new:.0%} of its {what}{earlier}"

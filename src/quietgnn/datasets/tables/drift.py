"""How a later copy's columns differ from those that a model was trained on."""

from typing import Any

import numpy as np

from quietgnn.datasets.tables.features import Part
from quietgnn.datasets.tables.rules import Rule, kind_of

_MOST_MOVED_SHARE, _MOST_MOVED_DEVIATIONS, _MOST_SPREAD = 0.2, 0.5, 3.0
_LEAST_ROWS = 20

Profile = dict[str, Any]


def profile(part: Part, rule: Rule) -> Profile:
    found: Profile = {"blank": float(part.blank), "unseen": float(part.unseen)}
    if "mean" in rule:
        scores = part.matrix[:, 0].astype(float)
        found |= {"mean": scores.mean(), "deviation": scores.std()}
    elif kind_of(rule) in ("categories", "tags"):
        found["shares"] = part.matrix.mean(0).astype(float).round(4).tolist()
    return found


def drift(rule: Rule, before: Profile, now: Profile, rows: int) -> str | None:
    """What has changed by more than chance explains. A saved run may have no profile."""
    noise, kind = 1.5 / rows**0.5, kind_of(rule)
    for key, said in (("unseen", "were never seen in training"), ("blank", "are blank")):
        old, new = before.get(key, 0.0), now[key]
        most = key == "unseen" and new > 0.5 and old < new / 2
        if most or (before and new - old > _MOST_MOVED_SHARE + noise):
            what = "words" if (kind, key) == ("words", "unseen") else "values"
            return f"{new:.0%} of its {what} {said}" + f" (then: {old:.0%})" * (old >= 0.005)
    if "mean" in now:
        mean, deviation = before.get("mean", 0.0), before.get("deviation", 1.0)
        if abs(moved := (now["mean"] - mean) / deviation) > _MOST_MOVED_DEVIATIONS + 2 * noise:
            if kind == "cycles":
                return f"its dates are {'later' if moved > 0 else 'earlier'} than in training"
            old, new = (rule["mean"] + rule["deviation"] * own for own in (mean, now["mean"]))
            return f"its mean has moved from {old:.4g} to {new:.4g}"
        ratio = now["deviation"] / deviation
        if rows >= _LEAST_ROWS and not 1 / _MOST_SPREAD < ratio < _MOST_SPREAD:
            return f"its spread is {ratio:.2g} times that in training"
    if "shares" in before:
        most = np.abs(np.subtract(now["shares"], before["shares"])).argmax()
        if abs((new := now["shares"][most]) - (old := before["shares"][most])) > (
            _MOST_MOVED_SHARE + noise
        ):
            return f"'{rule[kind][most]}' has gone from {old:.0%} of the rows to {new:.0%}"
    return None

"""The tasks' metrics by name, and those of a classifier as scikit-learn defines them."""

import math

import numpy as np

METRICS = {
    "accuracy": "accuracy",
    "macro_f1": "macro-F1",
    "roc_auc": "ROC-AUC",
    "pr_auc": "PR-AUC",
    "log_loss": "log loss",
}
"""By key, the name that people read."""
RANKING_METRICS = ("roc_auc", "pr_auc")
AMOUNT_METRICS = {"rmse": "RMSE", "mae": "MAE"}
ERRORS = *AMOUNT_METRICS, "log_loss"
"""The metrics that are better when lower. The others are shares."""
LINK_METRICS = {"mrr": "MRR", "recall_at_20": "recall at 20", "roc_auc": "ROC-AUC"}
NAMES = METRICS | AMOUNT_METRICS | LINK_METRICS

LOPSIDED = 0.9
"""From this share of one class on, `train.class_weights=auto` balances the loss."""
UNEVEN = 2 / 3
"""From this share on, many epochs have the majority's accuracy, so it does not pick the epoch."""

Scores = dict[str, float | None]


def merit(metric: str, value: float) -> float:
    """Higher is better."""
    return -value if metric in ERRORS else value


def shown(metric: str, value: float) -> str:
    return f"{value:.5g}" if metric in ERRORS else f"{value:.2%}"


def class_counts(labels: np.ndarray, classes: int) -> np.ndarray:
    """How many nodes have each class."""
    return labels.sum(0) if labels.ndim == 2 else np.bincount(labels, minlength=classes)


def tally(predicted: np.ndarray, labels: np.ndarray, classes: int) -> np.ndarray:
    """[3, classes]: the right, the predicted and the true. Tallies of batches add up."""
    right = predicted & labels if labels.ndim == 2 else labels[predicted == labels]
    return np.stack([class_counts(own, classes) for own in (right, predicted, labels)])


def decision_scores(tallies: np.ndarray) -> Scores:
    """Micro-F1 is the accuracy, where each node has one class."""
    right, both = tallies[0], tallies[1:].sum(0)
    if not both.any():
        return {"accuracy": 1.0, "macro_f1": 1.0}
    return {
        "accuracy": float(2 * right.sum() / both.sum()),
        "macro_f1": float(np.mean(2 * right[both > 0] / both[both > 0])),
    }


def constant_scores(chosen: np.ndarray, labels: np.ndarray, ranked: np.ndarray) -> Scores:
    """Of a model that gives every node the classes that `chosen` marks."""
    true = class_counts(labels, len(chosen))
    precision = true[ranked].sum() / max(1, np.count_nonzero(true[ranked])) / len(labels)
    areas: Scores = {"roc_auc": 0.5, "pr_auc": precision}
    return areas | decision_scores(np.stack([chosen * true, chosen * len(labels), true]))


def ranking_scores(scores: np.ndarray, truths: np.ndarray) -> Scores:
    """Means over the columns in which both outcomes occur. Both arrays are [nodes, columns]."""
    mixed = np.flatnonzero(truths.any(0) & ~truths.all(0))
    if len(mixed) == 0:
        return dict.fromkeys(RANKING_METRICS)
    areas = np.mean([_areas(scores[:, column], truths[:, column]) for column in mixed], axis=0)
    return dict(zip(RANKING_METRICS, areas.tolist(), strict=True))


def fitted_points(metric: str, outputs: np.ndarray, truths: np.ndarray) -> float:
    """Of least squares on columns of 0 and 1, or on amounts, where a point is 1% of the error."""
    if truths.ndim == 1:
        errors = np.abs(outputs - truths)
        return -100 * math.log(
            (errors.mean() if metric == "mae" else (errors**2).mean() ** 0.5) + 1e-12
        )
    marks, single = truths > 0, (truths.sum(1) == 1).all()
    metric = "roc_auc" if metric == "log_loss" else metric  # Least squares gives no probabilities.
    if metric in RANKING_METRICS or (metric == "auto" and single and marks.mean(0).max() >= UNEVEN):
        return 100 * (ranking_scores(outputs, marks).get(metric.replace("auto", "roc_auc")) or 0)
    # Least squares is timid about a rare label, so each is given as often as it occurs.
    chosen = (
        outputs == outputs.max(1, keepdims=True)
        if single
        else (-outputs).argsort(0).argsort(0) < marks.sum(0)
    )
    scores = decision_scores(tally(chosen, marks, marks.shape[1]))
    return 100 * (scores[metric.replace("auto", "accuracy")] or 0)


def _areas(scores: np.ndarray, truths: np.ndarray) -> tuple[float, float]:
    """Under the ROC curve, and the average precision. Equal scores are one threshold."""
    order = np.argsort(-scores)
    ends = np.flatnonzero(np.append(scores[order][1:] != scores[order][:-1], True))
    found = np.append(0, truths[order].cumsum()[ends])
    false = np.append(0, ends + 1) - found
    roc = np.trapezoid(found / found[-1], false / false[-1])
    return float(roc), float(np.diff(found) / found[-1] @ (found[1:] / (ends + 1)))

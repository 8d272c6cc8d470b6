"""Numeric labels in the shapes and types that people store them in."""

import numpy as np

from quietgnn.errors import QuietGNNError
from quietgnn.graph.graph import UNLABELLED


def encode_labels(raw: np.ndarray, origin: str) -> tuple[np.ndarray, list[str]]:
    """Labels as a `Target` holds them, and the class names. NaN or a negative is unlabelled."""
    values = raw.reshape(len(raw), -1).astype(np.float64 if raw.dtype.kind == "f" else np.int64)
    known = values.min(1) >= 0
    found = np.unique(values[known])
    if values.shape[1] > 1:
        if not np.isin(found, (0, 1)).all():
            raise QuietGNNError(f"{origin} has several columns, so it must hold only 0 and 1.")
        return np.where(known[:, None], values, UNLABELLED), list(map(str, range(values.shape[1])))
    if len(odd := found[np.isinf(found) | (found != found.round())]):
        raise QuietGNNError(f"{origin} holds {odd[0]:g}, but classes must be whole numbers.")
    labels = np.where(known, np.searchsorted(found, values[:, 0]), UNLABELLED)
    return labels, [str(int(value)) for value in found]

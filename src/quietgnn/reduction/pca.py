"""Mean-centred PCA from streaming passes, in memory that does not grow with the rows."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import scipy.linalg

EXACT_WIDTH = 5000
"""Up to here the covariance (200 MB) is built. Wider features take the randomised route."""
_POWER_ITERATIONS = 4

Passes = Callable[[], Iterable[np.ndarray]]
"""Each call reads a matrix once, as consecutive runs of rows."""


class Spectrum(NamedTuple):
    mean: np.ndarray
    components: np.ndarray
    """[width, count], by falling variance. Each one's largest entry is positive."""
    shares: np.ndarray
    """The share of the total variance along each component."""

    def project(self, rows: np.ndarray, width: int) -> np.ndarray:
        return (rows - self.mean) @ np.ascontiguousarray(self.components[:, :width])


def analyze(passes: Passes, width: int, count: int) -> Spectrum:
    """The first `count` principal components."""
    if width <= EXACT_WIDTH:
        mean, total, scatter = _scatter(passes(), None)
        values, vectors = _largest(scatter, count)
    else:
        # Subspace iteration (Halko, Martinsson and Tropp, 2011), a pass for each product.
        image = np.random.default_rng(0).standard_normal(
            (width, min(width, count + count // 2 + 8))
        )
        for _ in range(_POWER_ITERATIONS + 2):
            basis = scipy.linalg.qr(image, mode="economic", overwrite_a=True)[0]
            mean, total, image = _scatter(passes(), basis)
        values, vectors = _largest(basis.T @ image, count)
        vectors = basis @ vectors
    vectors *= np.sign(vectors[np.abs(vectors).argmax(0), np.arange(count)])
    shares = values.clip(0) / total if total > 0 else np.eye(1, count)[0]
    return Spectrum(mean.astype(np.float32), vectors.astype(np.float32), shares)


def _scatter(
    chunks: Iterable[np.ndarray], basis: np.ndarray | None
) -> tuple[np.ndarray, float, np.ndarray]:
    """For the centred rows X: their mean, the trace of X'X, and X'X (times `basis`, if given)."""
    rows, squares = 0, 0.0
    for chunk in chunks:
        if rows == 0:
            # Sums about a point near the mean do not cancel, however far that is from zero.
            origin = chunk.mean(0, dtype=np.float64)
            sums = np.zeros_like(origin)
            product = np.zeros((len(origin), len(origin)) if basis is None else basis.shape)
        shifted = chunk - origin
        rows += len(chunk)
        sums += shifted.sum(0)
        squares += float(np.vdot(shifted, shifted))
        product += shifted.T @ (shifted if basis is None else shifted @ basis)
    product -= np.outer(sums / rows, sums if basis is None else sums @ basis)
    return origin + sums / rows, squares - sums @ sums / rows, product


def _largest(symmetric: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    wanted = (len(symmetric) - count, len(symmetric) - 1)
    values, vectors = scipy.linalg.eigh(symmetric.T, subset_by_index=wanted, overwrite_a=True)
    return values[::-1], vectors[:, ::-1]

import tracemalloc

import numpy as np
import pytest
from sklearn.decomposition import PCA

from quietgnn.reduction import pca


def decaying(rows, width):
    rng = np.random.default_rng(0)
    mixing = np.linalg.qr(rng.normal(size=(width, width)))[0]
    return (rng.normal(size=(rows, width)) * 0.8 ** np.arange(width) @ mixing + 300).astype("f4")


@pytest.mark.parametrize("exact_width", [5000, 10], ids=["exact", "randomised"])
@pytest.mark.parametrize(("rows", "chunks"), [(2000, 1), (2000, 7), (30, 30)])
def test_pca_agrees_with_scikit_learn_up_to_sign(monkeypatch, exact_width, rows, chunks):
    monkeypatch.setattr(pca, "EXACT_WIDTH", exact_width)
    features = decaying(rows, 120)
    spectrum = pca.analyze(lambda: np.array_split(features, chunks), 120, 12)
    oracle = PCA(12, svd_solver="full")
    expected, ours = oracle.fit_transform(features.astype(float)), spectrum.project(features, 12)
    assert ours * np.sign((ours * expected).sum(0)) == pytest.approx(expected, abs=1e-3)
    assert spectrum.shares == pytest.approx(oracle.explained_variance_ratio_, rel=1e-5)


def test_constant_features_lose_nothing():
    spectrum = pca.analyze(lambda: [np.full((5, 4), 7, "f4")], 4, 2)
    assert spectrum.shares.tolist() == [1, 0]
    assert not spectrum.project(np.full((5, 4), 7, "f4"), 2).any()


def test_memory_does_not_grow_with_the_rows():
    chunk, peaks = decaying(2000, 64), []
    for chunks in (2, 200):
        tracemalloc.start()
        pca.analyze(lambda n=chunks: (chunk.copy() for _ in range(n)), 64, 8)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]

"""Which edges are held out: at random, as the data says, or by time.

A set is a place in `Split`, and -1 is none. An edge stays in its set when the graph grows.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import torch

from quietgnn.datasets.cells import plain, texts
from quietgnn.graph.graph import Graph, Relation
from quietgnn.kernels.random import derive_key, draw_each

SHARES = 0.85, 0.90
"""Where training ends, and where validation does."""

Cuts = list[list[float]]


def pair_hashes(graph: Graph, relation: Relation, pairs: np.ndarray) -> np.ndarray:
    """Of the user's ids at both ends. Within one type, it is the same both ways."""
    ends = [_id_hashes(graph, name)[own] for name, own in zip(relation[::2], pairs, strict=True)]
    if relation.source == relation.target:
        ends = [np.minimum(*ends), np.maximum(*ends)]
    first, second = map(torch.from_numpy, ends)
    return draw_each(draw_each(derive_key("edges"), first), second).numpy()


def _id_hashes(graph: Graph, name: str) -> np.ndarray:
    if name not in graph.user_ids:
        return np.arange(graph.num_nodes[name])
    ids = plain(texts(pa.array(graph.user_ids[name]))).to_numpy(zero_copy_only=False)
    return pd.util.hash_array(ids, categorize=False).view(np.int64)


def at_random(hashes: np.ndarray) -> np.ndarray:
    return np.searchsorted(SHARES, hashes / 2**63, side="right").astype(np.int8)


def as_given(sets: np.ndarray, hashes: np.ndarray, times: np.ndarray | None) -> np.ndarray:
    """Without a validation set, the last tenth of training is one, or else a tenth at random."""
    if (sets == 1).any() or not (trained := sets == 0).any():
        return sets
    if times is None:
        return np.where(trained & (hashes / 2**63 > 0.9), 1, sets)
    return np.where(trained & (times > np.quantile(times[trained], 0.9, method="lower")), 1, sets)


def by_time(times: np.ndarray, counted: np.ndarray, earlier: Sequence[Sequence[float]]) -> Cuts:
    """The `earlier` cuts, and one more for the `counted` edges that are later than those."""
    cuts = [list(own) for own in earlier]
    if len(later := times[counted & (times > (cuts[-1][2] if cuts else -np.inf))]):
        ends = np.quantile(later, SHARES, method="lower")
        # A set starts after the last time of the one before, so that equal times stay together.
        starts = [later[later > end].min(initial=np.nextafter(later.max(), np.inf)) for end in ends]
        cuts.append([*map(float, starts), float(later.max())])
    return cuts


def sets_at(times: np.ndarray, cuts: Cuts) -> np.ndarray:
    own = np.array(cuts)[np.searchsorted([end for *_, end in cuts[:-1]], times)]
    return (times >= own[:, 0]).astype(np.int8) + (times >= own[:, 1])


def follows(sets: np.ndarray, times: np.ndarray) -> bool:
    """Whether no edge of a set is later than any of the next."""
    spans = [(own.min(), own.max()) for n in range(3) if len(own := times[sets == n])]
    return bool((np.diff(np.ravel(spans)) >= 0).all())

"""What a model says of every node of the predicted type, in the user's ids and names."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
from torch import Tensor

from quietgnn.comm.peers import Peers
from quietgnn.graph.artifacts import replacing
from quietgnn.graph.disk import row_chunks
from quietgnn.graph.graph import Target
from quietgnn.tracking.csv_files import write_csv

_SEPARATOR = "|"
_TEXT_WEIGHT = 32  # As text, a score takes the memory of this many numbers.


def write_classes(
    target: Target,
    user_ids: pd.Index,
    batches: Iterable[tuple[Tensor, ...]],
    path: Path,
    peers: Peers,
) -> None:
    """Each batch has this rank's nodes, their classes and the scores of those. Collective."""
    shape = target.labels.shape if peers.rank == 0 else (0, *target.labels.shape[1:])
    predicted, scores = np.empty(shape, target.labels.dtype), np.empty(shape, np.float32)
    for parts in batches:
        ids, *decided = (peers.gather(part, "control").numpy() for part in parts)
        predicted[ids], scores[ids] = decided
    if peers.rank == 0:
        with replacing(path) as draft:
            for run in row_chunks(len(scores), _TEXT_WEIGHT * scores[0].size):
                table = _table(target, user_ids[run].to_numpy(), predicted[run], scores[run])
                write_csv(table, draft, append=run.start > 0)


def _table(
    target: Target, ids: np.ndarray, predicted: np.ndarray, scores: np.ndarray
) -> pd.DataFrame:
    names = np.array(target.class_names)
    score_texts = scores.astype(np.float64).round(6).astype(str)
    if target.multi_label:
        labels = _join(np.broadcast_to(names, predicted.shape), predicted)
        score_texts = _join(score_texts, predicted)
    else:
        labels = names[predicted]
    return pd.DataFrame({"id": ids, "prediction": labels, "score": score_texts})


def _join(texts: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Each row's chosen texts, with separators between them."""
    separators = np.where(chosen.cumsum(1) > 1, _SEPARATOR, "")
    parts = np.where(chosen, np.char.add(separators, texts), "")
    return np.asarray(parts.astype(object).sum(1))

"""What a model says of every node of the predicted type, in the user's ids and names."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from torch import Tensor

from quietgnn.capacity import require_disk
from quietgnn.comm.peers import Peers
from quietgnn.graph.artifacts import replacing
from quietgnn.graph.disk import row_chunks
from quietgnn.graph.graph import Split, Target
from quietgnn.tracking.csv_files import as_text, write_csv

PROBABILITIES = "probabilities.csv"
_SEPARATOR = "|"
_TEXT_WEIGHT = 32  # As text, a score takes the memory of this many numbers.


def write_classes(
    target: Target,
    user_ids: pd.Index,
    batches: Iterable[tuple[Tensor, Tensor]],
    path: Path,
    peers: Peers,
) -> None:
    """Each batch has this rank's nodes and their probabilities, which go beside `path`.

    Collective.
    """
    gathered = ([peers.gather(part, "control").numpy() for part in own] for own in batches)
    if peers.rank > 0:
        for _ in gathered:
            pass
        return
    shape = len(target.labels), len(target.class_names)
    require_disk(path, 4 * shape[0] * shape[1], PROBABILITIES)
    with tempfile.TemporaryFile(dir=path.parent) as file:
        probabilities = np.memmap(file, np.float32, "w+", shape=shape)
        for nodes, rows in gathered:
            probabilities[nodes] = rows
        _write_probabilities(target, user_ids, probabilities, path.with_name(PROBABILITIES))
        with replacing(path) as draft:
            for run in row_chunks(shape[0], _TEXT_WEIGHT * shape[1] ** target.multi_label):
                table = _table(target, user_ids[run].to_numpy(), probabilities[run])
                write_csv(table, draft, append=run.start > 0)


def _write_probabilities(target: Target, ids: pd.Index, rows: np.ndarray, path: Path) -> None:
    sets, names = np.zeros(len(rows), np.int8), pa.array([None, *Split._fields], pa.string())
    for number, nodes in enumerate(target.split or (), 1):
        sets[nodes] = number
    classes = [f"{own} (class)" if own in ("id", "split") else own for own in target.class_names]
    header = as_text(pd.Series(["id", "split", *classes])).tolist()
    with replacing(path) as draft, draft.open("wb") as file:
        for run in row_chunks(len(rows), rows.shape[1] + _TEXT_WEIGHT):
            nodes = pa.array(as_text(pd.Series(ids[run].to_numpy())))
            table = pa.table([nodes, names.take(sets[run]), *np.array(rows[run].T)], header)
            pa.csv.write_csv(table, file, pa.csv.WriteOptions(include_header=run.start == 0))


def _table(target: Target, ids: np.ndarray, probabilities: np.ndarray) -> pd.DataFrame:
    names = np.array(target.class_names)
    scores = probabilities if target.multi_label else probabilities.max(1)
    score_texts = scores.astype(np.float64).round(6).astype(str)
    if target.multi_label:
        labels = _join(np.broadcast_to(names, scores.shape), scores > 0.5)
        score_texts = _join(score_texts, scores > 0.5)
    else:
        labels = names[probabilities.argmax(1)]
    return pd.DataFrame({"id": ids, "prediction": labels, "score": score_texts})


def _join(texts: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Each row's chosen texts, with separators between them."""
    separators = np.where(chosen.cumsum(1) > 1, _SEPARATOR, "")
    parts = np.where(chosen, np.char.add(separators, texts), "")
    return np.asarray(parts.astype(object).sum(1))

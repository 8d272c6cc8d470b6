"""`predictions.csv`: a row for every node of the predicted type, in the user's ids and names."""

from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd

from quietgnn.graph.graph import Task
from quietgnn.tracking.csv_files import write_csv
from quietgnn.training.loop import Trainer

_SEPARATOR = "|"


def write_predictions(trainer: Trainer, path: Path) -> None:
    """Collective. Rank 0 writes a batch at a time, and the file appears only when whole."""
    task, peers = trainer.graph.task, trainer.runtime.peers
    draft = path.with_suffix(".draft")
    written = 0
    with closing(trainer.infer(np.arange(len(task.labels)), "Predicting")) as batches:
        for _, logits in batches:
            decided = trainer.objective.decide(logits)
            predicted, scores = (peers.gather(part, "control").numpy() for part in decided)
            if peers.rank == 0:
                table = _table(task, task.node_ids[written:][: len(scores)], predicted, scores)
                write_csv(table, draft, append=written > 0)
                written += len(scores)
    if peers.rank == 0:
        draft.replace(path)


def _table(task: Task, ids: np.ndarray, predicted: np.ndarray, scores: np.ndarray) -> pd.DataFrame:
    names = np.array(task.class_names)
    score_texts = scores.astype(np.float64).round(6).astype(str)
    if task.multi_label:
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

"""Writes a model's predictions for all of the target's nodes or edges, in the user's own ids."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import torch
from torch import Tensor

from quietgnn.comm.runtime import Runtime
from quietgnn.graph.disk import row_chunks
from quietgnn.graph.graph import Split, Target, TypedGraph
from quietgnn.storage import spill
from quietgnn.tasks.outputs import Batches, gather_rows, write_table
from quietgnn.tracking.csv_files import as_text

PREDICTIONS = "predictions"
PROBABILITIES = "probabilities"
RECOMMENDATIONS = "recommendations"
TABLES = (PREDICTIONS, PROBABILITIES, RECOMMENDATIONS)
TABLE_FILES = tuple(f"{table}.{suffix}" for table in TABLES for suffix in ("csv", "parquet"))
UNKNOWN = "unknown"
"""The column that marks an answer about an id which the graph lacks."""
_SEPARATOR = "|"
TEXT_WEIGHT = 32
"""How many numbers take as much memory as one score does as text. It sizes the chunks."""


def write_classes(graph: TypedGraph, batches: Batches, path: Path, runtime: Runtime) -> None:
    """Write the predicted classes to `path`, and the probabilities beside it. Collective.

    A row of `batches` has each class's probability. The decision follows in further columns,
    unless it can be read off the probabilities.
    """
    target = graph.target
    num_classes = len(target.class_names)
    rows = gather_rows(batches, len(target.labels), path.parent, runtime)
    if rows is None:
        return
    split_names = _split_name_reader(target)
    leading_columns = [*_id_columns(graph, slice(0)), "split"]
    class_columns = [
        f"{name} (class)" if name in leading_columns else name for name in target.class_names
    ]

    def probability_table(chunk: slice) -> pd.DataFrame:
        leading = pd.DataFrame(_id_columns(graph, chunk) | {"split": split_names(chunk)})
        probabilities = pd.DataFrame(rows[chunk, :num_classes], columns=class_columns)
        return pd.concat([leading, probabilities], axis=1)

    def prediction_table(chunk: slice) -> pd.DataFrame:
        return pd.DataFrame(
            _id_columns(graph, chunk)
            | _decision_columns(target, rows[chunk])
            | _unknown_column(graph, chunk)
        )

    chunks = row_chunks(len(rows), num_classes + TEXT_WEIGHT)
    write_table(map(probability_table, chunks), path.with_stem(PROBABILITIES), _write_probabilities)
    scores_per_row = num_classes if target.multi_label else 1
    chunks = row_chunks(len(rows), TEXT_WEIGHT * scores_per_row)
    write_table(map(prediction_table, chunks), path)


def write_amounts(
    graph: TypedGraph,
    batches: Batches,
    predict: Callable[[Tensor], Tensor],
    path: Path,
    runtime: Runtime,
) -> None:
    """Write the predicted amounts to `path`. Collective.

    `predict` turns some rows of the outputs in `batches` into one amount each.
    """
    rows = gather_rows(batches, len(graph.target.labels), path.parent, runtime)
    if rows is None:
        return
    split_names = _split_name_reader(graph.target)

    def table(chunk: slice) -> pd.DataFrame:
        amounts = predict(torch.from_numpy(rows[chunk])).numpy()
        columns = {"prediction": amounts, "split": split_names(chunk)}
        return pd.DataFrame(_id_columns(graph, chunk) | columns | _unknown_column(graph, chunk))

    write_table(map(table, row_chunks(len(rows), TEXT_WEIGHT)), path)


def _id_columns(graph: TypedGraph, chunk: slice) -> dict[str, np.ndarray]:
    """Return a chunk of seeds in the user's ids: `id` and any `time`, or `source` and `target`."""
    edges, rows = graph.target.edges, graph.target.rows
    if rows:
        ids = graph.ids(graph.target.node_type)[rows.nodes[chunk]]
        return {"id": ids.to_numpy(), "time": rows.given_times[chunk].to_numpy()}
    if edges is None:
        return {"id": graph.ids(graph.target.node_type)[chunk].to_numpy()}
    sources, targets = edges.pairs[:, chunk]
    return {
        "source": graph.ids(edges.relation.source)[sources].to_numpy(),
        "target": graph.ids(edges.relation.target)[targets].to_numpy(),
    }


def _unknown_column(graph: TypedGraph, chunk: slice) -> dict[str, np.ndarray]:
    """Return the column that marks the given pairs with an unknown id. Other seeds have none."""
    edges = graph.target.edges
    if edges is None or not edges.given:
        return {}
    num_known = [[graph.num_known(name)] for name in edges.relation[::2]]
    return {UNKNOWN: np.logical_or(*(edges.pairs[:, chunk] >= num_known))}


def _split_name_reader(target: Target) -> Callable[[slice], pd.Series]:
    """Return a function from a chunk of seeds to their splits' names, which are NA outside any."""
    split_numbers = spill.zeros(len(target.labels), np.int8)
    if target.split:
        for number, seeds in enumerate(target.split, start=1):
            split_numbers[seeds] = number
    names = pa.array([None, *Split._fields])
    return lambda chunk: pd.Series(names.take(split_numbers[chunk]), dtype="string[pyarrow]")


def _write_probabilities(table: pd.DataFrame, path: Path, append: bool) -> None:
    """Write a chunk as CSV with Arrow, which is many times faster than pandas on these numbers."""
    num_id_columns = table.columns.get_loc("split")
    columns = []
    for position, (_, column) in enumerate(table.items()):
        columns.append(pa.array(as_text(column) if position < num_id_columns else column))
    header = as_text(pd.Series(table.columns)).tolist()
    with path.open("ab" if append else "wb") as file:
        pa.csv.write_csv(
            pa.table(columns, header), file, pa.csv.WriteOptions(include_header=not append)
        )


def _decision_columns(target: Target, rows: np.ndarray) -> dict[str, np.ndarray]:
    """Return the columns `prediction` and `score`: the chosen classes, and their probabilities.

    `rows` hold each class's probability, and may hold the decision after that. Without one, the
    likeliest class is chosen, or for a multi-label target every class above one half.
    """
    names = np.array(target.class_names)
    probabilities, decisions = np.hsplit(rows, [len(names)])
    if not target.multi_label:
        chosen = decisions[:, 0].astype(int) if decisions.size else probabilities.argmax(1)
        scores = probabilities[np.arange(len(chosen)), chosen]
        return {"prediction": names[chosen], "score": scores.astype(np.float64).round(6)}
    is_chosen = decisions > 0 if decisions.size else probabilities > 0.5
    score_texts = probabilities.astype(np.float64).round(6).astype(str)
    labels = _join_chosen(np.broadcast_to(names, is_chosen.shape), is_chosen)
    return {"prediction": labels, "score": _join_chosen(score_texts, is_chosen)}


def _join_chosen(texts: np.ndarray, is_chosen: np.ndarray) -> np.ndarray:
    """Join each row's chosen texts into one string, with separators. Both are [seeds, classes]."""
    separators = np.where(is_chosen.cumsum(1) > 1, _SEPARATOR, "")
    parts = np.where(is_chosen, np.char.add(separators, texts), "")
    return np.asarray(parts.astype(object).sum(1))  # The sum of Python strings concatenates them.

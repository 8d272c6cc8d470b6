"""What a model says of every node or edge of the target, in the user's ids and names."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import torch
from torch import Tensor

from quietgnn.capacity import require_disk
from quietgnn.graph.artifacts import replacing
from quietgnn.graph.disk import row_chunks
from quietgnn.graph.graph import Graph, Split, Target
from quietgnn.runtime import Runtime
from quietgnn.tracking.csv_files import as_text, write_csv

PROBABILITIES = "probabilities.csv"
_SEPARATOR = "|"
_TEXT_WEIGHT = 32  # As text, a score takes the memory of this many numbers.

Batches = Iterable[tuple[np.ndarray, Tensor]]
"""This rank's seeds, and a row of values for each. Writing them is collective."""


def write_classes(graph: Graph, batches: Batches, path: Path, runtime: Runtime) -> None:
    """The rows are probabilities, which go beside `path`."""
    target, width = graph.target, len(graph.target.class_names)
    with _collected(batches, (len(target.labels), width), path, runtime) as rows:
        if rows is None:
            return
        _write_probabilities(graph, rows, path.with_name(PROBABILITIES))
        with replacing(path) as draft:
            for run in row_chunks(len(rows), _TEXT_WEIGHT * width**target.multi_label):
                table = pd.DataFrame(_ids(graph, run) | _decisions(target, rows[run]))
                write_csv(table, draft, append=run.start > 0)


def write_amounts(
    graph: Graph,
    batches: Batches,
    convert: Callable[[np.ndarray], np.ndarray],
    path: Path,
    runtime: Runtime,
) -> None:
    """`convert` gives the predictions for some rows, each of one value."""
    with _collected(batches, (len(graph.target.labels), 1), path, runtime) as rows:
        if rows is None:
            return
        sets = _sets(graph.target)
        with replacing(path) as draft:
            for run in row_chunks(len(rows), _TEXT_WEIGHT):
                said = {
                    "prediction": convert(rows[run]),
                    "split": np.asarray(sets[run].dictionary_decode()),
                }
                write_csv(pd.DataFrame(_ids(graph, run) | said), draft, append=run.start > 0)


@contextmanager
def _collected(
    batches: Batches, shape: tuple[int, int], path: Path, runtime: Runtime
) -> Iterator[np.ndarray | None]:
    """On rank 0 all the rows, in a file beside `path`."""
    peers, bus = runtime.peers, runtime.bus
    on_host = ((torch.tensor(seeds), bus.to_host(rows, "control")) for seeds, rows in batches)
    gathered = ([peers.gather(part, "control").numpy() for part in own] for own in on_host)
    if peers.rank > 0:
        for _ in gathered:
            pass
        yield None
        return
    require_disk(path, 4 * shape[0] * shape[1], "the predictions")
    with tempfile.TemporaryFile(dir=path.parent) as file:
        table = np.memmap(file, np.float32, "w+", shape=shape)
        for seeds, rows in gathered:
            table[seeds] = rows
        yield table


def _ids(graph: Graph, run: slice) -> dict[str, np.ndarray]:
    if (edges := graph.target.edges) is None:
        return {"id": graph.ids(graph.target.node_type)[run].to_numpy()}
    ends = zip(("source", "target"), edges.relation[::2], edges.pairs[:, run], strict=True)
    return {column: graph.ids(name)[nodes].to_numpy() for column, name, nodes in ends}


def _sets(target: Target) -> pa.Array:
    numbers = np.zeros(len(target.labels), np.int8)
    for number, seeds in enumerate(target.split or (), 1):
        numbers[seeds] = number
    return pa.DictionaryArray.from_arrays(numbers - 1, Split._fields, mask=numbers == 0)


def _write_probabilities(graph: Graph, rows: np.ndarray, path: Path) -> None:
    sets, firsts = _sets(graph.target), [*_ids(graph, slice(0)), "split"]
    classes = [f"{own} (class)" if own in firsts else own for own in graph.target.class_names]
    header = as_text(pd.Series([*firsts, *classes])).tolist()
    with replacing(path) as draft, draft.open("wb") as file:
        for run in row_chunks(len(rows), rows.shape[1] + _TEXT_WEIGHT):
            ids = (pa.array(as_text(pd.Series(own))) for own in _ids(graph, run).values())
            table = pa.table([*ids, sets[run].dictionary_decode(), *np.array(rows[run].T)], header)
            pa.csv.write_csv(table, file, pa.csv.WriteOptions(include_header=run.start == 0))


def _decisions(target: Target, probabilities: np.ndarray) -> dict[str, np.ndarray]:
    names = np.array(target.class_names)
    scores = probabilities if target.multi_label else probabilities.max(1)
    score_texts = scores.astype(np.float64).round(6).astype(str)
    if target.multi_label:
        labels = _join(np.broadcast_to(names, scores.shape), scores > 0.5)
        score_texts = _join(score_texts, scores > 0.5)
    else:
        labels = names[probabilities.argmax(1)]
    return {"prediction": labels, "score": score_texts}


def _join(texts: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Each row's chosen texts, with separators between them."""
    separators = np.where(chosen.cumsum(1) > 1, _SEPARATOR, "")
    parts = np.where(chosen, np.char.add(separators, texts), "")
    return np.asarray(parts.astype(object).sum(1))

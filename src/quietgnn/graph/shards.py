"""A rank's own feature rows, in a file of their own, so that it never maps anyone else's."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from quietgnn.capacity import require_memory
from quietgnn.graph.artifacts import (
    Manifest,
    artifact_path,
    build_once,
    map_array,
    release_pages,
    save_chunks,
)
from quietgnn.graph.disk import row_chunks
from quietgnn.graph.graph import Graph
from quietgnn.graph.sparse import SparseRows

FORMAT = 1


def load_shard(
    graph: Graph, node_type: str, ids: np.ndarray, work_dir: Path, columns: range | None = None
) -> np.ndarray:
    """The feature rows of the sorted, distinct `ids`: all their columns, or a run of them."""
    features = graph.features[node_type]
    columns = range(features.shape[1]) if columns is None else columns
    shape = (len(ids), len(columns))
    if isinstance(features, SparseRows):
        return _expanded(features, ids, columns, node_type)
    if shape == features.shape:
        return features
    which = hashlib.sha256(ids.astype(np.int64).data).hexdigest()
    inputs = [FORMAT, graph.key, node_type, features.shape, features.dtype, which, columns]
    folder = artifact_path(work_dir, "shards", f"{graph.label}_{node_type}", inputs)

    def chunks() -> Iterator[np.ndarray]:
        for run in row_chunks(len(ids), features.shape[1]):
            yield features[ids[run], columns.start : columns.stop]
            release_pages(features)

    def build(draft: Path) -> Manifest:
        save_chunks(draft / "rows.npy", shape, features.dtype, chunks())
        return {"type": node_type}

    build_once(folder, FORMAT, build)
    return map_array(folder / "rows.npy")


def _expanded(features: SparseRows, ids: np.ndarray, columns: range, name: str) -> np.ndarray:
    """In memory, so that sparse rows are never dense on disk."""
    size = features.itemsize * len(ids) * len(columns)
    require_memory({f"a rank's '{name}' rows": size}, "Type reduction=auto, or parallel=data.")
    rows = np.empty((len(ids), len(columns)), features.dtype)
    for run in row_chunks(len(ids), features.width):
        rows[run] = features[ids[run], columns.start : columns.stop]
    return rows

"""A rank's own feature rows, in a file of their own, so that it never maps anyone else's."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from quietgnn.graph.absent import AbsentRows
from quietgnn.graph.disk import row_chunks
from quietgnn.graph.graph import TypedGraph
from quietgnn.graph.sparse import SparseRows
from quietgnn.graph.stored import ShardedRows
from quietgnn.storage import spill
from quietgnn.storage.artifacts import (
    artifact_path,
    build_once,
    map_array,
    release_pages,
    save_feature_rows,
)
from quietgnn.storage.capacity import require_memory
from quietgnn.storage.manifests import Manifest

FORMAT = 1


class Shard(NamedTuple):
    """A selection of the feature rows of one node type."""

    node_type: str
    ids: np.ndarray
    """The nodes whose rows it has, sorted and distinct."""
    columns: range | None = None
    """The columns that it has. By default it has all."""


def load_shard(graph: TypedGraph, shard: Shard, work_dir: Path) -> np.ndarray:
    """Return a shard's rows, [ids, columns].

    Dense rows are mapped from the shard's own file, which is written on first use, or from the
    graph's if the shard is the whole matrix. Sparse rows are expanded in memory.
    """
    name, ids = shard.node_type, shard.ids
    features = graph.features[name]
    columns = _columns(graph, shard)
    if isinstance(features, ShardedRows):
        return features.shard
    if isinstance(features, SparseRows):
        return _expanded(features, ids, columns, name)
    if isinstance(features, np.ndarray) and (len(ids), len(columns)) == features.shape:
        return features
    folder = save_shard(graph, shard, work_dir)
    if (folder / "rows.npy").exists():
        return map_array(folder / "rows.npy")
    rows = SparseRows.open(folder, len(columns))
    return _expanded(rows, np.arange(len(ids)), range(len(columns)), name)


def save_shard(graph: TypedGraph, shard: Shard, work_dir: Path) -> Path:
    """Write a shard's rows to a folder under `work_dir`, unless it exists, and return it."""
    name, ids = shard.node_type, shard.ids
    features = graph.features[name]
    columns = _columns(graph, shard)
    inputs = [FORMAT, graph.key, name, features.shape, features.dtype, _digest(ids), columns]
    folder = artifact_path(work_dir, "shards", f"{graph.label}_{name}", inputs)

    def chunks(rows: np.ndarray) -> Iterator[np.ndarray]:
        for chunk in row_chunks(len(ids), rows.shape[1]):
            yield rows[ids[chunk], columns.start : columns.stop]
            release_pages(rows)

    def build(draft: Path) -> Manifest:
        if isinstance(features, AbsentRows):
            raise features.error()
        if isinstance(features, SparseRows):
            features.take(ids, columns).save(draft)
        else:
            assert isinstance(features, np.ndarray)
            shape = len(ids), len(columns)
            save_feature_rows(draft / "rows.npy", shape, features.dtype, chunks(features))
        return {"type": name}

    build_once(folder, FORMAT, build)
    return folder


def _digest(ids: np.ndarray) -> str:
    """Return a hash of the ids, which does not depend on their integer type."""
    digest = hashlib.sha256()
    for chunk in spill.chunks(len(ids)):
        digest.update(ids[chunk].astype(np.int64).data)
    return digest.hexdigest()


def _columns(graph: TypedGraph, shard: Shard) -> range:
    width = graph.features[shard.node_type].shape[1]
    return range(width) if shard.columns is None else shard.columns


def _expanded(features: SparseRows, ids: np.ndarray, columns: range, name: str) -> np.ndarray:
    """Return some sparse rows as a dense matrix in memory, so they are never dense on disk."""
    num_bytes = features.itemsize * len(ids) * len(columns)
    require_memory({f"a rank's '{name}' rows": num_bytes}, "Type reduction=pca, or parallel=data.")
    rows = np.empty((len(ids), len(columns)), features.dtype)
    for chunk in row_chunks(len(ids), features.width):
        rows[chunk] = features[ids[chunk], columns.start : columns.stop]
    return rows

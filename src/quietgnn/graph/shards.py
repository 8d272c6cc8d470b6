"""A rank's own feature rows, in a file of their own, so that it never maps anyone else's."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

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

FORMAT = 1


def load_shard(graph: Graph, node_type: str, ids: np.ndarray, work_dir: Path) -> np.ndarray:
    """The feature rows of the sorted, distinct `ids`."""
    features = graph.features[node_type]
    if len(ids) == len(features):
        return features
    shape = (len(ids), features.shape[1])
    which = hashlib.sha256(ids.astype(np.int64).data).hexdigest()
    inputs = [FORMAT, graph.key, node_type, shape, features.dtype, which]
    folder = artifact_path(work_dir, "shards", f"{graph.label}_{node_type}", inputs)

    def chunks() -> Iterator[np.ndarray]:
        for run in row_chunks(*shape):
            yield features[ids[run]]
            release_pages(features)

    def build(draft: Path) -> Manifest:
        save_chunks(draft / "rows.npy", shape, features.dtype, chunks())
        return {"type": node_type}

    build_once(folder, FORMAT, build)
    return map_array(folder / "rows.npy")

"""The prepared graph on disk: a manifest and one file an array (see docs/formats.md).

Files are named by position, so that the user's type names never become paths.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.ipc

from quietgnn.errors import QuietGNNError
from quietgnn.graph.artifacts import Manifest, damaged, fingerprint, map_array, read_manifest
from quietgnn.graph.graph import Adjacency, Graph, Relation, Split, Target

FORMAT = 1
_CHUNK_ELEMENTS = 1 << 22


def row_chunks(count: int, width: int) -> Iterator[slice]:
    """Runs of rows that are each small enough to hold in memory."""
    step = max(1, _CHUNK_ELEMENTS // max(1, width))
    return (slice(start, min(start + step, count)) for start in range(0, count, step))


def open_graph(folder: Path) -> Graph:
    manifest = read_manifest(folder, FORMAT)

    def array(name: str) -> np.ndarray:
        return map_array(folder / f"{name}.npy")

    target, in_place = manifest["task"], manifest["in_place"]
    split = Split(*map(array, Split._fields)) if target["split"] else None
    return Graph(
        key=folder.name,
        num_nodes=manifest["nodes"],
        adjacency={
            Relation(*relation): Adjacency(array(f"indptr_{i}"), array(f"indices_{i}"))
            for i, relation in enumerate(manifest["relations"])
        },
        features={
            name: _map_source(in_place[name]) if name in in_place else array(f"features_{i}")
            for i, name in enumerate(manifest["features"])
        },
        target=Target(target["type"], array("labels"), tuple(target["classes"]), split),
        checksums=manifest["checksums"],
        user_ids={t: load_ids(folder / f"ids_{i}.arrow") for i, t in enumerate(manifest["ids"])},
        encoding=manifest["encoding"],
        notes=manifest["notes"],
    )


def save_ids(path: Path, ids: pa.Array) -> None:
    table = pa.table({"id": ids})
    with pa.OSFile(str(path), "wb") as sink, pa.ipc.new_file(sink, table.schema) as writer:
        writer.write_table(table)


def load_ids(path: Path) -> pd.Index:
    """Mapped, and not copied."""
    try:
        column = pa.ipc.open_file(pa.memory_map(str(path))).read_all()["id"]
    except (OSError, ValueError) as error:
        raise damaged(path, error) from error
    return pd.Index(pd.arrays.ArrowExtensionArray(column))


def _map_source(source: Manifest) -> np.ndarray:
    path = Path(source["path"])
    if not path.is_file() or fingerprint(path) != source["fingerprint"]:
        raise QuietGNNError(f"{path} has changed or gone since its graph was prepared.")
    return np.asarray(
        np.memmap(path, source["dtype"], "r", source["offset"], tuple(source["shape"]))
    )

"""The prepared graph on disk: a manifest, and a file for each array (see docs/formats.md).

Files are named by position, so that the user's type names never become paths.
"""

import shutil
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.ipc

from quietgnn.errors import QuietGNNError
from quietgnn.graph.absent import AbsentRows
from quietgnn.graph.encoding import parse_encoding
from quietgnn.graph.graph import Adjacency, EdgeList, LabelRows, Relation, Split, Target, TypedGraph
from quietgnn.graph.sparse import FeatureRows, SparseRows
from quietgnn.storage.artifacts import build_once, fingerprint, map_array, verify_checksums
from quietgnn.storage.manifests import DamagedError, Manifest, read_manifest
from quietgnn.storage.migration import graph_checksums, migrate_graph

FORMAT = 5
_CHUNK_ELEMENTS = 1 << 22


def row_chunks(count: int, width: int) -> Iterator[slice]:
    """Cut `count` rows of `width` values into slices that are small enough to hold in memory."""
    step = max(1, _CHUNK_ELEMENTS // max(1, width))
    return (slice(start, min(start + step, count)) for start in range(0, count, step))


def column_slices(widths: Iterable[int]) -> list[slice]:
    """Return the columns that each of several tables fills when they lie side by side."""
    return [slice(start, stop) for start, stop in pairwise(accumulate(widths, initial=0))]


def verify_graph(folder: Path) -> None:
    """Raise if a prepared graph's files are not those that were written."""
    verify_checksums(graph_checksums(folder, read_manifest(folder, FORMAT)))


def open_graph(folder: Path) -> TypedGraph:
    """Return the graph that is prepared in `folder`, with its arrays memory-mapped."""
    manifest = migrate_graph(read_manifest(folder, FORMAT))

    def array(name: str) -> np.ndarray:
        return map_array(folder / f"{name}.npy")

    def features(number: int, name: str) -> FeatureRows:
        if absent := manifest["absent"].get(name):
            return AbsentRows(tuple(absent["shape"]), np.dtype(absent["dtype"]))
        if width := manifest["sparse"].get(name):
            return SparseRows.open(folder, width, f"features_{number}_")
        if name in manifest["in_place"]:
            return _map_source(manifest["in_place"][name])
        return array(f"features_{number}")

    def target(entry: Manifest, stem: str, rows: LabelRows | None = None) -> Target:
        split = Split(*(array(stem + name) for name in Split._fields)) if entry["split"] else None
        optional = {key: entry[key] for key in ("refusal", "warnings", "checksum") if key in entry}
        labels = array(f"{stem}labels")
        read = Target(entry["type"], labels, tuple(entry["classes"]), split, **optional)
        return replace(read, rows=rows, timed=rows is not None)

    def edge_list(entry: Manifest, stem: str) -> EdgeList:
        parts: Manifest = {
            name: target(labels, f"{stem}{name}_") for name, labels in entry["labels"].items()
        }
        parts |= {name: array(stem + name) for name in entry["columns"]}
        return EdgeList(**parts, label_delay=entry.get("label_delay"))

    relations = [Relation(*triple) for triple in manifest["relations"]]
    rows = None
    if manifest["label_rows"]:
        given_times = load_ids(folder / "label_times.arrow")
        rows = LabelRows(array("label_nodes"), array("label_times"), given_times)
    return TypedGraph(
        key=folder.name,
        num_nodes=manifest["nodes"],
        adjacency={
            relation: Adjacency(array(f"indptr_{i}"), array(f"indices_{i}"))
            for i, relation in enumerate(relations)
        },
        features={name: features(i, name) for i, name in enumerate(manifest["features"])},
        target=target(manifest["task"], "", rows),
        checksums=manifest["checksums"],
        user_ids={
            node_type: load_ids(folder / f"ids_{i}.arrow")
            for i, node_type in enumerate(manifest["ids"])
        },
        encoding=parse_encoding(manifest["encoding"], folder),
        notes=manifest["notes"],
        warnings=manifest["warnings"],
        amounts=target(manifest["amounts"], "amounts_", rows) if manifest["amounts"] else None,
        edge_data={
            relations[int(i)]: {name: array(f"{name}_{i}") for name in names}
            for i, names in manifest["edge_data"].items()
        },
        edge_lists={
            relations[int(i)]: edge_list(entry, f"list_{i}_")
            for i, entry in manifest["edge_lists"].items()
        },
        node_times={
            name: array(f"node_times_{i}") for i, name in enumerate(manifest["node_times"])
        },
    )


def copy_without_features(folder: Path, goal: Path) -> None:
    """Copy a prepared graph to `goal`, unless it is there. Its features keep only their shapes."""

    def build(draft: Path) -> Manifest:
        for path in folder.iterdir():
            if path.suffix != ".json" and not path.name.startswith("features_"):
                shutil.copyfile(path, draft / path.name)
        features = open_graph(folder).features
        absent = {
            name: {"shape": rows.shape, "dtype": rows.dtype.name} for name, rows in features.items()
        }
        manifest = migrate_graph(read_manifest(folder, FORMAT))
        return manifest | {"format": FORMAT, "absent": absent, "in_place": {}}

    build_once(goal, FORMAT, build)


def save_ids(path: Path, ids: pa.Array) -> None:
    """Write a type's node ids to an Arrow file."""
    table = pa.table({"id": ids})
    with pa.OSFile(str(path), "wb") as sink, pa.ipc.new_file(sink, table.schema) as writer:
        writer.write_table(table)


def load_ids(path: Path) -> pd.Index:
    """Return the node ids that `save_ids` wrote. They are memory-mapped, and not copied."""
    try:
        column = pa.ipc.open_file(pa.memory_map(str(path))).read_all()["id"]
    except (OSError, ValueError) as error:
        raise DamagedError(path, error) from error
    return pd.Index(pd.arrays.ArrowExtensionArray(column))


def _map_source(source: Manifest) -> np.ndarray:
    """Memory-map features that were left in the user's file, unless that file has changed."""
    path = Path(source["path"])
    if not path.is_file() or fingerprint(path) != source["fingerprint"]:
        raise QuietGNNError(f"{path} has changed or gone since its graph was prepared.")
    return np.asarray(
        np.memmap(path, source["dtype"], "r", source["offset"], tuple(source["shape"]))
    )

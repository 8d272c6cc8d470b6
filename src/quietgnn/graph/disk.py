"""The prepared graph on disk: a manifest and one .npy file an array (see docs/formats.md).

Files are named by position, so that the user's type names never become paths.
"""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from quietgnn.errors import QuietGNNError
from quietgnn.graph.artifacts import Manifest, checksum, map_array, read_manifest, save_chunks
from quietgnn.graph.graph import Adjacency, Graph, Relation, Split, Task
from quietgnn.kernels.ids import group_by, id_dtype

FORMAT = 1
_CHUNK_ELEMENTS = 1 << 22


def row_chunks(count: int, width: int) -> Iterator[slice]:
    """Runs of rows that are each small enough to hold in memory."""
    step = max(1, _CHUNK_ELEMENTS // max(1, width))
    return (slice(start, min(start + step, count)) for start in range(0, count, step))


class GraphWriter:
    """Checks a graph's parts and writes each as it comes. Add nodes before their relations."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._counts: dict[str, int] = {}
        self._featured: list[str] = []
        self._relations: list[Relation] = []
        self._task: Manifest = {}

    def add_nodes(self, name: str, count: int, features: np.ndarray | None = None) -> None:
        self._counts[name] = int(count)
        if features is None:
            return
        if features.ndim != 2 or len(features) != count or features.shape[1] == 0:
            raise QuietGNNError(
                f"The features of '{name}' have shape {features.shape}, "
                f"but must be one row for each of its {count} nodes."
            )
        chunks = (features[rows] for rows in row_chunks(*features.shape))
        self.add_features(name, features.shape[1], chunks)

    def add_features(self, name: str, width: int, chunks: Iterable[np.ndarray]) -> None:
        path = self._folder / f"features_{len(self._featured)}.npy"
        save_chunks(path, (self._counts[name], width), np.dtype(np.float32), _finite(name, chunks))
        self._featured.append(name)

    def add_relation(self, relation: Relation, sources: np.ndarray, targets: np.ndarray) -> None:
        """Repeated edges and self-loops are kept. A node's neighbours stay in the given order."""
        for name, ids in ((relation.source, sources), (relation.target, targets)):
            outside = np.flatnonzero((ids < 0) | (ids >= self._counts[name]))
            if len(outside):
                raise QuietGNNError(
                    f"Edge {outside[0]} of {relation} names '{name}' node {ids[outside[0]]}, "
                    f"but that type has {self._counts[name]} nodes."
                )
        indptr, order = group_by(targets.astype(np.int64), self._counts[relation.target])
        indices = sources.astype(id_dtype(self._counts[relation.source]))[order]
        number = len(self._relations)
        np.save(self._folder / f"indptr_{number}.npy", indptr.astype(id_dtype(len(indices))))
        np.save(self._folder / f"indices_{number}.npy", indices)
        self._relations.append(relation)

    def set_task(
        self,
        node_type: str,
        labels: np.ndarray,
        class_names: Sequence[str],
        split: Split | None = None,
        node_ids: np.ndarray | None = None,
    ) -> None:
        """`labels` is as in `Task`. Unlabelled nodes are dropped from the split."""
        node_ids = np.arange(self._counts[node_type]) if node_ids is None else node_ids
        labels = labels.astype(np.int8 if labels.ndim == 2 else np.int32)
        labelled = Task(node_type, labels, tuple(class_names), node_ids, split).labelled()
        if len(labelled) == 0:
            raise QuietGNNError(f"No '{node_type}' node has a label.")
        np.save(self._folder / "labels.npy", labels)
        np.save(self._folder / "node_ids.npy", node_ids)
        if split is not None:
            parts = Split(*(np.intersect1d(part, labelled).astype(np.int64) for part in split))
            _check_disjoint(parts, node_ids)
            for name, part in parts._asdict().items():
                np.save(self._folder / f"{name}.npy", part)
        self._task = {"type": node_type, "classes": list(class_names), "split": split is not None}

    def manifest(self) -> Manifest:
        parts = {
            f"the '{name}' features": [f"features_{i}"] for i, name in enumerate(self._featured)
        }
        parts |= {
            f"the edges {r}": [f"indptr_{i}", f"indices_{i}"] for i, r in enumerate(self._relations)
        }
        parts["the labels"] = ["labels"]
        parts["the split"] = list(Split._fields) if self._task["split"] else []
        return {
            "checksums": {
                part: checksum(*(self._folder / f"{name}.npy" for name in names))
                for part, names in parts.items()
            },
            "nodes": self._counts,
            "features": self._featured,
            "relations": self._relations,
            "task": self._task,
        }


def open_graph(folder: Path) -> Graph:
    manifest = read_manifest(folder, FORMAT)

    def array(name: str) -> np.ndarray:
        return map_array(folder / f"{name}.npy")

    task = manifest["task"]
    split = Split(*map(array, Split._fields)) if task["split"] else None
    return Graph(
        key=folder.name,
        num_nodes=manifest["nodes"],
        adjacency={
            Relation(*relation): Adjacency(array(f"indptr_{i}"), array(f"indices_{i}"))
            for i, relation in enumerate(manifest["relations"])
        },
        features={name: array(f"features_{i}") for i, name in enumerate(manifest["features"])},
        task=Task(task["type"], array("labels"), tuple(task["classes"]), array("node_ids"), split),
        checksums=manifest["checksums"],
    )


def _finite(name: str, chunks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    start = 0
    for chunk in chunks:
        with np.errstate(over="ignore"):
            finite = np.isfinite(chunk.astype(np.float32, copy=False))
        if not finite.all():
            row, column = np.argwhere(~finite)[0]
            value = "NaN" if np.isnan(chunk[row, column]) else chunk[row, column]
            raise QuietGNNError(
                f"The features of '{name}' hold {value} at node {start + row}, column {column}. "
                "Replace every value that is not a finite float32."
            )
        start += len(chunk)
        yield chunk


def _check_disjoint(split: Split, node_ids: np.ndarray) -> None:
    nodes, uses = np.unique(np.concatenate(split), return_counts=True)
    if (uses > 1).any():
        raise QuietGNNError(
            f"Node {node_ids[nodes[uses > 1][0]]} is in more than one of the training, "
            "validation and test sets. They must not overlap."
        )

"""Checks a graph's parts, and writes each as it comes in the form that `disk` opens."""

import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count as counter
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse
from numpy.typing import ArrayLike

from quietgnn.errors import QuietGNNError
from quietgnn.graph.columns import save_columns, sort_columns, write_columns
from quietgnn.graph.disk import row_chunks, save_ids
from quietgnn.graph.encoding import Encoding
from quietgnn.graph.graph import UNLABELLED, Adjacency, EdgeList, LabelRows, Relation, Split, Target
from quietgnn.graph.sparse import SparseRows, stays_sparse
from quietgnn.kernels.ids import id_dtype
from quietgnn.storage import artifacts
from quietgnn.storage.artifacts import fingerprint, npy_header, release_pages, save_feature_rows
from quietgnn.storage.files import checksum
from quietgnn.storage.manifests import Manifest
from quietgnn.tracking.console import Console


class GraphWriter:
    """The receiver of a `Dataset`'s graph: the nodes first, then the relations and the labels.

    Each type's nodes are numbered from 0. Arrays may be maps of files larger than memory.
    """

    def __init__(self, folder: Path, console: Console | None = None) -> None:
        self.console = console or Console(enabled=False)
        self.counts: dict[str, int] = {}
        """The number of nodes of each type that has been added."""
        self.notes: list[str] = []
        """What every run on this graph prints about how it was read."""
        self.warnings: list[str] = []
        """What every such run warns of."""
        self.encoding = Encoding()
        """Whatever the reader needs to read a later copy in the same way."""
        self.node_times: dict[str, np.ndarray] = {}
        """When each node came to be, for the types that have been given times."""
        self.label_rows: LabelRows | None = None
        """The node and the time of each label, once `set_label_rows` has given them."""
        self._folder = folder
        self._scratch_numbers = counter()
        self._featured: list[str] = []
        self._in_place: dict[str, Manifest] = {}
        self._sparse_widths: dict[str, int] = {}
        self._absent: dict[str, Manifest] = {}
        self._ids: dict[str, pa.Array] = {}
        self._relations: list[Relation] = []
        self._target: Manifest = {}
        self._amounts: Manifest | None = None
        self._edge_data: dict[int, list[str]] = {}
        self._edge_lists: dict[int, Manifest] = {}
        self._checksums: dict[str, str] = {}

    def warn(self, text: str) -> None:
        """Record a warning about the data, which every run on this graph prints."""
        self.warnings.append(text)

    def scratch(self) -> Path:
        """Return a new path for a temporary file, which is deleted when the graph is complete."""
        return self._folder / f"scratch_{next(self._scratch_numbers)}"

    def spool(self, edges: Iterable[np.ndarray]) -> np.ndarray:
        """Write chunks of shape [edges, 2] to a scratch file, and map it as one [2, edges]."""
        path = self.scratch()
        num_bytes = 0
        with path.open("wb") as file:
            for chunk in edges:
                num_bytes += file.write(np.ascontiguousarray(chunk, np.int64).data)
        # An empty file cannot be mapped.
        ids = np.memmap(path, np.int64, "r") if num_bytes else np.empty(0, int)
        return ids.reshape(-1, 2).T

    def add_nodes(self, name: str, count: int, features: Any = None) -> None:
        """Add the node type `name`, with `count` nodes.

        `features` is a NumPy or SciPy matrix with a row for each. Without it, rows are learned.
        """
        self.counts[name] = int(count)
        if features is None:
            return
        if features.ndim != 2 or features.shape[0] != count or features.shape[1] == 0:
            raise QuietGNNError(
                f"The features of '{name}' have shape {features.shape}, "
                f"but must be one row for each of its {count} nodes."
            )
        if scipy.sparse.issparse(features):
            self.add_sparse_features(name, features)
            return
        slices = list(row_chunks(*features.shape))
        tracked = self.console.track(slices, f"Reading {name}", len(slices))
        chunks = (features[rows] for rows in tracked)
        if isinstance(features, np.memmap) and _can_leave_in_place(features):
            self._leave_in_place(name, features, chunks)
        else:
            self.add_features(name, features.shape[1], chunks)

    def add_features(self, name: str, width: int, chunks: Iterable[np.ndarray]) -> None:
        """Give the nodes of type `name` float32 features, from consecutive [rows, width] chunks."""
        path = self._folder / f"features_{len(self._featured)}.npy"
        shape = self.counts[name], width
        dtype = np.dtype(np.float32)
        crc = zlib.crc32(npy_header(shape, dtype))  # Runs know their graph by this, unpadded.

        def summed() -> Iterator[np.ndarray]:
            nonlocal crc
            for chunk in _checked_finite(name, chunks):
                rows = np.ascontiguousarray(chunk, dtype)
                crc = zlib.crc32(rows.data, crc)
                yield rows

        save_feature_rows(path, shape, dtype, summed())
        self._record_features(name, f"{crc:08x}")

    def _record_features(self, name: str, crc: str) -> None:
        """Note that the type `name` has features, whose checksum is `crc`."""
        self._featured.append(name)
        self._checksums[f"the '{name}' features"] = crc

    def add_absent_features(self, name: str, width: int, dtype: str) -> None:
        """Give the type `name` features with a shape but no values, whose bytes can be counted."""
        self._absent[name] = {"shape": (self.counts[name], width), "dtype": dtype}
        self._featured.append(name)

    def add_sparse_features(self, name: str, matrix: Any) -> None:
        """Give the nodes of type `name` features from a SciPy sparse matrix.

        They are stored dense unless `stays_sparse`, and have the same checksum either way.
        """
        rows = SparseRows.of(matrix, name)
        chunks: Iterable[np.ndarray] = (rows[part] for part in row_chunks(*rows.shape))
        if not stays_sparse(rows.shape, len(rows.values)):
            self.add_features(name, rows.width, chunks)
            return
        if not np.isfinite(rows.values).all():
            chunks = _checked_finite(name, chunks)  # Its error names the node and the column.
        crc = zlib.crc32(npy_header(rows.shape, rows.dtype))
        for chunk in chunks:
            crc = zlib.crc32(chunk.data, crc)
        rows.save(self._folder, f"features_{len(self._featured)}_")
        self._sparse_widths[name] = rows.width
        self._record_features(name, f"{crc:08x}")

    def _leave_in_place(self, name: str, rows: np.memmap, chunks: Iterable[np.ndarray]) -> None:
        """Check the `chunks` of `rows`, and record where the user's file is instead of a copy."""
        path = Path(str(rows.filename))
        crc = 0
        for chunk in _checked_finite(name, chunks):
            crc = zlib.crc32(chunk.data, crc)
            release_pages(np.asarray(rows))
        self._in_place[name] = {
            "path": str(path),
            "fingerprint": fingerprint(path),
            "offset": rows.offset,
            "shape": rows.shape,
            "dtype": rows.dtype.str,
        }
        self._record_features(name, f"{crc:08x}")

    def set_ids(self, name: str, ids: np.ndarray | pa.Array) -> None:
        """Give each `name` node the id that predictions show in place of its number."""
        path = self._folder / f"ids_{len(self._ids)}.arrow"
        self._ids[name] = pa.array(ids)
        save_ids(path, self._ids[name])

    def set_node_times(self, name: str, times: np.ndarray) -> None:
        """Say when each `name` node came to be. The caller adds no edge from before its ends."""
        path = self._folder / f"node_times_{len(self.node_times)}.npy"
        np.save(path, times)
        self.node_times[name] = times
        self._checksums[f"the '{name}' times"] = checksum(path)

    def set_label_rows(self, rows: LabelRows) -> None:
        """Give each label a node and a time. The labels and the split then refer to these rows."""
        paths = self._folder / "label_nodes.npy", self._folder / "label_times.npy"
        np.save(paths[0], rows.nodes.astype(np.int64))
        np.save(paths[1], rows.times)
        save_ids(self._folder / "label_times.arrow", pa.array(rows.given_times))
        self.label_rows = rows
        self._checksums["the labels' nodes and times"] = checksum(*paths)

    def add_relation(
        self,
        relation: Relation,
        sources: ArrayLike,
        targets: ArrayLike,
        data: Mapping[str, np.ndarray] | None = None,
        *,
        symmetric: bool = False,
    ) -> None:
        """Add a relation whose edges carry messages from `sources` to `targets`.

        Args:
            relation: The source type, the relation's name and the target type.
            sources: The number of each edge's source node.
            targets: The number of each edge's target node.
            data: Any of `weights` and `times`, as arrays with a number for each edge.
            symmetric: Whether to add each edge's reverse. Without `data`, repeats are then dropped.
        """
        sources, targets = np.asarray(sources), np.asarray(targets)
        if sources.ndim != 1 or sources.shape != targets.shape:
            raise QuietGNNError(f"{relation} needs a list of sources, and as many targets.")
        counts = self._count(relation.source), self._count(relation.target)
        self.require_known_nodes(relation, sources, targets)
        number = len(self._relations)
        if data:
            pairs = np.stack([sources, targets])
            if symmetric:
                non_loops = np.flatnonzero(sources != targets)
                pairs = np.hstack([pairs, pairs[::-1, non_loops]])
                data = {name: np.append(values, values[non_loops]) for name, values in data.items()}
            adjacency, sorted_data = sort_columns(pairs, counts, data)
            files = save_columns(self._folder, number, adjacency, sorted_data)
            paths = list(files.values())
            self._edge_data[number] = [name for name in files if name not in Adjacency._fields]
        else:
            indptr_path = self._folder / f"indptr_{number}.npy"
            indices_path = self._folder / f"indices_{number}.npy"
            indptr = write_columns(indices_path, sources, targets, counts, symmetric, self.console)
            np.save(indptr_path, indptr.astype(id_dtype(indptr[-1])))
            paths = [indptr_path, indices_path]
        self._relations.append(relation)
        self._checksums[f"the edges {relation}"] = checksum(*paths)

    def require_known_nodes(self, relation: Relation, *ends: np.ndarray) -> None:
        """Raise if the relation's sources or targets, the `ends`, have a node that is not there."""
        for node_type, ids in zip((relation.source, relation.target), ends, strict=True):
            count = self._count(node_type)
            if len(ids) and not 0 <= ids.min() <= ids.max() < count:
                edge = np.argmax((ids < 0) | (ids >= count))
                raise QuietGNNError(
                    f"Edge {edge} of {relation} names '{node_type}' node {ids[edge]}, "
                    f"but that type has {count} nodes."
                )

    def add_both_ways(
        self,
        relation: Relation,
        sources: ArrayLike,
        targets: ArrayLike,
        data: Mapping[str, np.ndarray] | None = None,
    ) -> None:
        """Add edges as `add_relation` does, and their reverses too.

        Within one type the reverses join the relation. Between two they form `rev_NAME`.
        """
        within_type = relation.source == relation.target
        self.add_relation(relation, sources, targets, data, symmetric=within_type)
        if not within_type:
            self.add_relation(relation.reversed(), targets, sources, data)

    def add_edge_list(self, relation: Relation, edges: EdgeList) -> None:
        """Keep a relation's edges in the user's order too, so that they can be predicted.

        The relation must have been added already.
        """
        number = self._relations.index(relation)
        stem = f"list_{number}_"
        columns = []
        for name, column in edges._asdict().items():
            if isinstance(column, np.ndarray):
                np.save(self._folder / f"{stem}{name}.npy", column)
                columns.append(name)
        labels = {}
        for name, target in (("classes", edges.classes), ("amounts", edges.amounts)):
            if target:
                labels[name] = self._save_target(target, f"{stem}{name}_")
        self._edge_lists[number] = {"columns": columns, "labels": labels}
        if edges.label_delay is not None:
            self._edge_lists[number]["label_delay"] = edges.label_delay
        files = sorted(self._folder.glob(f"{stem}*"))
        self._checksums[f"the list of {relation}"] = checksum(*files)

    def set_target(
        self,
        node_type: str,
        labels: ArrayLike,
        class_names: Sequence[str],
        split: Split | None = None,
    ) -> None:
        """Give the nodes of one type the classes that a job predicts.

        Args:
            node_type: The type to predict.
            labels: Each node's class number, or its row of 0 and 1 for several classes. -1 is none.
            class_names: The name of each class, as predictions show it.
            split: The training, validation and test nodes. Without it, the split is random.
        """
        labels = np.asarray(labels)
        if labels.ndim == 1 and not np.isin(labels, range(UNLABELLED, len(class_names))).all():
            raise QuietGNNError(
                f"Each '{node_type}' label must be a class from 0 to {len(class_names) - 1}, or -1."
            )
        self.set_labels(Target(node_type, labels, tuple(class_names), split))

    def set_no_labels(self, advice: str) -> None:
        """Record that no node has a label. A job that needs labels is refused, with `advice`."""
        if not any(self.counts.values()):
            raise QuietGNNError("The graph has no nodes.")
        reason = f"No node has a label. {advice} To predict links, type task=link_prediction."
        first_type, count = next(iter(self.counts.items()))
        self.set_labels(Target.refused(first_type, count, reason))

    def set_labels(self, classes: Target, amounts: Target | None = None) -> None:
        """Save the nodes' labels as classes, and, if they are numbers, as amounts too."""
        self._target = self._save_target(self._checked_target(classes), "")
        self._checksums["the labels"] = checksum(self._folder / "labels.npy")
        if classes.split is not None:
            paths = (self._folder / f"{name}.npy" for name in Split._fields)
            self._checksums["the split"] = checksum(*paths)
        if amounts:
            self._amounts = self._save_target(self._checked_target(amounts), "amounts_")
            self._amounts["checksum"] = checksum(*sorted(self._folder.glob("amounts_*")))

    def _checked_target(self, target: Target) -> Target:
        """Check that there is a label for each node, and drop unlabelled nodes from the split."""
        name, labels = target.node_type, target.labels
        count = self._count(name)
        if self.label_rows is None and len(labels) != count:
            raise QuietGNNError(f"There are {len(labels)} labels for {count} '{name}' nodes.")
        if target.split is None:
            return target
        return replace(target, split=self.labelled_split(name, labels, target.split))

    def _count(self, node_type: str) -> int:
        """Return a type's number of nodes, or raise if it has not been added."""
        if node_type not in self.counts:
            raise QuietGNNError(f"There are no '{node_type}' nodes. Call add_nodes for them first.")
        return self.counts[node_type]

    def _save_target(self, target: Target, stem: str) -> Manifest:
        """Save a target's labels and split, and return its entry for the manifest.

        The files' names start with `stem`. If that ends in `amounts_`, the labels are amounts.
        """
        class_dtype = np.int8 if target.multi_label else np.int32
        dtype = np.float64 if stem.endswith("amounts_") else class_dtype
        np.save(self._folder / f"{stem}labels.npy", target.labels.astype(dtype))
        if target.split:
            for name, ids in target.split._asdict().items():
                np.save(self._folder / f"{stem}{name}.npy", ids)
        self.warnings += target.warnings
        return {
            "type": target.node_type,
            "classes": list(target.class_names),
            "split": target.split is not None,
            "refusal": target.refusal,
            "warnings": list(target.warnings),
        }

    def finish(self) -> Manifest:
        """Delete the scratch files, and return the manifest of the complete graph."""
        if not self._target:
            self.set_no_labels("Call set_target in the dataset's write method.")
        for path in self._folder.glob("scratch_*"):
            path.unlink()
        return {
            "nodes": self.counts,
            "features": self._featured,
            "in_place": self._in_place,
            "sparse": self._sparse_widths,
            "absent": self._absent,
            "ids": list(self._ids),
            "relations": self._relations,
            "edge_data": self._edge_data,
            "edge_lists": self._edge_lists,
            "node_times": list(self.node_times),
            "label_rows": self.label_rows is not None,
            "task": self._target,
            "amounts": self._amounts,
            "checksums": self._checksums,
            "encoding": self.encoding.to_json(),
            "notes": self.notes,
            "warnings": sorted(set(self.warnings)),
        }

    def labelled_split(self, node_type: str, labels: np.ndarray, split: Split) -> Split:
        """Return the split, sorted and without unlabelled nodes. Sets that overlap are refused."""
        labelled = Target(node_type, labels, (), split).labelled()
        masks = [np.isin(labelled, ids) for ids in split]
        in_several_sets = np.sum(masks, axis=0, dtype=np.int8) > 1
        if in_several_sets.any():
            node = int(labelled[in_several_sets.argmax()])
            if self.label_rows:
                node = int(self.label_rows.nodes[node])
            user_id = self._ids[node_type][node] if node_type in self._ids else node
            raise QuietGNNError(
                f"Node {user_id} is in more than one of the training, validation and test sets. "
                "They must not overlap."
            )
        return Split(*(labelled[mask] for mask in masks))


def _can_leave_in_place(rows: np.memmap) -> bool:
    """Tell whether `rows` are all of a large file of the user's, in a form that kernels read."""
    path = Path(str(rows.filename))
    return (
        rows.nbytes > artifacts.LARGE_BYTES
        and rows.dtype in (np.float32, np.float16)
        and rows.flags.c_contiguous
        and not path.name.startswith("scratch_")
        and rows.offset + rows.nbytes == path.stat().st_size
    )


def _checked_finite(name: str, chunks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Yield the chunks of a type's features, and raise at a value that is no finite float32."""
    first_node = 0
    for chunk in chunks:
        with np.errstate(over="ignore"):
            finite = np.isfinite(chunk.astype(np.float32, copy=False))
        if not finite.all():
            row, column = np.argwhere(~finite)[0]
            value = "NaN" if np.isnan(chunk[row, column]) else chunk[row, column]
            raise QuietGNNError(
                f"The features of '{name}' hold {value} at node {first_node + row}, "
                f"column {column}. Replace every value that is not a finite float32."
            )
        first_node += len(chunk)
        yield chunk

"""Checks a graph's parts, and writes each as it comes in the form that `disk` opens."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import count as counter
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse

from quietgnn.compat import WriterAliases
from quietgnn.errors import QuietGNNError
from quietgnn.graph import artifacts
from quietgnn.graph.artifacts import (
    Manifest,
    checksum,
    fingerprint,
    npy_header,
    release_pages,
    save_chunks,
)
from quietgnn.graph.columns import write_columns
from quietgnn.graph.disk import row_chunks, save_ids
from quietgnn.graph.graph import Relation, Split, Target
from quietgnn.graph.sparse import PARTS, SparseRows, stays_sparse
from quietgnn.kernels.ids import id_dtype
from quietgnn.tracking.console import Console


class GraphWriter(WriterAliases):
    """Add nodes before their relations. Arrays may be maps of files larger than memory."""

    def __init__(self, folder: Path, console: Console | None = None) -> None:
        self.console = console or Console(enabled=False)
        self.counts: dict[str, int] = {}
        self.notes: list[str] = []
        """What every run on this graph prints about how it was read."""
        self.encoding: dict[str, Any] = {}
        """Whatever the reader needs to read a later copy in the same way."""
        self._folder, self._scratches = folder, counter()
        self._featured: list[str] = []
        self._in_place: dict[str, Manifest] = {}
        self._sparse: dict[str, int] = {}
        self._ids: dict[str, pa.Array] = {}
        self._relations: list[Relation] = []
        self._target: Manifest = {}
        self._warnings: list[str] = []
        self._checksums: dict[str, str] = {}

    def warn(self, text: str) -> None:
        """Of what may have been misread. Every run on this graph prints it."""
        self._warnings.append(text)

    def scratch(self) -> Path:
        """A place for a file that goes when the graph is complete."""
        return self._folder / f"scratch_{next(self._scratches)}"

    def spool(self, edges: Iterable[np.ndarray]) -> np.ndarray:
        """Runs of [edges, 2], as one mapped [2, edges]."""
        with (path := self.scratch()).open("wb") as file:
            size = sum(file.write(np.ascontiguousarray(run, np.int64).data) for run in edges)
        return (np.memmap(path, np.int64, "r") if size else np.empty(0, int)).reshape(-1, 2).T

    def add_nodes(self, name: str, count: int, features: Any = None) -> None:
        """`features` is an array, or a SciPy sparse one."""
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
        runs = list(row_chunks(*features.shape))
        chunks = (features[run] for run in self.console.track(runs, f"Reading {name}", len(runs)))
        if isinstance(features, np.memmap) and _can_stay(features):
            self._leave_in_place(name, features, chunks)
        else:
            self.add_features(name, features.shape[1], chunks)

    def add_features(self, name: str, width: int, chunks: Iterable[np.ndarray]) -> None:
        path = self._folder / f"features_{len(self._featured)}.npy"
        save_chunks(path, (self.counts[name], width), np.dtype(np.float32), _finite(name, chunks))
        self._featured.append(name)
        self._checksums[f"the '{name}' features"] = checksum(path)

    def add_sparse_features(self, name: str, matrix: Any) -> None:
        """They are stored dense unless `stays_sparse`, and have the same checksum either way."""
        rows = SparseRows.of(matrix, name)
        chunks = (rows[run] for run in row_chunks(*rows.shape))
        if not stays_sparse(rows.shape, len(rows.values)):
            self.add_features(name, rows.width, chunks)
            return
        value = zlib.crc32(npy_header(rows.shape, rows.dtype))
        for chunk in chunks if np.isfinite(rows.values).all() else _finite(name, chunks):
            value = zlib.crc32(chunk.data, value)
        for part in PARTS:
            np.save(
                self._folder / f"features_{len(self._featured)}_{part}.npy", getattr(rows, part)
            )
        self._sparse[name] = rows.width
        self._featured.append(name)
        self._checksums[f"the '{name}' features"] = f"{value:08x}"

    def _leave_in_place(self, name: str, rows: np.memmap, chunks: Iterable[np.ndarray]) -> None:
        value, path = 0, Path(str(rows.filename))
        for chunk in _finite(name, chunks):
            value = zlib.crc32(chunk.data, value)
            release_pages(np.asarray(rows))
        self._in_place[name] = {
            "path": str(path),
            "fingerprint": fingerprint(path),
            "offset": rows.offset,
            "shape": rows.shape,
            "dtype": rows.dtype.str,
        }
        self._featured.append(name)
        self._checksums[f"the '{name}' features"] = f"{value:08x}"

    def set_ids(self, name: str, ids: np.ndarray | pa.Array) -> None:
        """Each node's id in the user's files. By default it is the node's position."""
        path = self._folder / f"ids_{len(self._ids)}.arrow"
        self._ids[name] = pa.array(ids)
        save_ids(path, self._ids[name])

    def add_relation(
        self, relation: Relation, sources: np.ndarray, targets: np.ndarray, symmetric: bool = False
    ) -> None:
        """Repeated edges and self-loops are kept, unless it is made `symmetric` and simple."""
        for name, ids in ((relation.source, sources), (relation.target, targets)):
            if len(ids) and not 0 <= ids.min() <= ids.max() < self.counts[name]:
                edge = np.argmax((ids < 0) | (ids >= self.counts[name]))
                raise QuietGNNError(
                    f"Edge {edge} of {relation} names '{name}' node {ids[edge]}, "
                    f"but that type has {self.counts[name]} nodes."
                )
        paths = [self._folder / f"{p}_{len(self._relations)}.npy" for p in ("indptr", "indices")]
        counts = self.counts[relation.source], self.counts[relation.target]
        indptr = write_columns(paths[1], sources, targets, counts, symmetric, self.console)
        np.save(paths[0], indptr.astype(id_dtype(indptr[-1])))
        self._relations.append(relation)
        self._checksums[f"the edges {relation}"] = checksum(*paths)

    def add_both_ways(self, relation: Relation, sources: np.ndarray, targets: np.ndarray) -> None:
        """Within a type, one symmetric relation. Between two, this one and its reverse."""
        source, name, target = relation
        self.add_relation(relation, sources, targets, symmetric=source == target)
        if source != target:
            self.add_relation(Relation(target, f"rev_{name}", source), targets, sources)

    def set_target(
        self,
        node_type: str,
        labels: np.ndarray,
        class_names: Sequence[str],
        split: Split | None = None,
    ) -> None:
        """`labels` is as in `Target`. Unlabelled nodes are dropped from the split."""
        if len(labels) != (count := self.counts[node_type]):
            raise QuietGNNError(f"There are {len(labels)} labels for {count} '{node_type}' nodes.")
        labels = labels.astype(np.int8 if labels.ndim == 2 else np.int32)
        np.save(self._folder / "labels.npy", labels)
        self._checksums["the labels"] = checksum(self._folder / "labels.npy")
        if split is not None:
            split = self.labelled_split(node_type, labels, split)
            paths = [self._folder / f"{name}.npy" for name in Split._fields]
            for path, part in zip(paths, split, strict=True):
                np.save(path, part)
            self._checksums["the split"] = checksum(*paths)
        self._target = {"type": node_type, "classes": list(class_names), "split": split is not None}

    def finish(self) -> Manifest:
        for path in self._folder.glob("scratch_*"):
            path.unlink()
        return {
            "format": 2 if self._sparse else 1,
            "nodes": self.counts,
            "features": self._featured,
            "in_place": self._in_place,
            "sparse": self._sparse,
            "ids": list(self._ids),
            "relations": self._relations,
            "task": self._target,
            "checksums": self._checksums,
            "encoding": self.encoding,
            "notes": self.notes,
            "warnings": sorted(set(self._warnings)),
        }

    def labelled_split(self, node_type: str, labels: np.ndarray, split: Split) -> Split:
        """Without the unlabelled nodes. Sets that overlap are refused."""
        labelled = Target(node_type, labels, (), split).labelled()
        split = Split(*(np.intersect1d(part, labelled).astype(np.int64) for part in split))
        nodes, uses = np.unique(np.concatenate(split), return_counts=True)
        if (uses > 1).any():
            node = int(nodes[uses > 1][0])
            raise QuietGNNError(
                f"Node {self._ids[node_type][node] if node_type in self._ids else node} is in more "
                "than one of the training, validation and test sets. They must not overlap."
            )
        return split


def _can_stay(rows: np.memmap) -> bool:
    """Whether these are all the rows of a large file of the user's, in a form that kernels read."""
    path = Path(str(rows.filename))
    return (
        rows.nbytes > artifacts.LARGE_BYTES
        and rows.dtype in (np.float32, np.float16)
        and rows.flags.c_contiguous
        and not path.name.startswith("scratch_")
        and rows.offset + rows.nbytes == path.stat().st_size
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

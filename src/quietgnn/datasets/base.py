"""What a dataset is, and how it becomes a graph."""

import zipfile
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import scipy.sparse

from quietgnn.datasets.splits import choose_split
from quietgnn.errors import QuietGNNError
from quietgnn.graph.artifacts import Manifest, artifact_path, build_once, fingerprint
from quietgnn.graph.disk import FORMAT, GraphWriter, open_graph, row_chunks
from quietgnn.graph.graph import Graph, Relation
from quietgnn.tracking.console import Console


@dataclass(frozen=True, kw_only=True)
class Dataset(ABC):
    """Its fields and the contents of its files key the prepared graph."""

    name: str
    revision: ClassVar[int] = 1
    """Raise it when the same fields and files come to give another graph."""
    heterogeneous: ClassVar[bool] = False
    """Whether it is known, unread, to have several node types."""
    timing_only: ClassVar[bool] = False
    """Whether its labels are made up, so that no accuracy means anything."""

    def files(self) -> list[Path]:
        """The source files. Raises if they are not there."""
        return []

    @abstractmethod
    def write(self, writer: GraphWriter) -> None: ...


def load_graph(
    dataset: Dataset, work_dir: Path, split: str | None = None, console: Console | None = None
) -> Graph:
    """Open the prepared graph, preparing it first if no process has."""
    sources = [fingerprint(path) for path in dataset.files()]
    settings = {
        key: value for key, value in asdict(dataset).items() if key != "path" or not sources
    }
    inputs = [FORMAT, type(dataset).__qualname__, dataset.revision, settings, sources]
    folder = artifact_path(work_dir, "graphs", dataset.name, inputs)

    def build(draft: Path) -> Manifest:
        writer = GraphWriter(draft)
        dataset.write(writer)
        return writer.manifest()

    if console and not folder.exists():
        console.say(f"Preparing {dataset.name}, once, in {folder}")
    build_once(folder, FORMAT, build)
    graph = open_graph(folder)
    split = split or ("random" if graph.task.split is None else "standard")
    task = replace(graph.task, split=choose_split(graph.task, split), split_name=split)
    return replace(graph, task=task)


def require_files(name: str, paths: list[Path], origin: str) -> list[Path]:
    missing = [path for path in paths if not path.is_file()]
    if missing:
        raise QuietGNNError(
            f"dataset={name} needs {', '.join(path.name for path in missing)} in "
            f"{missing[0].parent.absolute()}. Get the data from {origin}, or point data_root or "
            "dataset.path at your copy."
        )
    return paths


@contextmanager
def parsing(path: Path | str) -> Iterator[None]:
    """Turn whatever a damaged file provokes into an error that names it."""
    try:
        yield
    except (ValueError, LookupError, TypeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error).strip()
        raise QuietGNNError(f"{path} is damaged, or not in the expected format: {cause}") from error


def write_undirected(
    writer: GraphWriter, relation: Relation, features: Any, sources: np.ndarray, targets: np.ndarray
) -> None:
    """A one-type graph with sparse `features`: each edge once in each direction, no self-loops."""
    count, width = features.shape
    writer.add_nodes(relation.source, count)
    rows = scipy.sparse.csr_matrix(features)
    writer.add_features(
        relation.source, width, (rows[r].toarray() for r in row_chunks(count, width))
    )
    pairs = np.stack([sources, targets]).astype(np.int64)[:, sources != targets]
    sources, targets = np.unique(np.hstack([pairs, pairs[::-1]]), axis=1)
    writer.add_relation(relation, sources, targets)

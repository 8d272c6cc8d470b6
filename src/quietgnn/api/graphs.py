"""Graphs from a program's memory. Each is written once under `work_dir`, where all ranks map it."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import pandas as pd
import pyarrow as pa

from quietgnn.datasets.arrays import write_arrays, write_pyg
from quietgnn.datasets.dgl import write_dgl_graph
from quietgnn.datasets.prepared import write_prepared
from quietgnn.datasets.tables.graph import Tables
from quietgnn.datasets.tables.meta import EdgeTable, Meta, NodeTable
from quietgnn.datasets.tables.sheet import ArrowSheet, Role
from quietgnn.errors import QuietGNNError, suggestion
from quietgnn.graph.writer import GraphWriter
from quietgnn.job.inputs import Inputs

EdgeType = tuple[str, str, str]


@dataclass(frozen=True)
class Graph:
    """A prepared graph. The command line takes it as `dataset=prepared dataset.path=PATH`."""

    path: Path


class Trained(Protocol):
    """Such as a `Run`."""

    @property
    def folder(self) -> Path: ...


def from_arrays(
    edges: Any,
    features: Any = None,
    labels: Any = None,
    *,
    split: Mapping[str, Any] | None = None,
    num_nodes: Any = None,
    reverse: bool = True,
    work_dir: str | Path = "work",
) -> Graph:
    """From NumPy arrays, tensors or SciPy matrices. Nodes are numbered from 0.

    `edges` is [2, edges] or [edges, 2]. For several types it is a mapping from (source type,
    relation, target type), and `features`, `labels` and `num_nodes` are mappings from type.
    A label is a number, a text, or a row of 0 and 1. NaN, -1 and None are unlabelled.
    `split` has ids or masks under train, validation and test. By default it is random.
    """
    parts = {"split": split, "num_nodes": num_nodes, "reverse": reverse}
    return _write(
        partial(write_arrays, edges=edges, features=features, labels=labels, **parts), work_dir
    )


def from_pandas(
    nodes: pd.DataFrame | Mapping[str, pd.DataFrame],
    edges: pd.DataFrame | Mapping[EdgeType, pd.DataFrame],
    *,
    label: str | None = None,
    target: str | None = None,
    categories: Sequence[str] = (),
    reverse: bool = True,
    like: Trained | None = None,
    work_dir: str | Path = "work",
) -> Graph:
    """From tables with the columns of `nodes.csv` and `edges.csv`, or from one for each type.

    `label` names the label column, and `target` the type to predict if several have one.
    With `like`, columns are encoded as they were for that run, so that its model can read them.
    """
    typed = nodes if isinstance(nodes, Mapping) else {"node": nodes}
    only = next(iter(typed))
    links = edges if isinstance(edges, Mapping) else {(only, "edge", only): edges}
    frames = {f"the '{name}' nodes": frame for name, frame in typed.items()}
    frames |= {f"the edges {'-'.join(etype)}": frame for etype, frame in links.items()}
    columns = {name: list(map(str, frame.columns)) for name, frame in typed.items()}
    labelled = [t for t, own in columns.items() if label and Role([label]).find(own) is not None]
    if label and not labelled and like is None:
        raise QuietGNNError(f"There is no column '{label}'. {suggestion(label, columns[only])}")
    names = iter(frames)
    meta = Meta(
        [
            NodeTable(next(names), name, label_field=label if name in labelled else None)
            for name, frame in typed.items()
        ],
        [EdgeTable(next(names), list(etype)) for etype in links],
    )
    tables = Tables(name="own", target=target, reverse=reverse, categories=categories)
    if like is not None:
        tables = tables.like(Inputs.open(like.folder / "inputs").manifest["encoding"])

    def write(writer: GraphWriter) -> None:
        tables.write_tables(writer, meta, lambda name, _: _sheet(name, frames[name]), Path())

    return _write(write, work_dir)


def from_dgl(graph: Any, *, target: str | None = None, work_dir: str | Path = "work") -> Graph:
    """From a `DGLGraph` with `feat`, `label` and the usual masks. Relations stay as they are."""
    return _write(partial(write_dgl_graph, graph=graph.cpu(), target=target), work_dir)


def from_pyg(data: Any, *, target: str | None = None, work_dir: str | Path = "work") -> Graph:
    """From `Data` or `HeteroData` with `x`, `y` and the usual masks. Edges stay as they are."""
    return _write(partial(write_pyg, data=data, target=target), work_dir)


def _write(write: Callable[[GraphWriter], None], work_dir: str | Path) -> Graph:
    return Graph(write_prepared(write, Path(work_dir).expanduser()))


def _sheet(name: str, frame: pd.DataFrame) -> ArrowSheet:
    """A named index is a column too."""
    frame = frame.reset_index(drop=all(n is None or n in frame for n in frame.index.names))

    def cells(column: pd.Series) -> pa.Array:
        if not isinstance(column.dtype, pd.CategoricalDtype | pd.IntervalDtype | pd.PeriodDtype):
            with suppress(pa.ArrowInvalid, pa.ArrowTypeError):  # It mixes numbers and text.
                return pa.array(column, from_pandas=True)
        return pa.array(column.astype("string"), from_pandas=True)

    columns = [cells(column) for _, column in frame.items()]
    return ArrowSheet(name.capitalize(), pa.table(columns, list(map(str, frame.columns))))

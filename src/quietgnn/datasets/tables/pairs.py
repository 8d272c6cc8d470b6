"""A table of pairs of ids for a trained model to predict, with any times and features."""

from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import numpy as np

from quietgnn.datasets.tables.asked_ids import AskedIds, NodeFinder
from quietgnn.datasets.tables.columns import Columns, column_parts
from quietgnn.datasets.tables.ends import Ends
from quietgnn.datasets.tables.features import dense_rows
from quietgnn.datasets.tables.files import Files
from quietgnn.datasets.tables.meta import EdgeTable
from quietgnn.datasets.tables.sheet import Opener, Role, Sheet
from quietgnn.datasets.tables.times import USUAL_TIME_NAMES, TimeReader
from quietgnn.datasets.targets.mirrors import are_held
from quietgnn.datasets.time_units import refuse_mixed_units
from quietgnn.datasets.times import times_of_ends
from quietgnn.errors import QuietGNNError
from quietgnn.graph.encoding import DayStyle, UnusedRule
from quietgnn.graph.graph import EdgeList, Relation, TypedGraph
from quietgnn.graph.writer import GraphWriter
from quietgnn.tracking.console import Console

_CHUNK_ROWS = 1 << 22


def read_pairs(
    table: Path | Sheet, graph: TypedGraph, finder: NodeFinder, console: Console
) -> tuple[EdgeList, list[AskedIds]]:
    """Return the pairs of a table, with any times and features that are read, and their two ends.

    The columns are named as in the predicted relation's own table, or else have the usual names.
    A table without a column of times gives none. An id that the graph lacks has the node -1.
    """
    edges = graph.target.edges
    assert edges is not None
    ends = _open_ends(table, graph, edges.relation)
    columns, rows = _read_ends(ends, finder)
    pairs = np.stack([column.nodes for column in columns])
    writer = GraphWriter(Path())
    writer.encoding = replace(deepcopy(graph.encoding), fitted=True)
    times = _read_times(ends, graph, pairs, rows, writer) if graph.target.timed else None
    features = None if edges.features is None else _read_features(ends, rows, writer)
    for warning in writer.warnings:
        console.warn(warning)
    for column in columns:
        column.warn_of_unknown(ends.sheet, console)
    return EdgeList(pairs, times=times, features=features), columns


def with_pairs(graph: TypedGraph, given: EdgeList) -> TypedGraph:
    """Return the graph with the `given` edges as its target. One with a time sees its own past."""
    assert graph.target.edges is not None
    edges = replace(
        graph.target.edges,
        pairs=given.pairs,
        times=given.times,
        features=given.features,
        asked=np.flatnonzero(are_held(graph, given.pairs)),
        given=True,
    )
    rolling = graph.target.rolling or given.times is not None
    return replace(graph, target=replace(graph.target, edges=edges, rolling=rolling))


def opener_of(table: Path | Sheet, graph: TypedGraph) -> Opener:
    """Return the opener of a table that is asked about. Text has the format of the graph's own."""
    if not isinstance(table, Path):
        return lambda *_: table
    if not table.exists():
        raise QuietGNNError(f"There is no {table}.")
    text_format = graph.encoding.text
    return Files(Path(), text_format.encoding, text_format.separator, None, Console().warn).open


def _open_ends(table: Path | Sheet, graph: TypedGraph, relation: Relation) -> Ends:
    """Open the table, and find its columns of sources and targets."""
    opener = opener_of(table, graph)

    def open_ends(source: str | None = None, target: str | None = None) -> Ends:
        spec = EdgeTable(str(table), src_id_field=source, dst_id_field=target)
        return Ends(spec, relation, {}, opener, GraphWriter(Path()))

    try:
        return open_ends(*graph.encoding.ends.get(str(relation), ()))
    except QuietGNNError:
        return open_ends()


def _read_ends(ends: Ends, finder: NodeFinder) -> tuple[list[AskedIds], np.ndarray]:
    """Return the sources and the targets, and each pair's row of the table."""
    chunks, row_chunks = [], []
    for ids, rows in ends.chunks(_CHUNK_ROWS):
        columns = zip(ends.relation[::2], ids, strict=True)
        chunks.append([AskedIds.read(ends.sheet, name, cells, finder) for name, cells in columns])
        row_chunks.append(np.asarray(rows))
    if not chunks:
        raise QuietGNNError(f"{ends.sheet.name} has no rows.")
    return list(map(AskedIds.joined, zip(*chunks, strict=True))), np.concatenate(row_chunks)


def _read_times(
    ends: Ends, graph: TypedGraph, pairs: np.ndarray, rows: np.ndarray, writer: GraphWriter
) -> np.ndarray | None:
    """Return each pair's time, or None if the table has no column of times."""
    name, sheet = str(ends.relation), ends.sheet
    saved = graph.encoding.time_columns.get(name)
    column = sheet.find(Role([*([saved.name] if saved else []), *USUAL_TIME_NAMES.names]))
    if column is None:
        writer.warn(
            f"{sheet.title} has no column '{saved.name if saved else 'time'}', so its pairs are "
            "answered as of the present, and see all of the graph's edges."
        )
        return None
    reader = TimeReader(writer, DayStyle())
    column_times = reader.read(name, sheet, sheet.read(), column, saved.unit if saved else None)
    times = column_times.or_present()[rows]
    of_ends = times_of_ends(graph.node_times, ends.relation, pairs)
    if of_ends is not None:
        is_early = (times < of_ends) & (pairs >= 0).all(0)
        column_times.refuse(is_early, "before one of its nodes came to be", rows)
    refuse_mixed_units({"the pairs": times, "the graph": np.array(graph.time_range)}, known=())
    return times


def _read_features(ends: Ends, rows: np.ndarray, writer: GraphWriter) -> np.ndarray:
    """Return the pairs' features, encoded as those of the graph's own edges were."""
    name, sheet = str(ends.relation), ends.sheet
    rules = writer.encoding.rules.get(name)
    if not rules:
        raise QuietGNNError(
            "This model reads the edges' features, which came as an array and so have no columns. "
            "Add the pairs to a copy of the graph, with no labels, and predict on that."
        )
    used = [title for title, rule in rules.items() if not isinstance(rule, UnusedRule)]
    if missing := [title for title in used if sheet.find(Role([title])) is None]:
        raise QuietGNNError(
            f"This model reads the edges' features, and {sheet.name} lacks {', '.join(missing)}."
        )
    indices = [sheet.require(Role([title])) for title in used]
    columns = Columns(name, sheet, sheet.read(), rows, indices, chosen=True, categories=())
    return dense_rows(column_parts(writer, columns, DayStyle(), None).values(), rows)

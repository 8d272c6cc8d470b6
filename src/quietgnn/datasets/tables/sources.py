"""A table of the sources to recommend links for."""

import re
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa

from quietgnn.datasets.tables.asked_ids import AskedIds, NodeFinder
from quietgnn.datasets.tables.pairs import opener_of
from quietgnn.datasets.tables.sheet import Header, Role, Sheet
from quietgnn.graph.graph import Relation, TypedGraph
from quietgnn.tracking.console import Console


def read_sources(
    table: Path | Sheet, graph: TypedGraph, relation: Relation, console: Console
) -> AskedIds:
    """Return the ids in a table's column of sources, or in its only column.

    A text file may be a bare list, if it starts with a number or with one of the graph's ids.
    """
    name, finder = relation.source, NodeFinder(graph)
    own_column = graph.encoding.ends.get(str(relation), ())[:1]
    role = Role([*own_column, "source", "source_id", "src", f"{name}_id", name, "id"])

    def is_row(cells: Sequence[str]) -> bool:
        is_known = finder.find(name, pa.array(cells[:1], pa.large_string()))[0] >= 0
        return len(cells) == 1 and bool(is_known or re.fullmatch(r"-?[\d.]+", cells[0]))

    sheet = opener_of(table, graph)(str(table), Header([role], is_row))
    has_names = sheet.separator is not None and not sheet.headless  # The first line may be an id.
    column = 0 if len(sheet.columns) == 1 and not has_names else sheet.require(role)
    asked = AskedIds.read(sheet, name, sheet.ids_in(sheet.read(), column), finder)
    asked.warn_of_unknown(sheet, console)
    return asked

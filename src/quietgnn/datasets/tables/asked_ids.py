"""Finds the nodes of the ids that a user asks a trained model about."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from quietgnn.datasets.cells import Cells, distinct, lookup, plain, texts
from quietgnn.datasets.tables.sheet import Sheet
from quietgnn.graph.graph import TypedGraph
from quietgnn.tracking.console import Console
from quietgnn.tracking.csv_files import ESCAPED, NEEDS_NO_ESCAPE


class NodeFinder:
    """Finds a graph's nodes by the user's ids. Another case, or other zeros, make another id."""

    def __init__(self, graph: TypedGraph) -> None:
        self.ids = cache(lambda name: texts(pa.array(graph.ids(name)[: graph.num_known(name)])))
        """Returns a type's ids as text."""

    def find(self, node_type: str, cells: Cells) -> np.ndarray:
        """Return each cell's node, or -1."""
        return lookup(cells, self.ids(node_type), [plain])

    def find_in_text(self, node_type: str, cells: Cells) -> np.ndarray:
        """Return each cell's node, or -1, where the cells are from a text file.

        Our own CSV has an apostrophe before an id such as =a, and so never has such an id bare.
        """
        nodes = self.find(node_type, cells)
        escaped = pc.match_substring_regex(cells, ESCAPED)
        if not pc.any(escaped).as_py():
            return nodes
        unescaped = self.find(node_type, pc.utf8_slice_codeunits(cells, 1))
        needs_no_escape = pc.match_substring_regex(cells, NEEDS_NO_ESCAPE)
        is_our_csv = pc.all(pc.or_(escaped, needs_no_escape)).as_py()
        use_unescaped = np.asarray(escaped) & (unescaped >= 0) & (is_our_csv | (nodes < 0))
        return np.where(use_unescaped, unescaped, nodes)


class IndexedNodeFinder(NodeFinder):
    """A finder that keeps hash tables of the ids, so that a few are found at once among many."""

    def __init__(self, graph: TypedGraph) -> None:
        super().__init__(graph)
        self._exact = {name: _unique_places(self.ids(name)) for name in graph.target.seed_types}
        self._plain = {name: _unique_places(plain(self.ids(name))) for name in self._exact}

    def find(self, node_type: str, cells: Cells) -> np.ndarray:
        nodes = _look_up(self._exact[node_type], cells)
        if (nodes >= 0).all():
            return nodes
        return np.where(nodes >= 0, nodes, _look_up(self._plain[node_type], plain(cells)))


def _unique_places(names: Cells) -> pd.Series:
    """Return the position of each name that occurs once, indexed by the name."""
    index = pd.Index(names.to_numpy(zero_copy_only=False), dtype=object)
    places = pd.Series(np.arange(len(index)), index)[~index.duplicated(keep=False)]
    places.index.get_indexer(index[:1])  # The first search builds the hash table.
    return places


def _look_up(places: pd.Series, cells: Cells) -> np.ndarray:
    """Return the value that `places` has for each cell, or -1."""
    rows = places.index.get_indexer(pd.Index(cells.to_numpy(zero_copy_only=False), dtype=object))
    return np.where(rows >= 0, places.to_numpy()[rows], -1)


class AskedIds(NamedTuple):
    """A column of ids of one type."""

    node_type: str
    nodes: np.ndarray
    """Each id's node, or -1 if the graph lacks it."""
    unknown: Cells
    """The ids that the graph lacks, in their order and with any repeats."""

    @classmethod
    def read(cls, sheet: Sheet, node_type: str, cells: Cells, finder: NodeFinder) -> "AskedIds":
        """Find the nodes of some of a sheet's cells."""
        find = finder.find if sheet.separator is None else finder.find_in_text
        nodes = find(node_type, cells)
        return cls(node_type, nodes, cells.filter(pa.array(nodes < 0)))

    @classmethod
    def joined(cls, parts: Sequence["AskedIds"]) -> "AskedIds":
        """Concatenate several parts of one column."""
        unknown = pa.concat_tables(pa.table([part.unknown], ["id"]) for part in parts)["id"]
        return cls(parts[0].node_type, np.concatenate([part.nodes for part in parts]), unknown)

    def warn_of_unknown(self, sheet: Sheet, console: Console) -> None:
        """Say how many ids the graph lacks, since a slip of spelling looks just like a newcomer."""
        if len(self.unknown):
            console.warn(
                f"{sheet.title}: {len(self.unknown):,} of {len(self.nodes):,} ids, such as "
                f"{self.unknown[0].as_py()!r:.80}, are no '{self.node_type}' of the graph. They "
                "are answered as nodes without edges, and marked in the column 'unknown'."
            )


def number_strangers(
    graph: TypedGraph, columns: Sequence[AskedIds]
) -> tuple[list[np.ndarray], dict[str, pa.Array]]:
    """Number the unknown ids after the graph's nodes. Return each column's nodes, and those ids."""
    numbered, strangers = [column.nodes.astype(np.int64) for column in columns], {}
    for name in dict.fromkeys(column.node_type for column in columns):
        of_type = [i for i, column in enumerate(columns) if column.node_type == name]
        strangers[name], places = distinct(AskedIds.joined([columns[i] for i in of_type]).unknown)
        ends = np.cumsum([len(columns[i].unknown) for i in of_type])
        for i, column_places in zip(of_type, np.split(places, ends[:-1]), strict=True):
            numbered[i][numbered[i] < 0] = graph.num_nodes[name] + column_places
    return numbered, strangers

"""Tables of edges, read a run at a time, and their reverses."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from quietgnn.datasets.tables.meta import EdgeTable
from quietgnn.datasets.tables.nodes import Nodes, role
from quietgnn.datasets.tables.sheet import Role, Sheet, texts
from quietgnn.errors import QuietGNNError, suggestion
from quietgnn.graph.graph import Relation
from quietgnn.graph.writer import GraphWriter
from quietgnn.kernels.jit import kernel
from quietgnn.kernels.random import draw

_WORDS = (
    *(("source", "target"), ("src", "dst"), ("from", "to"), ("source", "destination")),
    *(("src", "dest"), ("origin", "destination"), ("sender", "receiver")),
)
_LAST_WORDS = ("head", "tail"), ("start", "end")  # These may as well be times.
_PAIRS = [
    *((a + end, b + end) for a, b in _WORDS for end in ("", "_id", "_node", "_node_id")),
    *(("id_1", "id_2"), ("node_1", "node_2"), ("node_a", "node_b"), ("u", "v")),
    *((a + end, b + end) for end in ("_id", "_node", "_node_id", "") for a, b in _LAST_WORDS),
]
_LEAST_RUN = 1 << 20

Opener = Callable[[str, Sequence[Role]], Sheet]
"""Takes a file's name and the columns that mark its header."""


def _end_columns(sheet: Sheet, spec: EdgeTable, roles: Sequence[Role]) -> list[int]:
    """A matching pair of names wins, so that src,dst,target is not read from src to target."""
    for pair in _PAIRS if spec.src_id_field is None and spec.dst_id_field is None else ():
        found = [Role([name]).find(sheet.columns) for name in pair]
        if len(columns := [own for own in found if own is not None]) == 2:
            return columns
    return [sheet.require(own) for own in roles]


def write_edges(
    writer: GraphWriter,
    specs: Sequence[EdgeTable],
    nodes: Mapping[str, Nodes],
    opener: Opener,
    reverse: bool,
) -> None:
    """A relation gets no reverse if the tables hold that already."""
    relations = [_relation(spec, nodes) for spec in specs]
    if len(set(relations)) < len(relations):
        raise QuietGNNError("Two edge tables have the same etype. Give each a name of its own.")
    tables = []
    for spec, relation in zip(specs, relations, strict=True):
        sources, targets = map(dict.fromkeys, zip(*_PAIRS, strict=True))
        roles = role(spec.src_id_field, *sources), role(spec.dst_id_field, *targets)
        sheet = opener(spec.file_name, roles)
        columns = _end_columns(sheet, spec, roles)
        ends = [nodes[relation.source], nodes[relation.target]]
        runs = writer.console.track(_pairs(sheet, columns, ends), f"Reading {sheet.name}", None)
        tables.append((sheet, columns, writer.spool(runs)))

    def signature(relation: Relation, pairs: np.ndarray, way: int) -> tuple[str, str, int]:
        source, target = relation[::2][::way]
        return source, target, _hash(*np.asarray(pairs)[::way])

    given = {signature(r, pairs, 1) for r, (*_, pairs) in zip(relations, tables, strict=True)}
    for spec, relation, (sheet, columns, pairs) in zip(specs, relations, tables, strict=True):
        wanted = reverse if spec.reverse is None else spec.reverse
        if writer.encoding.get("fitted"):
            both = writer.encoding["reversed"].get(str(relation), False)
        else:
            taken = Relation(relation.target, f"rev_{relation.name}", relation.source) in relations
            mirrored = (
                relation.source != relation.target and signature(relation, pairs, -1) in given
            )
            both = wanted and not taken and not mirrored
            writer.encoding.setdefault("reversed", {})[str(relation)] = both
        (writer.add_both_ways if both else writer.add_relation)(relation, *pairs)
        start, end = (sheet.columns[column] for column in columns)
        writer.notes.append(
            f"{relation}: {pairs.shape[1]:,} edges from '{start}' to '{end}'"
            f"{', and their reverses' * both}{sheet.saved_as}"
        )
        if unused := [name for n, name in enumerate(sheet.columns) if name and n not in columns]:
            writer.notes.append(f"  left out: {', '.join(unused)}")


def _relation(spec: EdgeTable, nodes: Mapping[str, Nodes]) -> Relation:
    only = next(iter(nodes)) if len(nodes) == 1 else "_V"
    etype = spec.etype or [only, "_E", only]
    if len(etype) != 3:
        raise QuietGNNError(f"The etype of {spec.file_name} must be [source, relation, target].")
    if unknown := [name for name in etype[::2] if name not in nodes]:
        raise QuietGNNError(
            f"The etype of {spec.file_name} names the type '{unknown[0]}', which has no node "
            f"table. {suggestion(unknown[0], nodes)}"
        )
    return Relation(*etype)


def _pairs(sheet: Sheet, columns: Sequence[int], ends: Sequence[Nodes]) -> Iterator[np.ndarray]:
    # Each look-up hashes all the ids anew. With runs longer than they are, the time stays linear.
    start = 0
    for run in _at_least(sheet.runs(), max(_LEAST_RUN, *(2 * len(own.ids) for own in ends))):
        cells = [texts(run.column(column)) for column in columns]
        with ThreadPoolExecutor(len(columns)) as pool:
            numbers = list(pool.map(pc.index_in, cells, [own.ids for own in ends]))
        for column, own, named, found in zip(columns, ends, cells, numbers, strict=True):
            text = f"{sheet.columns[column]} is {{}}, which is no id in {own.sheet.name}."
            sheet.refuse_any(pc.is_null(found), named, text, start)
        start += len(run)
        yield np.column_stack([own.to_numpy() for own in numbers])


def _at_least(runs: Iterator[pa.Table], rows: int) -> Iterator[pa.Table]:
    held: list[pa.Table] = []
    for run in filter(len, runs):
        held.append(run)
        if sum(map(len, held)) >= rows:
            yield pa.concat_tables(held)
            held = []
    if held:
        yield pa.concat_tables(held)


@kernel
def _hash(sources: np.ndarray, targets: np.ndarray) -> int:
    """The same for the same edges in any order."""
    total = 0
    for e in range(len(sources)):
        total += draw(draw(0, sources[e]), targets[e])
    return total

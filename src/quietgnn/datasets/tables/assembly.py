"""Puts the tables of nodes, labels, features and edges together as a graph."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from quietgnn.datasets.arrays import choose_target
from quietgnn.datasets.cells import Cells
from quietgnn.datasets.labels import NamedLabels
from quietgnn.datasets.splits import choose_split, shipped_split
from quietgnn.datasets.tables.columns import column_parts
from quietgnn.datasets.tables.edges import LEAST_RUN, write_edges
from quietgnn.datasets.tables.ends import Ends
from quietgnn.datasets.tables.feature_files import file_part
from quietgnn.datasets.tables.features import write_features
from quietgnn.datasets.tables.meta import UNNAMED_TYPE, Meta
from quietgnn.datasets.tables.nodes import ImpliedNodes, Nodes, TableNodes, id_role
from quietgnn.datasets.tables.sheet import Header, Opener, Role
from quietgnn.datasets.tables.targets import Annotations
from quietgnn.errors import QuietGNNError
from quietgnn.graph.graph import UNLABELLED, Relation, Target
from quietgnn.graph.writer import GraphWriter


class Options(NamedTuple):
    target: str | None = None
    split: str | None = None
    categories: Sequence[str] = ()
    unlabelled: Sequence[str] = ()
    fitted: dict[str, Any] | None = None
    """The encoding of an earlier copy, which this one follows. It then needs no labels."""
    unlabelled_advice: str = NamedLabels.key


class Assembly:
    def __init__(self, writer: GraphWriter, meta: Meta, opener: Opener, options: Options) -> None:
        self._writer, self._opener, self._options = writer, opener, options
        if options.fitted:
            writer.encoding = {**deepcopy(options.fitted), "fitted": True}
        else:
            names = meta.unnamed()
            if options.target == UNNAMED_TYPE:
                names.pop("type", None)
            writer.encoding = {"names": names}
        self._meta = meta = meta.named(writer.encoding.get("names", {}))
        self._tables = tables = {
            spec.ntype: TableNodes(
                spec, opener(spec.file_name, Header([id_role(spec)])), writer.warn
            )
            for spec in meta.node_data
            if spec.file_name
        }
        for name in options.categories:
            if all(Role([name]).find(own.sheet.columns) is None for own in tables.values()):
                raise QuietGNNError(f"dataset.categories names '{name}', which is no column.")
        self._annotations = {spec.ntype: self._annotate(spec.ntype) for spec in meta.node_data}
        self._ends = [
            Ends(spec, Relation(*spec.etype or ()), tables, opener, writer)
            for spec in meta.edge_data
        ]
        self._nodes: dict[str, Nodes] = {
            spec.ntype: tables.get(spec.ntype)
            or ImpliedNodes(spec, self._ids_of(spec.ntype), writer.warn)
            for spec in meta.node_data
        }

    def write(self, folder: Path) -> None:
        writer, options = self._writer, self._options
        for name, own in self._nodes.items():
            writer.add_nodes(name, len(own.ids))
            writer.set_ids(name, own.ids)
        target, origin = self._target()
        for name, own in self._nodes.items():
            table, parts = self._tables.get(name), []
            ids = f"ids in '{table.sheet.columns[table.id_column]}'" if table else "from the edges"
            said = f"{name}: {len(own.ids):,} nodes, {ids}"
            labelled = name == target.node_type and bool(target.class_names)
            if labelled:
                several = ", several to a node" * target.multi_label
                said += f", {len(target.labelled()):,} labelled in {origin}{several}"
            writer.notes.append(said)
            if table:
                known = choose_split(target, options.split) if labelled and self._fitting else None
                parts = column_parts(writer, table, self._meta, options.categories, known)
            # A run that was trained without the file that lies there goes on without it.
            known_file = self._fitting or name in writer.encoding.get("long_form", {})
            if (file := own.spec.feature_file) and (known_file or ".json" not in file.lower()):
                parts.append(file_part(writer, own, self._opener, folder / file))
            write_features(writer, name, own.rows, parts)
        write_edges(writer, self._ends, self._nodes, self._meta.reverse)
        writer.set_target(target.node_type, target.labels, target.class_names, target.split)

    @property
    def _fitting(self) -> bool:
        return not self._options.fitted

    def _annotate(self, name: str) -> list[Annotations]:
        """The node table's, and then, if that has no labels, those of the label file."""
        spec, found = next(own for own in self._meta.node_data if own.ntype == name), []
        if nodes := self._tables.get(name):
            required = self._fitting and not spec.label_file
            found.append(Annotations.of(spec, nodes.sheet, nodes.table, nodes.id_column, required))
            nodes.taken |= found[0].columns
        if spec.label_file and found and found[0].has_labels:
            self._writer.warn(f"{spec.label_file} is left out, since {spec.file_name} has labels.")
        elif spec.label_file:
            found.append(Annotations.open(spec, self._opener))
        if spec.split_field and self._fitting and all(own.split_column is None for own in found):
            for own in found:
                own.sheet.require(Role([spec.split_field]))
        return found

    def _ids_of(self, name: str) -> Iterator[Cells]:
        for ends in self._ends:
            if sides := [end for end in (0, 1) if ends.relation[2 * end] == name]:
                for run in ends.runs(4 * LEAST_RUN):
                    yield from (run.ids[end] for end in sides)
        yield from (own.ids() for own in self._annotations[name])

    def _target(self) -> tuple[Target, str]:
        """And where its labels are."""
        encoding = self._writer.encoding
        if self._fitting:
            labelled = [t for t, own in self._annotations.items() if own and own[-1].has_labels]
            if not labelled:
                holders = (own[-1] for own in self._annotations.values() if own)
                first = next(holders, self._ends and self._ends[0])
                seen = first and f"{first.sheet.name} has {', '.join(first.sheet.columns)[:300]}. "
                raise QuietGNNError(
                    f"No node has a label. {seen or ''}Name a column of a node table 'label', or "
                    "give a label_field or a label_file in a meta.yaml."
                )
            name = encoding["target"] = choose_target(labelled, self._options.target, "label")
            return self._read_target(name)
        name = choose_target(list(self._nodes), encoding["target"], "id")
        try:
            if (own := self._annotations[name]) and own[-1].has_labels:
                return self._read_target(name)
        except QuietGNNError as error:
            self._writer.warn(f"The labels are left out. {error}")
        return Target(name, np.full(len(self._nodes[name].ids), UNLABELLED), (), None), ""

    def _read_target(self, name: str) -> tuple[Target, str]:
        writer, options, nodes = self._writer, self._options, self._nodes[name]

        def node_of_row(own: Annotations) -> np.ndarray:
            if name in self._tables and own.table is self._tables[name].table:
                return nodes.node_of_row
            return nodes.numbers(own.ids(), own.sheet, "the node")

        own = self._annotations[name][-1]
        named = NamedLabels(
            own.origin,
            writer.warn,
            options.unlabelled,
            writer.encoding.get("classes", ()),
            decimal_commas=own.sheet.separator not in (",", None),
            key=options.unlabelled_advice,
        )
        labels, classes = own.labels(nodes, node_of_row(own), named)
        holder = next((own for own in self._annotations[name][::-1] if own.has_split), None)
        split = None
        if holder:
            read = partial(holder.split, node_of_row(holder), labels)
            split = shipped_split(writer, name, options.split, read, labels)
        return Target(name, labels, tuple(classes), split), own.origin

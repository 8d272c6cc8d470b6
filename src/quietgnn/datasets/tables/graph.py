"""`dataset=csv`: puts the tables of nodes and edges together as a graph."""

import codecs
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from quietgnn.datasets.arrays import choose_target
from quietgnn.datasets.base import Dataset
from quietgnn.datasets.binary import map_npy
from quietgnn.datasets.splits import choose_split
from quietgnn.datasets.tables.edges import Opener, write_edges
from quietgnn.datasets.tables.features import VECTOR, Encoder, Part, describe, long_form
from quietgnn.datasets.tables.meta import Meta, find_meta, read_meta, usual_meta
from quietgnn.datasets.tables.nodes import Nodes, id_role, role
from quietgnn.datasets.tables.sheet import Role, Sheet, open_sheet
from quietgnn.errors import QuietGNNError
from quietgnn.graph.disk import row_chunks
from quietgnn.graph.graph import UNLABELLED, Target
from quietgnn.graph.writer import GraphWriter


@dataclass(frozen=True, kw_only=True)
class Tables(Dataset):
    path: str | None = None
    target: str | None = None
    split: str | None = None
    """It is here because the encoding is learned from the training rows."""
    reverse: bool | None = None
    encoding: str | None = None
    categories: Sequence[str] = ()
    fitted: dict[str, Any] | None = None

    def like(self, encoding: dict[str, Any]) -> Self:
        return replace(self, fitted=encoding)

    def files(self) -> list[Path]:
        folder, meta = self._meta()
        paths = [folder / name for name in meta.file_names()]
        if missing := [path for path in paths if not path.is_file()]:
            raise QuietGNNError(f"meta.yaml names {missing[0]}, which is not there.")
        return [*filter(None, [find_meta(Path(str(self.path)))]), *paths]

    def _meta(self) -> tuple[Path, Meta]:
        if self.path is None or not Path(self.path).exists():
            raise QuietGNNError(
                (f"There is no {self.path}. " if self.path else "")
                + "dataset=csv needs dataset.path=FOLDER, with nodes.csv and edges.csv, or with "
                "a meta.yaml."
            )
        if (file := find_meta(Path(self.path))) is None:
            return Path(self.path), usual_meta(Path(self.path))
        return file.parent, read_meta(file)

    def write(self, writer: GraphWriter) -> None:
        folder, meta = self._meta()
        encoding, separator = self.encoding or meta.encoding, meta.separator
        try:
            codecs.lookup(encoding or "utf-8")
        except LookupError as error:
            raise QuietGNNError(f"There is no encoding named {encoding}.") from error

        def opener(name: str, roles: Sequence[Role]) -> Sheet:
            own = separator if separator and len(separator) == 1 else None
            return open_sheet(folder / name, roles, encoding, own)

        self.write_tables(writer, meta, opener, folder)

    def write_tables(self, writer: GraphWriter, meta: Meta, opener: Opener, folder: Path) -> None:
        writer.encoding = {**deepcopy(self.fitted), "fitted": True} if self.fitted else {}
        nodes = {
            spec.ntype: Nodes(spec, opener(spec.file_name, [id_role(spec)]), bool(self.fitted))
            for spec in meta.node_data
        }
        if len(nodes) < len(meta.node_data):
            raise QuietGNNError("Two node tables have the same ntype. Give each its own.")
        for name in self.categories:
            if all(Role([name]).find(own.sheet.columns) is None for own in nodes.values()):
                raise QuietGNNError(f"dataset.categories names '{name}', which is no column.")
        target = self._target(nodes, writer.encoding)
        for name, own in nodes.items():
            writer.add_nodes(name, len(own.ids))
            writer.set_ids(name, own.ids)
            said = f"{name}: {len(own.ids):,} nodes, ids in '{own.sheet.columns[own.id_column]}'"
            training = np.arange(len(own.ids))
            if name == target.node_type and own.label_column is not None and not self.fitted:
                column = own.sheet.columns[own.label_column]
                said += f", {len(target.labelled()):,} labels in '{column}'"
                training = _training_nodes(target, self.split)
            writer.notes.append(said + own.sheet.saved_as)
            parts = self._column_parts(writer, own, own.rows[training], meta)
            _write_features(writer, own, parts + _file_parts(writer, own, opener, folder))
        reverse = meta.reverse if self.reverse is None else self.reverse
        write_edges(writer, meta.edge_data, nodes, opener, reverse)
        odd = [name for name in target.class_names if name.lower() in ("-1", "na", "nan", "null")]
        if odd:
            writer.notes.append(f"The label {odd[0]} is a class. Only a blank label is unlabelled.")
        writer.set_target(target.node_type, target.labels, target.class_names, target.split)

    def _target(self, nodes: dict[str, Nodes], encoding: dict[str, Any]) -> Target:
        if self.fitted:  # Only predictions are wanted.
            target = choose_target(list(nodes), encoding["target"], "id")
            return Target(target, np.full(len(nodes[target].ids), UNLABELLED), (), None)
        labelled = [name for name, own in nodes.items() if own.labelled]
        if not labelled:
            first = next(iter(nodes.values())).sheet
            raise QuietGNNError(
                f"No node has a label. {first.name} has the columns "
                f"{', '.join(first.columns)[:300]}. Name one 'label', or give a label_field in a "
                "meta.yaml, and fill it in for some nodes."
            )
        target = encoding["target"] = choose_target(labelled, self.target, "label")
        labels, names = nodes[target].labels()
        return Target(target, labels, tuple(names), nodes[target].split(labels))

    def _column_parts(
        self, writer: GraphWriter, nodes: Nodes, training: np.ndarray, meta: Meta
    ) -> list[Part]:
        spec, sheet, columns = nodes.spec, nodes.sheet, nodes.other_columns
        if spec.feature_fields is not None:
            columns = [sheet.require(Role([name])) for name in spec.feature_fields]
            if nodes.label_column in columns:
                raise QuietGNNError(f"The feature_fields of {spec.file_name} include its label.")
        elif meta.dataset_name and (vector := VECTOR.find(sheet.columns)) is not None:
            columns = [vector]  # As in DGL, where other columns are not features.
        encoder, rules = (
            Encoder(sheet, nodes.table, columns),
            writer.encoding.setdefault("rules", {}),
        )
        if not self.fitted:
            named = [Role([name]).find(sheet.columns) for name in self.categories]
            named += [sheet.require(Role([name])) for name in spec.category_fields]
            rules[spec.ntype] = encoder.fit(training, {n for n in named if n is not None})
            for column in sorted(set(nodes.other_columns) - set(columns)):
                rules[spec.ntype][sheet.columns[column]] = {"unused": "not in feature_fields"}
        writer.notes += [f"  {line}" for line in describe(rules.get(spec.ntype, {}))]
        return encoder.parts(rules.get(spec.ntype, {}))


def _training_nodes(target: Target, split: str | None) -> np.ndarray:
    chosen = choose_split(target, split).split
    assert chosen is not None
    return np.intersect1d(chosen.train, target.labelled())


def _file_parts(writer: GraphWriter, nodes: Nodes, opener: Opener, folder: Path) -> list[Part]:
    spec = nodes.spec
    if spec.feature_file is None:
        return []
    if spec.feature_file.endswith(".npy"):
        matrix = map_npy(folder / spec.feature_file)
        if matrix.ndim != 2 or len(matrix) != len(nodes.ids):
            raise QuietGNNError(
                f"{spec.feature_file} has shape {matrix.shape}, but needs a row for each of the "
                f"{len(nodes.ids):,} rows of {spec.file_name}."
            )
        part = Part(matrix.shape[1], matrix.__getitem__)
    else:
        roles = [
            role(spec.feature_node_field, "node_id", *id_role(spec).names),
            role(spec.feature_id_field, "feature_id", "feature", "key", "column"),
            role(spec.feature_value_field, "value", "weight", "count"),
        ]
        known = writer.encoding.setdefault("long_form", {})
        sheet, ids = opener(spec.feature_file, roles[:2]), nodes.ids.take(nodes.rows.argsort())
        sparse, known[spec.ntype] = long_form(sheet, roles, ids, known.get(spec.ntype))
        part = Part(sparse.shape[1], lambda rows: sparse[rows].toarray())
    writer.notes.append(f"  {part.width:,} features from {spec.feature_file}, as they are")
    return [part]


def _write_features(writer: GraphWriter, nodes: Nodes, parts: Sequence[Part]) -> None:
    if not (width := sum(part.width for part in parts)):
        writer.notes.append("  no features, so a row is learned for each node")
        return
    runs = (nodes.rows[run] for run in row_chunks(len(nodes.rows), width))
    chunks = (np.hstack([part.rows(rows) for part in parts], dtype=np.float32) for rows in runs)
    writer.add_features(nodes.spec.ntype, width, chunks)

"""What the tables of a graph are: as a `meta.yaml` says, or else the two usual files.

The keys are those of DGL's `CSVDataset`, and some more.
"""

import re
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, TypeVar

import yaml

from quietgnn.errors import QuietGNNError, suggestion

MOST_BYTES = 10**6
MOST_NESTING = 8
_TRUTHS = {"true": True, "yes": True, "false": False, "no": False}
_SUFFIXES = r"\.(csv|tsv|txt|parquet)(\.gz)?"

Entry = TypeVar("Entry")


@dataclass(frozen=True)
class NodeTable:
    file_name: str
    ntype: str = "_V"
    node_id_field: str | None = None
    graph_id_field: str = "graph_id"
    label_field: str | None = None
    split_field: str | None = None
    feature_fields: list[str] | None = None
    category_fields: list[str] = field(default_factory=list)
    feature_file: str | None = None
    feature_node_field: str | None = None
    feature_id_field: str | None = None
    feature_value_field: str | None = None


@dataclass(frozen=True)
class EdgeTable:
    file_name: str
    etype: list[str] | None = None
    src_id_field: str | None = None
    dst_id_field: str | None = None
    graph_id_field: str = "graph_id"
    reverse: bool | None = None


@dataclass(frozen=True)
class Meta:
    node_data: list[NodeTable]
    edge_data: list[EdgeTable]
    dataset_name: str | None = None
    version: str = "1.0.0"
    separator: str | None = None
    encoding: str | None = None
    reverse: bool = True
    graph_data: Any = None
    """DGL's labels of whole graphs, which are not used."""

    def file_names(self) -> list[str]:
        tables: list[NodeTable | EdgeTable] = [*self.node_data, *self.edge_data]
        features = (table.feature_file for table in self.node_data if table.feature_file)
        return [*(table.file_name for table in tables), *features]


def find_meta(path: Path) -> Path | None:
    return path if path.is_file() else _only(path, r"meta\.ya?ml")


def usual_meta(folder: Path) -> Meta:
    nodes, edges = (_only(folder, name + _SUFFIXES) for name in ("nodes", "edges"))
    if nodes is None or edges is None:
        found = ", ".join(sorted(path.name for path in folder.iterdir()))[:300] or "nothing"
        raise QuietGNNError(
            f"{folder} needs nodes.csv and edges.csv, or a meta.yaml that names its files. "
            f"It has {found}."
        )
    return Meta([NodeTable(nodes.name, "node")], [EdgeTable(edges.name, ["node", "edge", "node"])])


def _only(folder: Path, pattern: str) -> Path | None:
    found = sorted(path for path in folder.iterdir() if re.fullmatch(pattern, path.name.lower()))
    if len(found) > 1:
        raise QuietGNNError(f"{folder} has both {found[0].name} and {found[1].name}. Keep one.")
    return found[0] if found else None


def read_meta(path: Path) -> Meta:
    if path.suffix.lower() not in (".yaml", ".yml"):
        raise QuietGNNError(f"dataset.path is the file {path}. Give the folder of the tables.")
    if path.stat().st_size > MOST_BYTES:
        raise QuietGNNError(f"{path} is over {MOST_BYTES:,} bytes.")
    try:
        depth, data = 0, path.read_bytes()
        for event in yaml.parse(data, yaml.BaseLoader):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > MOST_NESTING:
                raise QuietGNNError(f"{path} nests over {MOST_NESTING} levels deep.")
        # This loader makes only text, lists and mappings, so a column may be named no or 1.
        return _entry(Meta, yaml.load(data, yaml.BaseLoader), str(path))
    except yaml.YAMLError as error:
        raise QuietGNNError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error


def _entry(kind: type[Entry], given: Any, where: str) -> Entry:
    types = {own.name: str(own.type) for own in fields(kind)}  # type: ignore[arg-type]
    if not isinstance(given, dict):
        raise QuietGNNError(f"{where} must be a mapping, with keys such as {next(iter(types))}.")
    if unknown := [key for key in given if key not in types]:
        raise QuietGNNError(f"{where} has no key {unknown[0]}. {suggestion(unknown[0], types)}")
    given = {key: value for key, value in given.items() if value not in ("", "null", "~")}
    for key in ("node_data", "edge_data") if kind is Meta else ("file_name",):
        if key not in given:
            raise QuietGNNError(f"{where} lacks {key}.")
    return kind(**{k: _value(types[k], value, f"{where}: {k}") for k, value in given.items()})


def _value(kind: str, given: Any, where: str) -> Any:
    if "Table" in kind and isinstance(given, list):
        table = NodeTable if "Node" in kind else EdgeTable
        return [_entry(table, own, f"{where} {n}") for n, own in enumerate(given, 1)]
    if "list[str]" in kind and isinstance(given, list) and all(type(x) is str for x in given):
        return given
    if "bool" in kind and isinstance(given, str) and given.lower() in _TRUTHS:
        return _TRUTHS[given.lower()]
    if "Any" in kind or (isinstance(given, str) and "list" not in kind and "bool" not in kind):
        return given
    wanted = "a list" if "list" in kind else "true or false" if "bool" in kind else "one name"
    raise QuietGNNError(f"{where} must be {wanted}.")

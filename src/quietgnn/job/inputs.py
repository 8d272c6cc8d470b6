"""A run's `inputs/`: all that turns a later copy of its graph into what its model reads."""

import shutil
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from quietgnn.comm.runtime import Runtime
from quietgnn.datasets.cells import lookup, plain, texts
from quietgnn.datasets.drift import graph_drift, profile_graph
from quietgnn.datasets.targets.edge_splits import Cuts
from quietgnn.datasets.targets.splits import choose_split
from quietgnn.errors import QuietGNNError
from quietgnn.graph.absent import AbsentRows
from quietgnn.graph.disk import load_ids, row_chunks, save_ids
from quietgnn.graph.encoding import Encoding, parse_encoding
from quietgnn.graph.graph import Cut, Decoding, Relation, Split, Target, TargetEdges, TypedGraph
from quietgnn.graph.sparse import FeatureRows
from quietgnn.job.history import History
from quietgnn.reduction.encoding import to_float16, to_int8
from quietgnn.reduction.pca import Spectrum
from quietgnn.reduction.store import ReductionStore
from quietgnn.storage import spill
from quietgnn.storage.artifacts import (
    build_once,
    copy_artifact,
    map_array,
    save_feature_rows,
    verify,
)
from quietgnn.storage.manifests import Manifest
from quietgnn.storage.migration import migrate_inputs
from quietgnn.tracking.console import Console

FORMAT = 1


def save_inputs(
    folder: Path,
    raw: TypedGraph,
    reduced: TypedGraph,
    runtime: Runtime,
    earlier: "RunInputs | None" = None,
) -> None:
    """Write a run's inputs into `folder`, unless they are there.

    Args:
        folder: The run's `inputs/`.
        raw: The graph with its target and its split, before any reduction.
        reduced: The graph as the model reads it.
        runtime: Names the `work_dir`, which has the graph's PCA.
        earlier: The inputs of another run, if the graph was reduced by that run's PCA.
    """
    store = ReductionStore(raw, runtime.work_dir, runtime.console)

    def save_reduction(number: int, name: str, draft: Path) -> Manifest:
        """Save a type's PCA and its decoding, where it has them, and return its widths."""
        raw_width, rows = raw.features[name].shape[1], reduced.features[name]
        width, pca_file = rows.shape[1], f"pca_{number}.npy"
        if width < raw_width and earlier:
            shutil.copy(earlier.folder / pca_file, draft)
        elif width < raw_width:
            mean, components, _ = store.spectrum(name, width)
            pca = np.column_stack([mean, components[:, :width]])  # [raw_width, 1 + width]
            np.save(draft / pca_file, pca)
        if name in reduced.decodings:
            np.save(draft / f"decoding_{number}.npy", np.stack(reduced.decodings[name]))
        return {"raw_width": raw_width, "width": width, "dtype": rows.dtype.name}

    def build(draft: Path) -> Manifest:
        types: Manifest = {}
        for number, (name, count) in enumerate(raw.num_nodes.items()):
            types[name] = {"nodes": count, "ids": False}
            if name in raw.features:
                types[name] |= save_reduction(number, name, draft)
        target, edges = raw.target, raw.target.edges
        if edges is None:
            nodes = np.concatenate(raw.split, out=spill.zeros(sum(map(len, raw.split)), np.int64))
            if target.node_type in raw.user_ids or target.rows:
                nodes = raw.seed_ids(target)[nodes]
            save_ids(draft / "split_ids.arrow", pa.array(nodes))
        return {
            "types": _with_ids(types, raw, draft),
            "relations": list(raw.adjacency),
            "task": {
                "type": target.node_type,
                "classes": target.class_names,
                "multi": target.multi_label,
                "scale": target.scale,
                "edges": _edge_facts(edges) | {"split": target.split_name} if edges else None,
            },
            "weighted": raw.weighted,
            "history": asdict(History.of(raw)),
            "encoding": raw.encoding.to_json(),
            "checksums": raw.checksums,
            "profile": profile_graph(raw),
            "split": list(map(len, raw.split)),
        }

    build_once(folder, FORMAT, build)


def _with_ids(types: Manifest, graph: TypedGraph, folder: Path) -> Manifest:
    """Save the user's ids of the types with learned rows, and note them in the types' entries."""
    for number, (name, entry) in enumerate(types.items()):
        if name in graph.learned_types and name in graph.user_ids:
            entry["ids"] = True
            save_ids(folder / f"ids_{number}.arrow", pa.array(graph.user_ids[name]))
    return types


def _edge_facts(edges: TargetEdges) -> Manifest:
    """Return what the manifest records of the predicted edges. `features` is their width."""
    return {
        "relation": edges.relation,
        "features": 0 if edges.features is None else edges.features.shape[1],
        "cuts": edges.cuts,
        # With this kind of split, a later copy uses its edges' times only if this graph did.
        "later_split": "random" if edges.times is None else "time",
    }


def places_of(saved: pd.Index, ids: pd.Index) -> np.ndarray:
    """Return the position of each saved id among `ids`, or -1 where it is missing.

    A column of numbers and a column of their digits name the same nodes.
    """
    if isinstance(ids, pd.RangeIndex) and saved.dtype.kind == "i":
        numbers = saved.to_numpy(np.int64)
        return np.where((numbers >= 0) & (numbers < len(ids)), numbers, -1)
    return lookup(texts(pa.array(saved)), texts(pa.array(ids)), [plain])


def split_among(split_ids: pd.Index, sizes: list[int], ids: pd.Index) -> Split:
    """Return a saved split as positions among `ids`, without the nodes that are missing there.

    `split_ids` has the ids of the training, validation and test sets in turn, of those `sizes`.
    """
    parts = np.split(places_of(split_ids, ids), np.cumsum(sizes[:2]))
    return Split(*(np.sort(part[part >= 0]).astype(np.int64) for part in parts))


@dataclass(frozen=True)
class RunInputs:
    """How a run encoded, split and reduced its graph, with methods that treat a copy alike."""

    folder: Path
    manifest: Manifest

    @classmethod
    def open(cls, folder: Path) -> "RunInputs":
        """Verify the files of an `inputs/` folder, and read its manifest."""
        return cls(folder, migrate_inputs(verify(folder, FORMAT)))

    @property
    def encoding(self) -> Encoding:
        """What the table reader learned about the columns, if anything, with the run's classes."""
        encoding = parse_encoding(self.manifest["encoding"], self.folder)
        classes = self.manifest["task"]["classes"]
        if self.edges is None:
            return replace(encoding, classes=classes)
        edge_classes = {str(Relation(*self.edges["relation"])): classes} if classes else {}
        return replace(encoding, classes=[], edge_classes=edge_classes)

    @property
    def edges(self) -> Manifest | None:
        """The relation, cuts and split of the predicted edges, or None for a task on nodes."""
        return self.manifest["task"]["edges"]

    @property
    def has_classes(self) -> bool:
        return bool(self.manifest["task"]["classes"])

    @property
    def history(self) -> History | None:
        """The run's times and edge features, if it has recorded them."""
        return self.manifest["history"] and History(**self.manifest["history"])

    @property
    def has_label_times(self) -> bool:
        """Whether the run predicted nodes at the times of their labels."""
        return bool(self.history and self.history.labelled_type)

    @property
    def cuts(self) -> Cuts | None:
        """The boundaries between the edges' sets, or None for a task on nodes."""
        return None if self.edges is None else [Cut(*cut) for cut in self.edges["cuts"]]

    @property
    def target_name(self) -> str:
        """The node type or the relation that the run predicted, as `dataset.target` names it."""
        return "/".join(self.edges["relation"]) if self.edges else self.manifest["task"]["type"]

    @property
    def widths(self) -> dict[str, int]:
        """The width of each type's features after the run's reduction."""
        types = self.manifest["types"]
        return {name: entry["width"] for name, entry in types.items() if "width" in entry}

    @property
    def scale(self) -> tuple[float, float] | None:
        """The mean and the deviation of the amounts that the run trained on, if any."""
        scale = self.manifest["task"]["scale"]
        return tuple(scale) if scale else None

    def copy(self, folder: Path, graph: TypedGraph) -> None:
        """Copy the inputs to `folder`, with the ids of all types that `graph` learns rows for."""

        def add_ids(draft: Path, manifest: Manifest) -> Manifest:
            return manifest | {"types": _with_ids(manifest["types"], graph, draft)}

        copy_artifact(self.folder, folder, add_ids)

    def ids(self, node_type: str) -> pd.Index:
        """Return the user's ids of a type with learned rows, in the order of the run's rows."""
        entry = self.manifest["types"][node_type]
        number = list(self.manifest["types"]).index(node_type)
        if entry["ids"]:
            return load_ids(self.folder / f"ids_{number}.arrow")
        return pd.RangeIndex(entry["nodes"])

    def describes(self, graph: TypedGraph) -> bool:
        """Tell whether a graph has the very edges and features that the run was trained on."""
        saved = self.manifest["checksums"]
        parts = set(graph.checksums) - {"the labels", "the split"}
        return all(saved.get(part) == graph.checksums[part] for part in parts)

    def compare(self, graph: TypedGraph, console: Console) -> None:
        """Tell the user how a later copy, as `conform` returns it, differs from the run's graph."""
        counts = (
            f"{graph.num_nodes[name]:,} {name} (trained on {entry['nodes']:,})"
            for name, entry in self.manifest["types"].items()
        )
        console.say("\n".join([*graph.notes, f"This copy has {', '.join(counts)}"]))
        if self.manifest["profile"]:
            for change in graph_drift(self.manifest["profile"], graph):
                console.warn(change)

    def conform(self, graph: TypedGraph) -> TypedGraph:
        """Return a graph with its types and relations in the run's order, or refuse a misfit."""
        types, learned, given = self.manifest["types"], self.encoding, graph.encoding
        if given and (given.rules, given.long_form) != (learned.rules, learned.long_form):
            raise QuietGNNError(
                "This graph's columns were encoded anew, and not as the model learned them. Make "
                "it with from_pandas(..., like=run)."
            )
        relations = [Relation(*relation) for relation in self.manifest["relations"]]
        saved_widths = {name: entry.get("raw_width") for name, entry in types.items()}
        widths: dict[str, int | None] = dict.fromkeys(graph.num_nodes)
        widths |= {name: rows.shape[1] for name, rows in graph.features.items()}
        if saved_widths != widths or set(relations) != set(graph.adjacency):
            raise QuietGNNError(
                f"The model was trained on {_describe_schema(saved_widths, relations)}. "
                f"This graph has {_describe_schema(widths, list(graph.adjacency))}."
            )
        if self.manifest["weighted"] != graph.weighted:
            word = "with" if self.manifest["weighted"] else "without"
            raise QuietGNNError(f"The model was trained {word} edge weights.")
        if self.edges and graph.target.edges:
            saved_width, width = self.edges["features"], _edge_facts(graph.target.edges)["features"]
            if saved_width != width:
                raise QuietGNNError(
                    f"The model reads {saved_width} features of each edge, and not {width}."
                )
        if self.history:
            graph = self.history.conform(graph)
        return replace(
            graph,
            num_nodes={name: graph.num_nodes[name] for name in types},
            adjacency={relation: graph.adjacency[relation] for relation in relations},
        )

    def reduce(self, graph: TypedGraph, folder: Path) -> TypedGraph:
        """Return a graph from `conform` with its features reduced as the run's were.

        The reduced rows are mapped from `folder`, and are first written there if they are missing.
        """
        features, decodings = {}, {}
        for number, name in enumerate(self.manifest["types"]):
            decoding_file = self.folder / f"decoding_{number}.npy"
            if decoding_file.exists():
                decodings[name] = Decoding(*map_array(decoding_file))
            if name in graph.features:
                path = folder / f"{number}.npy"
                features[name] = self._reduce(number, name, graph, decodings.get(name), path)
        return replace(graph, features=features, decodings=decodings)

    def target(self, graph: TypedGraph, split: str | None) -> Target:
        """Return the target for predictions on a graph from `conform`.

        It has the run's classes and scale. Its labels are all zero, as predicting reads none.
        `split` is the run's `dataset.split`, by which sets that it has not kept are made again.
        """
        task, target = self.manifest["task"], graph.target
        if target.edges:
            count = target.edges.pairs.shape[1]
        else:
            sets = self.saved_split(graph)
            is_training_graph = graph.checksums == self.manifest["checksums"]
            if sets is None and is_training_graph:
                sets = choose_split(target, split).split
            rows = target.rows if self.has_label_times else None
            target = Target(task["type"], np.empty(0), (), sets, rows=rows, timed=bool(rows))
            count = len(rows.nodes) if rows else graph.num_nodes[target.node_type]
        classes = tuple(task["classes"])
        labels: np.ndarray
        if task["multi"]:
            labels = np.zeros((count, len(classes)), np.int8)
        else:
            labels = np.zeros(count, np.int32)
        return replace(target, labels=labels, class_names=classes, scale=self.scale)

    def saved_split(self, graph: TypedGraph) -> Split | None:
        """Return the nodes of `graph` that were in each of the run's sets, if it has kept them."""
        if self.manifest["split"] is None:
            return None
        saved = load_ids(self.folder / "split_ids.arrow")
        ids = graph.ids(self.manifest["task"]["type"])
        if self.has_label_times:
            ids = graph.seed_ids(graph.target)
        return split_among(saved, self.manifest["split"], ids)

    def _reduce(
        self, number: int, name: str, graph: TypedGraph, decoding: Decoding | None, path: Path
    ) -> FeatureRows:
        """Return one type's reduced rows. Unless they need no change, they are kept in `path`."""
        rows, entry = graph.features[name], self.manifest["types"][name]
        width, dtype = entry["width"], np.dtype(entry["dtype"])
        if (width, dtype) == (rows.shape[1], rows.dtype):
            return rows
        if isinstance(rows, AbsentRows):
            return AbsentRows((len(rows), width), dtype)
        pca = map_array(self.folder / f"pca_{number}.npy") if width < rows.shape[1] else None

        def convert(chunk: np.ndarray) -> np.ndarray:
            if pca is not None:
                chunk = Spectrum(pca[:, 0], pca[:, 1:], pca[:0]).project(chunk, width)
            if decoding:
                return to_int8(chunk, decoding)
            return to_float16(chunk, name) if dtype == np.float16 else chunk

        if not path.exists():
            chunks = (convert(rows[chunk]) for chunk in row_chunks(*rows.shape))
            save_feature_rows(path, (len(rows), width), dtype, chunks)
        return map_array(path)


def _describe_schema(widths: dict[str, int | None], relations: list[Relation]) -> str:
    types = (f"{name} ({width or 'no'} features)" for name, width in widths.items())
    return f"{', '.join(types)}, with {', '.join(map(str, relations))}"

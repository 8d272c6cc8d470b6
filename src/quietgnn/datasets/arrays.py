"""A graph from arrays in memory: NumPy's, torch's, or those of PyG's `Data` and `HeteroData`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
import torch

from quietgnn.datasets.base import parsing
from quietgnn.datasets.coo import as_ends
from quietgnn.datasets.labels import encode_labels
from quietgnn.datasets.splits import complete_split
from quietgnn.errors import QuietGNNError, suggestion
from quietgnn.graph.graph import Relation, Split
from quietgnn.graph.writer import GraphWriter

_ONLY = Relation("node", "edge", "node")
MASKS = {"train": ("train_mask",), "validation": ("val_mask", "valid_mask"), "test": ("test_mask",)}


def write_arrays(
    writer: GraphWriter,
    edges: Any,
    features: Any,
    labels: Any,
    split: Mapping[str, Any] | None,
    num_nodes: Any,
    reverse: bool,
) -> None:
    """The arguments are those of `quietgnn.from_arrays`."""
    if not isinstance(edges, Mapping):
        edges = {_ONLY: edges}
        features, labels, num_nodes = ({"node": part} for part in (features, labels, num_nodes))
    if isinstance(labels, Mapping) and any(own is None for own in labels.values()):
        raise QuietGNNError("Give the labels: one for each node, and -1 where there is none.")
    if not isinstance(labels, Mapping) or len(labels) != 1:
        raise QuietGNNError("With several relations, give the labels as {node type: labels}.")
    if not all(own is None or isinstance(own, Mapping) for own in (features, num_nodes)):
        raise QuietGNNError("With several relations, give features and num_nodes as {type: ...}.")
    ((target, raw),) = labels.items()
    rows = {name: _numpy(own) for name, own in (features or {}).items() if own is not None}
    rows = {name: own[:, None] if own.ndim == 1 else own for name, own in rows.items()}
    linked = {name for relation in edges for name in relation[::2]} | set(num_nodes or ())
    for name, own in rows.items():
        if name not in linked:
            raise QuietGNNError(
                f"'{name}' has features, but is in no relation. {suggestion(name, linked)}"
            )
        if own.dtype.kind not in "fiub":
            raise QuietGNNError(
                f"The features of '{name}' are not all numbers. from_pandas encodes text."
            )
    counts = {target: len(raw)} | {name: n for name, n in (num_nodes or {}).items() if n}
    counts = {name: len(own) for name, own in rows.items()} | counts
    ends, seen = {}, dict[str, int]()
    for relation, pairs in edges.items():
        with parsing(f"The edge list of {relation}"):
            own = ends[Relation(*relation)] = as_ends(pairs)
        for name, ids in zip(relation[::2], own, strict=True):
            seen[name] = max(seen.get(name, 0), int(ids.max(initial=-1)) + 1)
    for name, count in (seen | counts).items():
        writer.add_nodes(name, count, rows.get(name))
    for relation, own in ends.items():
        (writer.add_both_ways if reverse else writer.add_relation)(relation, own[0], own[1])
    numbers, names = _encode(raw)
    writer.set_target(target, numbers, names, as_split(split or {}, numbers))


def write_pyg(writer: GraphWriter, data: Any, target: str | None) -> None:
    typed = hasattr(data, "edge_types") and hasattr(data, "node_types")
    stores = {name: data[name] for name in data.node_types} if typed else {"node": data}
    edges = {r: data[r].edge_index for r in data.edge_types} if typed else {_ONLY: data.edge_index}
    labelled = [name for name, store in stores.items() if getattr(store, "y", None) is not None]
    target = choose_target(labelled, target, "y")
    features = {name: getattr(store, "x", None) for name, store in stores.items()}
    counts = {name: getattr(store, "num_nodes", None) for name, store in stores.items()}
    masks = masks_of({m: getattr(stores[target], m, None) for own in MASKS.values() for m in own})
    write_arrays(writer, edges, features, {target: stores[target].y}, masks, counts, False)


def choose_target(labelled: list[str], target: str | None, field: str) -> str:
    if not labelled:
        raise QuietGNNError(f"No node type has labels: none has a field named '{field}'.")
    if target is None and len(labelled) == 1:
        return labelled[0]
    if target is None or target not in labelled:
        raise QuietGNNError(f"Set dataset.target to a type with labels: {', '.join(labelled)}.")
    return target


def masks_of(fields: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """The usual masks. Some sets ship several splits, a column each, and the first is taken."""
    found = ((part, fields.get(name)) for part, names in MASKS.items() for name in names)
    return {p: _numpy(m).reshape(len(m), -1)[:, 0] != 0 for p, m in found if m is not None}


def as_split(parts: Mapping[str, Any], labels: np.ndarray) -> Split | None:
    """Each part is a boolean mask, or node ids."""
    if unknown := set(parts) - set(MASKS):
        raise QuietGNNError(f"A split has {', '.join(MASKS)}, and not '{min(unknown)}'.")

    def nodes(name: str) -> np.ndarray | None:
        if name not in parts:
            return None
        with parsing(f"The {name} set"):
            own = _numpy(parts[name])
            return np.arange(len(labels))[own if own.dtype == bool else own.astype(int)]

    return complete_split(labels, *map(nodes, MASKS))


def _numpy(array: Any) -> np.ndarray:
    if isinstance(array, torch.Tensor):
        array = array.detach().cpu().to_dense()
        return (array.float() if array.is_floating_point() else array).numpy()
    return array.toarray() if scipy.sparse.issparse(array) else np.asanyarray(array)


def _encode(raw: Any) -> tuple[np.ndarray, list[str]]:
    labels = _numpy(raw)
    if labels.dtype.kind in "OUST":
        values = pd.Series(np.asarray(raw, object).reshape(len(labels)))
        texts = values.mask(values.isin(["", -1])).astype("string")
        numbers, found = pd.factorize(texts, sort=True)
        names = list(found)
    else:
        numbers, names = encode_labels(labels, "The label array")
    if len(names) == 1:
        raise QuietGNNError(f"The labels have the one class {names[0]}, since -1 is unlabelled.")
    return numbers, names

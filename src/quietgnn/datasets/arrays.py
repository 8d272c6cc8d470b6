"""A graph from arrays in memory: NumPy's, SciPy's or torch's."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse
import torch

from quietgnn.capacity import require_memory
from quietgnn.datasets import leaks
from quietgnn.datasets.base import parsing
from quietgnn.datasets.coo import as_ends
from quietgnn.datasets.labels import NamedLabels, encode_labels
from quietgnn.datasets.splits import SET_NAMES, complete_split
from quietgnn.errors import QuietGNNError, suggestion
from quietgnn.graph.graph import Relation, Split, Target
from quietgnn.graph.writer import GraphWriter

ONLY = Relation("node", "edge", "node")
MASKS = {"train": ("train_mask",), "validation": ("val_mask", "valid_mask"), "test": ("test_mask",)}
MASK_FIELDS = [name for names in MASKS.values() for name in names]
_BYTES_A_NODE = 256  # A learned row of the default width.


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
        edges = {ONLY: edges}
        features, labels, num_nodes = ({"node": part} for part in (features, labels, num_nodes))
    if isinstance(labels, Mapping) and any(own is None for own in labels.values()):
        raise QuietGNNError("Give the labels: one for each node, and -1 where there is none.")
    if not isinstance(labels, Mapping) or len(labels) != 1:
        raise QuietGNNError("With several relations, give the labels as {node type: labels}.")
    if not all(own is None or isinstance(own, Mapping) for own in (features, num_nodes)):
        raise QuietGNNError("With several relations, give features and num_nodes as {type: ...}.")
    ((target, raw),) = labels.items()
    ends = dict(_ends(relation, pairs) for relation, pairs in edges.items())
    for relation, pairs in edges.items():
        if scipy.sparse.issparse(pairs) and (pairs.tocoo().data != 1).any():
            writer.warn(f"Left out: the weights of {Relation(*relation)}. Each entry is one edge.")
    linked = {name for relation in ends for name in relation[::2]} | set(num_nodes or ())
    rows = {name: _rows(name, own) for name, own in (features or {}).items() if own is not None}
    for name in (*rows, target):
        if name not in linked:
            advice = suggestion(str(name), map(str, linked))
            raise QuietGNNError(f"'{name}' has features or labels, but is in no relation. {advice}")
    with parsing("The label array"):
        numbers, names = _encode(raw, writer)
    counts = {name: own.shape[0] for name, own in rows.items()} | {target: len(numbers)}
    with parsing("num_nodes"):
        counts |= {name: range(n).stop for name, n in (num_nodes or {}).items() if n}
    for name, count in (_least_counts(ends) | counts).items():
        if name not in rows:
            advice = "Nodes are numbered from 0. For ids of your own, use from_pandas."
            require_memory({f"the {count:,} '{name}' nodes": _BYTES_A_NODE * count}, advice)
        writer.add_nodes(name, max(0, count), rows.get(name))
    for relation, own in ends.items():
        both = reverse and Relation(relation[2], f"rev_{relation[1]}", relation[0]) not in ends
        (writer.add_both_ways if both else writer.add_relation)(relation, own[0], own[1])
    writer.set_target(target, numbers, names, as_split({} if split is None else split, numbers))
    if isinstance(rows.get(target), np.ndarray):
        some = leaks.spread(Target(target, numbers, (), None).labelled())
        if (column := leaks.leaking_column(rows[target][some], numbers[some])) is not None:
            writer.warn(leaks.warning(f"Column {column} of the '{target}' features"))


def _ends(relation: Any, pairs: Any) -> tuple[Relation, np.ndarray]:
    named = isinstance(relation, tuple) and all(isinstance(own, str) for own in relation)
    if not named or len(relation) != 3:
        raise QuietGNNError(f"The edges' key {relation!r} must be (source, relation, target).")
    with parsing(f"The edge list of {Relation(*relation)}"):
        dense = isinstance(pairs, torch.Tensor) and pairs.layout == torch.strided
        return Relation(*relation), as_ends(_numpy(pairs) if dense else pairs)


def _least_counts(ends: Mapping[Relation, np.ndarray]) -> dict[str, int]:
    counts: dict[str, int] = {}
    for relation, own in ends.items():
        for name, ids in zip(relation[::2], own, strict=True):
            counts[name] = max(counts.get(name, 0), int(ids.max(initial=-1)) + 1)
    return counts


def _rows(name: str, features: Any) -> Any:
    """An array, or if they are sparse one of SciPy's."""
    with parsing(f"The features of '{name}'"):
        if isinstance(features, torch.Tensor) and features.layout != torch.strided:
            entries = features.detach().cpu().to_sparse_coo().coalesce()
            places = tuple(entries.indices().numpy())
            features = scipy.sparse.coo_array((_numpy(entries.values()), places), entries.shape)
        rows = features if scipy.sparse.issparse(features) else _numpy(features)
        if rows.dtype == object and isinstance(features, pd.DataFrame):
            rows = features.apply(pd.to_numeric).to_numpy(float)
    if rows.dtype.kind not in "fiub" or rows.ndim == 0:
        raise QuietGNNError(
            f"The features of '{name}' are not rows of numbers. from_pandas encodes text."
        )
    return rows.reshape(-1, 1) if rows.ndim == 1 else rows


def choose_target(labelled: list[str], target: str | None, field: str) -> str:
    if not labelled:
        raise QuietGNNError(f"No node type has labels: none has a field named '{field}'.")
    if target is None and len(labelled) == 1:
        return labelled[0]
    if target is None or target not in labelled:
        raise QuietGNNError(f"Set dataset.target to a type with labels: {', '.join(labelled)}.")
    return target


def warn_left_out(
    writer: GraphWriter,
    fields: Mapping[str, Iterable[str]],
    used: Mapping[str, Collection[str]],
    features: str,
) -> None:
    """Both are by type or relation. `features` is the name of the field that holds those."""
    unused = {at: [f for f in own if f not in used.get(at, ())] for at, own in fields.items()}
    if listed := "; ".join(f"{', '.join(own)} of {at}" for at, own in unused.items() if own):
        writer.warn(
            f"Left out: {listed}. A node's features must be named '{features}', and edges have "
            "neither weights nor features."
        )


def masks_of(fields: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """The usual masks. Some sets ship several splits, a column each, and the first is taken."""
    found = ((part, fields.get(name)) for part, names in MASKS.items() for name in names)
    return {p: _numpy(m).reshape(len(m), -1)[:, 0] != 0 for p, m in found if m is not None}


def as_split(parts: Mapping[str, Any], labels: np.ndarray) -> Split | None:
    """Each part is a mask, or node ids."""
    sets, names = {}, {own: name for name, usual in SET_NAMES.items() for own in usual}
    for key in parts if isinstance(parts, Mapping) else [type(parts).__name__]:
        name = names.get(str(key).lower().removesuffix("_mask").removesuffix("_idx"))
        if name is None or name in sets:
            raise QuietGNNError(f"A split maps {', '.join(MASKS)} to nodes, and has no '{key}'.")
        with parsing(f"The {name} set"):
            sets[name] = None if parts[key] is None else _nodes(_numpy(parts[key]), len(labels))
    return complete_split(labels, **sets)


def _nodes(own: np.ndarray, count: int) -> np.ndarray:
    if own.ndim != 1 and own.shape[1:] != (1,):
        raise ValueError(f"its shape is {own.shape}, and must be that of a list")
    own = own.ravel()
    if own.dtype == bool or (len(own) == count > 2 and np.isin(own, (0, 1)).all()):
        if len(own) != count:
            raise ValueError(f"it is a mask of {len(own)} nodes, and there are {count} labels")
        return np.flatnonzero(own)
    with np.errstate(invalid="ignore"):
        if len(wrong := own[~((own >= 0) & (own < count) & (own % 1 == 0))]):
            raise ValueError(f"it names the node {wrong[0]}, and there are {count} labels")
    return np.unique(own.astype(np.int64))


def _numpy(array: Any) -> np.ndarray:
    if isinstance(array, torch.Tensor):
        array = array.detach().cpu().to_dense()
        narrow = array.is_floating_point() and array.dtype != torch.float64
        return (array.float() if narrow else array).numpy()
    if np.ma.is_masked(array):
        blank: Any = np.nan if array.dtype.kind in "fiub" else None
        return np.where(array.mask, blank, array.data)
    array = sorted(array) if isinstance(array, set) else array
    array = array.toarray() if scipy.sparse.issparse(array) else np.asanyarray(array)
    return np.asarray(array) if isinstance(array, np.matrix) else array


def _encode(raw: Any, writer: GraphWriter) -> tuple[np.ndarray, list[str]]:
    named = NamedLabels(
        "the labels",
        writer.warn,
        order=lambda names: np.asarray(pc.sort_indices(names)),
        key="put None in its place",
    )
    raw = _numpy(raw) if np.ma.is_masked(raw) else raw
    if (lists := _name_lists(raw)) is not None:
        return named.read(lists, np.arange(len(lists)), len(lists))
    if (labels := _numpy(raw)).ndim not in (1, 2) or labels.dtype.kind not in "fiubOUST":
        raise ValueError(f"it must have a number or a name for each node, and not {labels.dtype}")
    if labels.dtype.kind in "OUST":
        values = pd.Series(np.asarray(raw, object).reshape(len(labels)))
        cells = pa.array(values.mask(values.isin(["", -1])).astype("string"))
        return named.read(pa.chunked_array(cells), np.arange(len(cells)), len(cells))
    numbers, names = encode_labels(labels, "The label array")
    if len(names) == 1:
        raise QuietGNNError(f"The labels have the one class {names[0]}, since -1 is unlabelled.")
    return numbers, names


def _name_lists(raw: Any) -> pa.ChunkedArray | None:
    """The labels, if each node lists its own: by name, or by number in lists of several lengths."""
    if isinstance(raw, list | tuple | pd.Series) or getattr(raw, "dtype", None) == np.dtype("O"):
        first = next((own for own in raw if own is not None), None)
        if isinstance(first, list | tuple | set) and hasattr(
            (lists := pa.array(raw, from_pandas=True)).type, "value_field"
        ):
            ragged = len(pc.unique(pc.list_value_length(lists))) > 1
            if ragged or pa.types.is_string(lists.type.value_type):
                return pa.chunked_array([lists])
    return None

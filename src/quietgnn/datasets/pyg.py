"""A graph from PyG's `Data` or `HeteroData`. Its edges are taken as they are."""

from typing import Any

import torch

from quietgnn.datasets.arrays import (
    MASK_FIELDS,
    ONLY,
    choose_target,
    masks_of,
    warn_left_out,
    write_arrays,
)
from quietgnn.datasets.coo import as_ends
from quietgnn.errors import QuietGNNError
from quietgnn.graph.graph import Relation
from quietgnn.graph.writer import GraphWriter

_EDGE_FIELDS = ("edge_index", "adj_t", "adj")


def write_pyg(writer: GraphWriter, data: Any, target: str | None) -> None:
    typed = hasattr(data, "edge_types") and hasattr(data, "node_types")
    stores = {name: data[name] for name in data.node_types} if typed else {"node": data}
    links = {Relation(*own): data[own] for own in data.edge_types} if typed else {ONLY: data}
    labelled = [name for name, store in stores.items() if getattr(store, "y", None) is not None]
    target = choose_target(labelled, target, "y")
    features = {name: getattr(store, "x", None) for name, store in stores.items()}
    counts = {name: getattr(store, "num_nodes", None) for name, store in stores.items()}
    masks = masks_of({name: getattr(stores[target], name, None) for name in MASK_FIELDS})
    edges = {relation: _ends(store, relation, writer) for relation, store in links.items()}
    write_arrays(writer, edges, features, {target: stores[target].y}, masks, counts, False)

    places = {f"'{name}'": store for name, store in stores.items()}
    places |= {str(relation): store for relation, store in links.items() if typed}
    used = {place: {"x", "num_nodes", *_EDGE_FIELDS} for place in places}
    used[f"'{target}'"] |= {"y", *MASK_FIELDS}
    fields: dict[str, Any] = {at: getattr(own, "to_dict", dict)() for at, own in places.items()}
    warn_left_out(writer, fields, used, "x")


def _ends(store: Any, relation: Relation, writer: GraphWriter) -> Any:
    field = next((own for own in _EDGE_FIELDS if getattr(store, own, None) is not None), None)
    if field is None:
        raise QuietGNNError(f"{relation} has neither an edge_index nor an adj_t.")
    if field == "edge_index":
        return store.edge_index
    matrix = getattr(store, field)
    if not isinstance(matrix, torch.Tensor):  # torch_sparse's.
        matrix = matrix.to_torch_sparse_coo_tensor()
    matrix = matrix.detach().cpu().to_sparse_coo().coalesce()
    if (matrix.values() != 1).any():
        writer.warn(f"Left out: the weights in {field} of {relation}. Each entry is one edge.")
    return as_ends(matrix)[:: -1 if field == "adj_t" else 1]

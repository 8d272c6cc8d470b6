"""A graph from PyG's `Data` or `HeteroData`. Its edges are taken as they are."""

from typing import Any

import torch

from quietgnn.datasets.arrays import ONLY, choose_target, warn_left_out, write_arrays
from quietgnn.datasets.coo import as_ends
from quietgnn.datasets.edge_arrays import EdgeFields
from quietgnn.datasets.label_arrays import MASK_FIELDS, masks_of
from quietgnn.errors import QuietGNNError
from quietgnn.graph.graph import Relation
from quietgnn.graph.writer import GraphWriter

_EDGE_FIELDS = ("edge_index", "adj_t", "adj")


def write_pyg(writer: GraphWriter, data: Any, target: str | None, named: EdgeFields) -> None:
    typed = hasattr(data, "edge_types") and hasattr(data, "node_types")
    stores = {name: data[name] for name in data.node_types} if typed else {"node": data}
    links = {Relation(*own): data[own] for own in data.edge_types} if typed else {ONLY: data}
    labelled = [name for name, store in stores.items() if getattr(store, "y", None) is not None]
    labels, masks = None, None
    if target := choose_target(labelled, target, links):
        labels = {target: stores[target].y}
        masks = masks_of({name: getattr(stores[target], name, None) for name in MASK_FIELDS})
    features = {name: getattr(store, "x", None) for name, store in stores.items()}
    counts = {name: getattr(store, "num_nodes", None) for name, store in stores.items()}
    edges = {relation: _ends(store, relation, writer) for relation, store in links.items()}
    of_edges = named.found_in({relation: _fields(own) for relation, own in links.items()})
    write_arrays(writer, edges, features, labels, masks, counts, False, of_edges)

    places = {f"'{name}'": store for name, store in stores.items()}
    places |= {str(relation): store for relation, store in links.items() if typed}
    used = {place: {"x", "num_nodes", *_EDGE_FIELDS, *named.names()} for place in places}
    used.get(f"'{target}'", set()).update({"y", *MASK_FIELDS})
    warn_left_out(writer, {place: _fields(own) for place, own in places.items()}, used, "x")


def _fields(store: Any) -> dict[str, Any]:
    return dict(getattr(store, "to_dict", dict)())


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

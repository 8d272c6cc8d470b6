"""Adds strangers to a graph: nodes for ids that a user asks about, and that the graph lacks.

A stranger has no edges, and features of zeros. A model answers for it as for any other node.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from quietgnn.graph.graph import Adjacency, TypedGraph
from quietgnn.graph.padded import PaddedRows

Strangers = Mapping[str, pa.Array]
"""The distinct ids of each type's strangers, as text."""


def with_strangers(graph: TypedGraph, strangers: Strangers) -> TypedGraph:
    """Return a graph on edges with the `strangers` after each type's own nodes, in their order."""
    counts = {name: len(ids) for name, ids in strangers.items() if len(ids)}
    if not counts:
        return graph
    edges = graph.target.edges
    assert edges is not None and graph.whole is None

    def padded(adjacency: Adjacency, node_type: str) -> Adjacency:
        if node_type not in counts:
            return adjacency
        return adjacency._replace(indptr=np.pad(adjacency.indptr, (0, counts[node_type]), "edge"))

    features, node_times = dict(graph.features), dict(graph.node_times)
    user_ids = dict(graph.user_ids)
    for name, count in counts.items():
        text = "large_string[pyarrow]"
        user_ids[name] = graph.ids(name).astype(text).append(pd.Index(strangers[name], dtype=text))
        if name in features:
            features[name] = PaddedRows(features[name], count)
        if name in node_times:
            node_times[name] = np.pad(node_times[name], (0, count), "minimum")
    known = padded(edges.known, edges.relation.source)
    return replace(
        graph,
        key=f"{graph.key}-strangers",  # The graph's saved partitions do not have them.
        num_nodes={name: count + counts.get(name, 0) for name, count in graph.num_nodes.items()},
        adjacency={r: padded(adjacency, r.target) for r, adjacency in graph.adjacency.items()},
        features=features,
        user_ids=user_ids,
        node_times=node_times,
        target=replace(graph.target, edges=replace(edges, known=known)),
        num_strangers=counts,
    )

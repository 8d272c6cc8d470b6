"""A batch as PyG takes it: one subgraph, with every type and relation, even if empty."""

import re
from collections.abc import Mapping, Sequence
from importlib import import_module
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

from quietgnn.errors import QuietGNNError
from quietgnn.graph.graph import Graph
from quietgnn.sampling.block import Block

EdgeType = tuple[str, str, str]


def import_pyg() -> Any:
    try:
        return import_module("torch_geometric")
    except ImportError as error:
        raise QuietGNNError(
            f"This needs PyG, which failed to load: {error}. Type pip install torch-geometric."
        ) from error


def metadata(graph: Graph) -> tuple[list[str], list[EdgeType]]:
    """In a relation's name, what `to_hetero` cannot take becomes an underscore."""
    relations: list[EdgeType] = []
    for source, name, target in graph.adjacency:
        name = re.sub(r"[^\w -]", "_", name)
        while (source, name, target) in relations:
            name += "2"
        relations.append((source, name, target))
    return list(graph.num_nodes), relations


def inputs(widths: Mapping[str, int], rows: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """With no rows for the types that the batch cannot reach."""
    like = next(iter(rows.values()))
    return {t: rows[t] if t in rows else like.new_zeros(0, n) for t, n in widths.items()}


def edge_indexes(graph: Graph, subgraph: Block) -> dict[EdgeType, Tensor]:
    none = subgraph.sources[graph.target.node_type].new_zeros(2, 0)
    found = {r: torch.stack([x.sources.long(), x.targets()]) for r, x in subgraph.edges.items()}
    named = zip(metadata(graph)[1], graph.adjacency, strict=True)
    return {name: found.get(relation, none) for name, relation in named}


def to_data(graph: Graph, blocks: Sequence[Block], x: Mapping[str, Tensor], y: Tensor) -> Any:
    """`blocks` are a `SubgraphSampler`'s. `y` has a label for each node of the predicted type."""
    pyg, predicted, hops = import_pyg().data, graph.target.node_type, blocks[::-1]
    data = pyg.Data() if graph.homogeneous else pyg.HeteroData()
    for name, rows in x.items():
        nodes = data if graph.homogeneous else data[name]
        nodes.x, nodes.n_id = rows, blocks[0].sources.get(name, y.new_zeros(0, dtype=torch.int64))
        reached = (hops[0].targets, *(block.sources for block in hops))
        nodes.num_sampled_nodes = _growth([len(own.get(name, ())) for own in reached])
        if name == predicted:
            nodes.y, nodes.batch_size = y, len(hops[0].targets[name])
    for r, (key, index) in zip(
        graph.adjacency, edge_indexes(graph, blocks[0]).items(), strict=True
    ):
        edges = data if graph.homogeneous else data[key]
        edges.edge_index = index
        edges.num_sampled_edges = _growth(
            [len(b.edges[r].sources) if r in b.edges else 0 for b in hops]
        )
    return data


def _growth(totals: list[int]) -> list[int]:
    return [after - before for before, after in pairwise([0, *totals])]

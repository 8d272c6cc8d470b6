"""The Python entry points, and what a cache policy from outside the package needs."""

from quietgnn.api.graphs import Graph, from_arrays, from_dgl, from_pandas, from_pyg
from quietgnn.api.runs import Run, train
from quietgnn.cache.knapsack import Offer, fill
from quietgnn.cache.policy import Problem, RowClass, Shelf

__all__ = [
    "Graph",
    "Offer",
    "Problem",
    "RowClass",
    "Run",
    "Shelf",
    "fill",
    "from_arrays",
    "from_dgl",
    "from_pandas",
    "from_pyg",
    "train",
]

"""`parallel=data`: every rank samples the whole graph, and all rows live in shared host memory."""

from typing import Any

import numpy as np

from quietgnn.cache.policy import Contents, RowClass, Shelf
from quietgnn.cache.table import CachedTable, ReplicatedTable, WriteThroughTable
from quietgnn.graph.graph import Graph
from quietgnn.kernels.adam import state_width
from quietgnn.kernels.memory import as_tensor
from quietgnn.models.base import Model
from quietgnn.parallel.algorithm import Runtime
from quietgnn.parallel.minibatch.algorithm import MiniBatch, Sampling
from quietgnn.parallel.minibatch.caching import Caching, choose_contents
from quietgnn.storage.embeddings import Embeddings, initialize
from quietgnn.storage.features import Features
from quietgnn.storage.host import HostTable
from quietgnn.storage.layout import EmbeddingLayout
from quietgnn.storage.shared import shared_zeros
from quietgnn.storage.table import Table


class DataParallel:
    def build(
        self,
        graph: Graph,
        model: Model,
        sampling: Sampling,
        caching: Caching | None,
        sparse_lr: float,
        runtime: Runtime,
    ) -> MiniBatch:
        """Collective."""
        learnable = {name: graph.num_nodes[name] for name in graph.featureless}
        layout = EmbeddingLayout(learnable, model.shape.embedding_dim, runtime.peers.size)
        contents: Contents = {}
        details: dict[str, Any] = {}
        if caching:
            contents, details["cache"] = choose_contents(caching, graph, layout, runtime)

        features = host_features(graph, contents, runtime)
        embeddings = None
        if set(graph.hops(model.shape.layers)[0].sources) & set(learnable):
            seed = sampling.schedule.seed
            embeddings = host_embeddings(layout, contents, seed, sparse_lr, runtime)
        return MiniBatch(graph, model, sampling, features, embeddings, runtime, details)


def host_features(graph: Graph, contents: Contents, runtime: Runtime) -> Features:
    tables: dict[str, Table] = {}
    for name, data in graph.features.items():
        home = HostTable(as_tensor(data), runtime.link, "features")
        cached = contents.get(Shelf(RowClass.FEATURES, name), np.empty(0))
        tables[name] = CachedTable(cached, home) if len(cached) else home
    return Features(tables, runtime.link)


def host_embeddings(
    layout: EmbeddingLayout, contents: Contents, seed: int, lr: float, runtime: Runtime
) -> Embeddings:
    """Collective."""
    peers, link = runtime.peers, runtime.link

    def held_here(row_class: RowClass) -> np.ndarray:
        rows = layout.rows(
            {s.node_type: v for s, v in contents.items() if s.row_class is row_class}
        )
        return rows if row_class.replicated else rows[rows % peers.size == peers.rank]

    home = HostTable(shared_zeros(peers, layout.num_rows, layout.width), link, "embeddings")
    initialize(home.data, layout, seed, peers)
    values: Table = home
    if len(rows := held_here(RowClass.OWNED_EMBEDDINGS)):
        values = WriteThroughTable(rows, home, values)
    if len(rows := held_here(RowClass.EMBEDDINGS)):
        values = ReplicatedTable(rows, home, values, peers)

    moments = shared_zeros(peers, layout.num_rows, state_width(layout.width))
    state_home = HostTable(moments, link, "optimizer")
    rows = held_here(RowClass.OPTIMIZER)
    state = CachedTable(rows, state_home) if len(rows) else state_home
    return Embeddings(layout, home.data, values, state, peers, link, lr)

"""`parallel=data`: every rank samples the whole graph, and all rows live in shared host memory."""

import numpy as np

from quietgnn.kernels.adam import state_width
from quietgnn.kernels.memory import as_tensor
from quietgnn.loader.loader import MiniBatch
from quietgnn.parallel.algorithm import Runtime
from quietgnn.parallel.caching import load_profile, needs_profile, open_cache
from quietgnn.parallel.setup import Setup, Strategy
from quietgnn.store.cache.policy import Contents, RowClass
from quietgnn.store.cache.table import CachedTable, ReplicatedTable, WriteThroughTable
from quietgnn.store.embeddings import Embeddings, initialize
from quietgnn.store.features import Features
from quietgnn.store.host import HostHome, HostTable
from quietgnn.store.layout import EmbeddingLayout
from quietgnn.store.mirror import Mirror
from quietgnn.store.shared import shared_zeros
from quietgnn.store.table import Table


class DataParallel(Strategy):
    def prepare(self, setup: Setup) -> None:
        if needs_profile(setup):
            load_profile(setup)

    def build(self, setup: Setup) -> MiniBatch:
        """Collective."""
        graph, runtime, sampling = setup.graph, setup.runtime, setup.sampling
        learnable = {name: graph.num_nodes[name] for name in setup.read_types(featured=False)}
        layout = EmbeddingLayout(learnable, setup.model.shape.embedding_dim, setup.ranks)
        home = HostHome({t: as_tensor(rows) for t, rows in graph.features.items()}, runtime.bus)
        runtime.bus.pin(home.tables[name] for name in setup.read_types(featured=True))
        cache, contents, details = open_cache(setup, home, layout)
        features = Features(graph.features, home, cache, runtime.bus, runtime.peers)
        embeddings = None
        if learnable:
            seed = sampling.schedule.seed
            embeddings = host_embeddings(layout, contents, seed, setup.sparse_lr, runtime)
        return MiniBatch(graph, setup.model, sampling, features, embeddings, runtime, details)


def host_embeddings(
    layout: EmbeddingLayout, contents: Contents, seed: int, lr: float, runtime: Runtime
) -> Embeddings:
    """Collective."""
    peers, bus = runtime.peers, runtime.bus

    def held_here(row_class: RowClass) -> np.ndarray:
        rows = layout.rows(
            {s.node_type: v for s, v in contents.items() if s.row_class is row_class}
        )
        return rows if row_class.replicated else rows[rows % peers.size == peers.rank]

    home = HostTable(shared_zeros(peers, layout.num_rows, layout.width), bus, "embeddings")
    initialize(home.data, layout, seed, peers)
    values: Table = home
    if len(rows := held_here(RowClass.OWNED_EMBEDDINGS)):
        values = WriteThroughTable(rows, home, values)
    mirror = Mirror(home.data, peers, lambda ids: np.ones(len(ids), bool))
    if len(rows := held_here(RowClass.EMBEDDINGS)):
        values = replicated = ReplicatedTable(rows, home, values, peers)
        mirror = Mirror(home.data, peers, replicated.lacks)

    moments = shared_zeros(peers, layout.num_rows, state_width(layout.width))
    state_home = HostTable(moments, bus, "optimizer")
    rows = held_here(RowClass.OPTIMIZER)
    state = CachedTable(rows, state_home) if len(rows) else state_home
    return Embeddings(layout, mirror, moments, values, state, peers, bus, lr)

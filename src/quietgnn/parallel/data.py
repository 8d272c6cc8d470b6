"""`parallel=data`: every rank samples the whole graph, and reads rows from shared host memory.

On GPUs, a table of features that fits is copied to each, and learned rows that fit are spread over
them.
"""

import numpy as np
import torch
from torch import Tensor

from quietgnn.comm.runtime import Runtime
from quietgnn.graph.partition import Partition
from quietgnn.graph.sparse import LazyRows
from quietgnn.kernels.adam import state_width
from quietgnn.parallel.caching import load_profile, needs_profile
from quietgnn.parallel.memory import could_stay_on_disk, open_tables
from quietgnn.parallel.partitioned import sharded_embeddings
from quietgnn.parallel.sampled import Sampled
from quietgnn.parallel.setup import Setup
from quietgnn.store.base import Store
from quietgnn.store.cache.coherent import ReplicatedCache, WriteThroughCache
from quietgnn.store.cache.fixed import Cache
from quietgnn.store.cache.policy import Contents, EmbeddingLayout, RowClass, ids_by_type
from quietgnn.store.device_routes import make_router
from quietgnn.store.embeddings import Embeddings, Owned
from quietgnn.store.host import HostStore, host_table
from quietgnn.store.initial import InitialRows, shared_zeros
from quietgnn.store.mirror import Mirror
from quietgnn.store.requests import Stripes


class DataParallel(Sampled):
    """The strategy in which ranks split each batch, and read all rows from shared host memory."""

    shares_rows = True

    def prepare(self, setup: Setup) -> None:
        if needs_profile(setup):
            load_profile(setup)

    def table_bytes(self, setup: Setup, rank: int) -> tuple[dict[str, int], int]:
        tables = {name: setup.graph.features[name] for name in setup.read_types(featured=True)}
        dense = {name: x.nbytes for name, x in tables.items() if not isinstance(x, LazyRows)}
        return dense, -(-setup.learned_bytes // setup.ranks)

    def file_bytes(self, setup: Setup, rank: int) -> dict[str, int]:
        tables = {name: setup.graph.features[name] for name in setup.read_types(featured=True)}
        return {
            name: rows.nbytes for name, rows in tables.items() if could_stay_on_disk(setup, rows)
        }

    def features(self, setup: Setup, rank: int) -> Store:
        features = {name: setup.graph.features[name] for name in setup.read_types(featured=True)}
        tables = {name: host_table(rows) for name, rows in features.items()}
        disk = open_tables(setup, features)
        return HostStore(tables, setup.runtime.bus, "features", setup.residents.features, disk=disk)

    def embeddings(self, setup: Setup, cached: Contents) -> Embeddings:
        layout, initial, lr = setup.embedding_layout, setup.initial_rows(), setup.sparse_lr
        if setup.residents.learned:
            stripes = Partition.striped(layout.num_nodes, setup.ranks)
            # Reads from the host are never rounded, and where rows live must change no loss.
            return sharded_embeddings(
                layout, stripes, initial, lr, setup.runtime, resident=True, exact_reads=True
            )
        return host_embeddings(layout, cached, initial, lr, setup.runtime)

    def independent(self, setup: Setup) -> bool:
        """Tell whether no owner takes part in a batch, for learned rows or for a striped cache."""
        return not setup.read_types(featured=False) and not setup.striped


def host_embeddings(
    layout: EmbeddingLayout, cached: Contents, initial: InitialRows, lr: float, runtime: Runtime
) -> Embeddings:
    """Make the learned rows and their optimizer state in shared host memory. Collective.

    `cached` has the rows that the cache policy chose, of which those of embeddings are used here.
    """
    peers, bus = runtime.peers, runtime.bus

    def zero_tables(width: int) -> dict[str, Tensor]:
        counts = layout.num_nodes
        if bus.dry:
            return {name: torch.empty(n, width, device="meta") for name, n in counts.items()}
        return {name: shared_zeros(peers, count, width) for name, count in counts.items()}

    def with_cache(inner: Store, cache_class: type[Cache], row_class: RowClass) -> Store:
        """Wrap `inner` in a cache of the chosen rows of `row_class`, if there are any."""
        held = ids_by_type(cached, row_class)
        if not held:
            return inner
        size = sum(len(ids) * inner.shapes[name].row_bytes for name, ids in held.items())
        cache = cache_class(inner, size)
        if not row_class.replicated:
            held = {name: ids[ids % peers.size == peers.rank] for name, ids in held.items()}
        return cache.set_contents(held, peers)

    tables = zero_tables(layout.width)
    moments = zero_tables(state_width(layout.width))
    if not bus.dry:
        part, parts = peers.machine_ranks.index(peers.rank), len(peers.machine_ranks)
        for name, table in tables.items():  # The ranks of a machine fill its table together.
            initial.fill_table(table, name, part, parts)
        peers.barrier()
    home = HostStore(tables, bus, "embeddings")
    values = with_cache(home, WriteThroughCache, RowClass.OWNED_EMBEDDINGS)
    values = with_cache(Mirror(values, tables), ReplicatedCache, RowClass.EMBEDDINGS)
    state = with_cache(HostStore(moments, bus, "optimizer"), Cache, RowClass.OPTIMIZER)
    stripe = slice(peers.rank, None, peers.size)
    owned = {}
    for name, table in tables.items():
        owned_ids = np.arange(peers.rank, len(table), peers.size)
        owned[name] = Owned(owned_ids, table[stripe], moments[name][stripe])
    router = make_router(Stripes(peers.size), layout.num_nodes, runtime)
    return Embeddings(values, (values, state), router, owned, peers, lr, runtime.wire.codec)

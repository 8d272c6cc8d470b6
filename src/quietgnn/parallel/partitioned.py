"""`parallel=partitioned`: a rank owns its part's rows, and draws its seeds from its part."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from quietgnn.comm.runtime import Runtime
from quietgnn.comm.wire.codecs import PLAIN
from quietgnn.graph.absent import AbsentRows
from quietgnn.graph.partition import Partition, load_partition
from quietgnn.graph.shards import Shard, load_shard
from quietgnn.kernels import memory
from quietgnn.kernels.adam import state_width
from quietgnn.kernels.ids import count_by
from quietgnn.parallel.caching import load_profile, needs_profile
from quietgnn.parallel.memory import could_stay_on_disk, open_tables
from quietgnn.parallel.sampled import Sampled
from quietgnn.parallel.setup import Setup
from quietgnn.sampling.mixing import mixed_owners
from quietgnn.store.base import Store
from quietgnn.store.cache.policy import Contents, EmbeddingLayout
from quietgnn.store.device_routes import make_router
from quietgnn.store.disk import DiskTables
from quietgnn.store.embeddings import Embeddings, Owned
from quietgnn.store.host import HostStore, host_table
from quietgnn.store.initial import InitialRows
from quietgnn.store.local import LocalStore
from quietgnn.store.own_rows import OwnRows
from quietgnn.store.shards import ShardStore


@dataclass(frozen=True)
class Partitioned(Sampled):
    """The strategy in which each rank owns one part of the graph, and fetches the other rows."""

    partitioner: str = "auto"
    pushdown: bool = False

    def partitioning(self, ranks: int) -> tuple[int, str]:
        return ranks, self.partitioner

    def partition(self, setup: Setup) -> Partition:
        """Return the graph's partition into one part for each rank, which is made once and kept."""
        graph, runtime = setup.graph, setup.runtime
        partitioner = setup.find_partitioner(self.partitioner)
        partition = load_partition(
            graph.plain, setup.ranks, partitioner, runtime.work_dir, runtime.console
        )
        return partition.with_tables(graph.stored_types)

    def scheduled(self, setup: Setup) -> Setup:
        """Return the setup in which each rank draws its seeds from its own part. Collective."""
        partition = self.partition(setup)
        partition.agree(setup.runtime.peers)
        return self._with_own_seeds(setup, partition)

    def _with_own_seeds(self, setup: Setup, partition: Partition) -> Setup:
        """Give each seed to its owner, but for those that mix the classes for local steps."""
        sampling = setup.sampling.partitioned(partition.owners)
        setup, owners = replace(setup, sampling=sampling), sampling.schedule.owners
        if owners is None or not setup.mix_classes or setup.exchange_period == 1:
            return setup
        owners = mixed_owners(owners, sampling.seeds, setup.graph.target, setup.ranks)
        return replace(setup, sampling=sampling.rescheduled(owners=owners))

    def prepare(self, setup: Setup) -> None:
        setup = self.scheduled(setup)
        for rank in range(setup.ranks):
            if setup.graph.stored_types:  # Each job takes its sums afresh, from these shards.
                feature_shards(setup.plain, self.summed_shards(setup, rank))
            else:
                self.features(setup, rank)
            if needs_profile(setup):
                load_profile(setup, rank)

    def shards(self, setup: Setup, rank: int) -> list[Shard]:
        partition, sampling = self.partition(setup), setup.sampling
        shards = [Shard(t, partition.members(t, rank)) for t in setup.read_types(featured=True)]
        if setup.graph.samples or sampling.schedule.owners is None:
            return shards
        # No row travels during training, so a rank also has those of the seeds that it was dealt.
        seeds = sampling.seeds[sampling.schedule.owners[sampling.seeds] == rank]
        dealt = seeds[partition.owners[setup.graph.target.node_type][seeds] != rank]
        return [
            Shard(name, np.union1d(ids, dealt) if len(dealt) else ids) for name, ids, _ in shards
        ]

    def summed_shards(self, setup: Setup, rank: int) -> list[Shard]:
        """Return the feature rows from which `rank` takes its share of the stored sums."""
        return Partitioned.shards(self, setup.plain, rank)

    def table_bytes(self, setup: Setup, rank: int) -> tuple[dict[str, int], int]:
        shard_bytes = {}
        for shard in self.shards(setup, rank):
            table = setup.graph.features[shard.node_type]
            shard_bytes[shard.node_type] = len(shard.ids) * table.shape[1] * table.itemsize
        owners, learned = self.partition(setup).owners, setup.embedding_layout.num_nodes
        if not any(learned.values()):
            return shard_bytes, 0
        most_rows = np.max(sum(count_by(owners[name], setup.ranks) for name in learned))
        return shard_bytes, int(most_rows) * setup.learned_bytes // sum(learned.values())

    def file_bytes(self, setup: Setup, rank: int) -> dict[str, int]:
        shard_bytes, _ = self.table_bytes(setup, rank)
        tables = setup.graph.features
        return {
            name: size
            for name, size in shard_bytes.items()
            if could_stay_on_disk(setup, tables[name])
        }

    def features(self, setup: Setup, rank: int) -> Store:
        partition, runtime = self.partition(setup), setup.runtime
        if not setup.graph.samples:
            held = self.shards(setup, rank)
            rows = {shard.node_type: _shard_rows(setup, shard) for shard in held}
            tables = {name: host_table(shard_rows) for name, shard_rows in rows.items()}
            ids = {shard.node_type: shard.ids for shard in held}
            return OwnRows(
                tables, ids, runtime.bus, setup.residents.features, open_tables(setup, rows)
            )
        shards, on_device, disk = feature_shards(setup, self.shards(setup, rank))
        router = None  # The host must know the rows that are asked of it, to read them from disk.
        if setup.memory_cache is None:
            num_nodes = {name: setup.graph.num_nodes[name] for name in shards}
            router = make_router(partition, num_nodes, runtime)
        return ShardStore(
            shards,
            partition,
            rank,
            runtime.bus,
            "features",
            runtime.wire.codec,
            tables=setup.graph.features,
            on_device=on_device,
            disk=disk,
            router=router,
        )

    def embeddings(self, setup: Setup, cached: Contents) -> Embeddings:
        layout, initial, lr = setup.embedding_layout, setup.initial_rows(), setup.sparse_lr
        resident = setup.residents.learned
        return sharded_embeddings(
            layout, self.partition(setup), initial, lr, setup.runtime, resident
        )

    def independent(self, setup: Setup) -> bool:
        """Tell whether no owner reads its disk for the other ranks' batches."""
        return setup.memory_cache is None

    def describe(self, setup: Setup) -> dict[str, Any]:
        """Return how many nodes of each type, and how many training seeds, each rank owns."""
        owners = self.partition(setup).owners
        sampling = setup.sampling
        assert sampling.schedule.owners is not None
        seed_counts = count_by(sampling.schedule.owners, setup.ranks, sampling.seeds)
        node_types = setup.graph.plain.num_nodes
        node_counts = {name: count_by(owners[name], setup.ranks).tolist() for name in node_types}
        return {"partition": {"nodes": node_counts, "training_nodes": seed_counts.tolist()}}


def _shard_rows(setup: Setup, shard: Shard) -> np.ndarray | AbsentRows:
    """Return a shard's rows, or in a dry run their shape."""
    features = setup.graph.features[shard.node_type]
    if setup.runtime.bus.dry:
        return AbsentRows((len(shard.ids), features.shape[1]), features.dtype)
    return load_shard(setup.graph, shard, setup.runtime.work_dir)


def feature_shards(
    setup: Setup, shards: Sequence[Shard]
) -> tuple[dict[str, Tensor], dict[str, Tensor], DiskTables | None]:
    """Return a rank's feature shards by type, copies of those on the device, and those on disk.

    Each shard is a file of its own, so that a rank reads no other rank's pages. A dry run gets meta
    tensors of their shapes.
    """
    graph, runtime = setup.graph, setup.runtime
    tables, files = {}, {}
    for shard in shards:
        name, rows = shard.node_type, _shard_rows(setup, shard)
        if isinstance(rows, AbsentRows):
            tables[name] = memory.meta_rows(*rows.shape, rows.dtype)
        else:
            tables[name] = memory.as_tensor(rows)
        if could_stay_on_disk(setup, graph.features[name]):
            files[name] = rows
    residents, disk = setup.residents.features, open_tables(setup, files)
    if not runtime.bus.dry:
        elsewhere = {*residents, *(disk.shapes if disk else ())}
        on_host = [table for name, table in tables.items() if name not in elsewhere]
        runtime.bus.pin(on_host, copies=len(runtime.peers.machine_ranks))
    return tables, {name: runtime.bus.keep(tables[name], "features") for name in residents}, disk


def sharded_embeddings(
    layout: EmbeddingLayout,
    partition: Partition,
    initial: InitialRows,
    lr: float,
    runtime: Runtime,
    resident: bool = False,
    exact_reads: bool = False,
) -> Embeddings:
    """Make the learned rows of this rank's part, and their optimizer state. Collective.

    If `resident`, both live on the device. Otherwise they live in host memory, and whichever side
    receives their gradients updates them: the device under NCCL, and else the host. With
    `exact_reads`, the wire's codec rounds only the gradients.
    """
    peers, bus, codec = runtime.peers, runtime.bus, runtime.wire.codec
    zeros = partial(torch.empty, device="meta") if bus.dry else memory.paged_zeros
    width = layout.width
    owned = {}
    for name, num_nodes in layout.num_nodes.items():
        ids = partition.members(name, peers.rank)
        owned[name] = Owned(ids, zeros(len(ids), width), zeros(len(ids), state_width(width)))
        if not bus.dry:
            initial.fill_shard(owned[name].values, ids, name, num_nodes)
    shards = {name: rows.values for name, rows in owned.items()}
    moments = {name: rows.state for name, rows in owned.items()}

    updated: tuple[Store, Store]
    if peers.nccl and not resident:
        pinned = partial(HostStore, copies=len(peers.machine_ranks))
        updated = pinned(shards, bus, "embeddings"), pinned(moments, bus, "optimizer")
    else:
        values = LocalStore(shards, bus, "embeddings", resident)
        updated = values, LocalStore(moments, bus, "optimizer", resident)
        shards = values.current
    router = make_router(partition, layout.num_nodes, runtime)
    read: Store = updated[0]  # A lone rank reads the rows on its device as it updates them.
    if peers.size > 1 or not resident:
        on_device = shards if resident else None
        read_codec = PLAIN if exact_reads else codec
        read = ShardStore(
            shards,
            partition,
            peers.rank,
            bus,
            "embeddings",
            read_codec,
            on_device=on_device,
            router=router,
        )
    on_host = not (resident or peers.nccl)
    return Embeddings(read, updated, router, owned, peers, lr, codec, on_host)

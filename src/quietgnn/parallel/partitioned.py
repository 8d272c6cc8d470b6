"""`parallel=partitioned`: a rank owns its part's rows, and draws its seeds from its part."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from quietgnn.comm.peers import Peers
from quietgnn.graph.partition import Partition, load_partition
from quietgnn.graph.shards import load_shard
from quietgnn.kernels.memory import as_tensor
from quietgnn.loader.loader import MiniBatch
from quietgnn.parallel.caching import load_profile, needs_profile, open_cache
from quietgnn.parallel.setup import Setup, Strategy
from quietgnn.store.features import Features
from quietgnn.store.home import Home
from quietgnn.store.sharded import ShardedHome
from quietgnn.store.sharded_embeddings import ShardedEmbeddings, initial_shard


@dataclass(frozen=True)
class Partitioned(Strategy):
    partitioner: str = "metis"
    pushdown: bool = False

    def prepare(self, setup: Setup) -> None:
        setup, partition = self.partitioned(setup)
        for rank in range(setup.ranks):
            self.feature_home(setup, partition, rank)
            if needs_profile(setup):
                load_profile(setup, rank)

    def build(self, setup: Setup) -> MiniBatch:
        """Collective."""
        setup, partition = self.partitioned(setup)
        graph, runtime, peers = setup.graph, setup.runtime, setup.runtime.peers
        partition.agree(peers)
        home = self.feature_home(setup, partition, peers.rank)
        cache, ahead = open_cache(setup, home), peers.branch()
        features = Features(graph.features, home, cache.features, runtime.bus, ahead, self.pushdown)
        embeddings = self._embeddings(setup, partition, ahead)
        details = cache.details | self.describe(setup, partition)
        return MiniBatch(graph, setup.model, setup.sampling, features, embeddings, runtime, details)

    def feature_home(self, setup: Setup, partition: Partition, rank: int) -> Home:
        """It sends nothing."""
        graph, runtime = setup.graph, setup.runtime
        shards = {
            name: as_tensor(
                load_shard(graph, name, partition.members(name, rank), runtime.work_dir)
            )
            for name in setup.read_types(featured=True)
        }
        runtime.bus.pin(shards.values(), copies=len(runtime.peers.neighbors))
        return ShardedHome(shards, partition, rank, runtime.bus, "features")

    def describe(self, setup: Setup, partition: Partition) -> dict[str, Any]:
        """For the summary. Collective."""
        graph, owners = setup.graph, partition.owners
        training = owners[graph.target.node_type][graph.split.train]
        count = partial(np.bincount, minlength=setup.ranks)
        nodes = {name: count(own).tolist() for name, own in owners.items()}
        return {"partition": {"nodes": nodes, "training_nodes": count(training).tolist()}}

    def partitioned(self, setup: Setup) -> tuple[Setup, Partition]:
        graph, runtime = setup.graph, setup.runtime
        partition = load_partition(
            graph, setup.ranks, self.partitioner, runtime.work_dir, runtime.console
        )
        schedule = replace(setup.sampling.schedule, owners=partition.owners[graph.target.node_type])
        return replace(setup, sampling=replace(setup.sampling, schedule=schedule)), partition

    def _embeddings(
        self, setup: Setup, partition: Partition, ahead: Peers
    ) -> ShardedEmbeddings | None:
        peers, width = setup.runtime.peers, setup.model.shape.embedding_dim
        seed, counts = setup.sampling.schedule.seed, setup.graph.num_nodes
        shards = {
            name: initial_shard(
                name, partition.members(name, peers.rank), counts[name], width, seed
            )
            for name in setup.read_types(featured=False)
        }
        if not shards:
            return None
        home = ShardedHome(shards, partition, peers.rank, setup.runtime.bus, "embeddings")
        return ShardedEmbeddings(home, peers, ahead, setup.sparse_lr, self.pushdown)

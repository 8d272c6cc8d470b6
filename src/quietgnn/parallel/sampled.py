"""What the mini-batch strategies share. Each says where rows live, and who takes which seeds."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from torch import Tensor

from quietgnn.graph.partition import Partition
from quietgnn.graph.stored import StoredGraph
from quietgnn.loader.extras import Extras
from quietgnn.loader.loader import BatchLoader, SampledBatch
from quietgnn.models.network import Network
from quietgnn.options import Choices
from quietgnn.parallel.algorithm import Algorithm
from quietgnn.parallel.caching import open_cache
from quietgnn.parallel.memory import (
    Machine,
    open_memory_cache,
    require_room_for_learned_rows,
    within_memory,
)
from quietgnn.parallel.residence import choose_residents
from quietgnn.parallel.setup import Setup, Strategy
from quietgnn.parallel.stored.share import RankShare
from quietgnn.parallel.stored.tables import TableFiller, fill_tables
from quietgnn.storage.capacity import available_memory
from quietgnn.store.base import Store
from quietgnn.store.cache.budget import Budget
from quietgnn.store.cache.policy import Contents
from quietgnn.store.cache.striped import Striped
from quietgnn.store.disk import DiskBacked
from quietgnn.store.embeddings import Embeddings
from quietgnn.units import format_bytes


class Sampled(Strategy):
    """The base of the strategies that train on sampled mini-batches."""

    shares_rows: ClassVar[bool] = False
    """Whether all ranks read the same tables, so that one choice fills all their caches."""
    pushdown: bool = False
    """Whether owners send the means of their rows to the first layer, in place of the rows."""

    @property
    def samples_on_device(self) -> bool:
        """True without push-down, which is decided on the host from the sampled edges."""
        return not self.pushdown

    def refusals(self, choices: Choices) -> Iterator[str]:
        if choices.classes["cache"] is Striped and not self.shares_rows:
            yield (
                f"{choices.typed('parallel')} has spread the rows over the ranks already, so "
                f"{choices.typed('cache')} would spare none of them the link. Type parallel=data, "
                "or cache=lookahead."
            )

    def partition(self, setup: Setup) -> Partition | None:
        """Return the owners of the feature rows, or None if all ranks read the same tables."""
        return None

    def held_rows(self, setup: Setup, rank: int) -> dict[str, np.ndarray]:
        """Return the nodes whose rows `rank` has, for each table of which it has a shard."""
        shards = [] if self.shares_rows else self.shards(setup, rank)
        return {shard.node_type: shard.ids for shard in shards}

    def scheduled(self, setup: Setup) -> Setup:
        """Return the setup with this strategy's division of the seeds among the ranks."""
        return setup

    @abstractmethod
    def table_bytes(self, setup: Setup, rank: int) -> tuple[dict[str, int], int]:
        """Return what could live on the device of `rank`, in bytes.

        That is each type's features, and the largest of the ranks' shares of the learned rows.
        """

    def placed(self, setup: Setup, rank: int, free_bytes: int | None) -> Setup:
        """Return the setup with the tables that live on a GPU which has `free_bytes`.

        A cache of a given size keeps its room. One of automatic size gives up what the tables take.
        """
        if setup.rows_on == "host":
            return setup
        caching, spare_bytes, budget = setup.caching, free_bytes, None
        if caching and free_bytes is not None:
            budget = caching.budget.resolve(setup.stored_bytes, free_bytes)
            if not caching.budget.automatic:
                spare_bytes = free_bytes - min(budget, setup.cacheable_bytes)
        residents = choose_residents(*self.table_bytes(setup, rank), spare_bytes)
        if caching and budget is not None and caching.budget.automatic:
            caching = replace(caching, budget=Budget(budget - residents.size))
        return replace(setup, residents=residents, caching=caching)

    def file_bytes(self, setup: Setup, rank: int) -> dict[str, int]:
        """Return the size of each type's features that `rank` reads, if they may stay on disk."""
        return {}

    def machine(
        self, setup: Setup, file_bytes: Sequence[Mapping[str, int]], available: int, has_gpus: bool
    ) -> Machine:
        """Describe a machine whose ranks have these `file_bytes`, and `available` memory."""
        sizes = [
            sum(size for name, size in by_type.items() if name not in setup.residents.features)
            for by_type in file_bytes
        ]
        return Machine(
            len(sizes), sizes[0] if self.shares_rows else sum(sizes), available, has_gpus
        )

    def _within_memory(self, setup: Setup) -> Setup:
        """Return the setup with the features on disk, if any machine lacks room. Collective."""
        peers, has_gpus = setup.runtime.peers, not setup.runtime.bus.in_place
        local = self.file_bytes(setup, peers.rank), available_memory()
        file_bytes, available = zip(*peers.share(local), strict=True)
        machines = [
            self.machine(setup, [file_bytes[rank] for rank in ranks], min(available), has_gpus)
            for ranks in peers.machines
        ]
        fullest = max(machines, key=lambda machine: (machine.feature_bytes, machine.ranks))
        return within_memory(setup, fullest, self.shares_rows)

    @abstractmethod
    def features(self, setup: Setup, rank: int) -> Store:
        """Return the home of the feature rows, as `rank` sees it. This sends nothing."""

    @abstractmethod
    def embeddings(self, setup: Setup, cached: Contents) -> Embeddings:
        """Make the learned rows. `cached` has the rows that the cache policy chose. Collective."""

    def independent(self, setup: Setup) -> bool:
        """Tell whether the bytes that a rank's batch moves are independent of the other ranks'."""
        return False

    def describe(self, setup: Setup) -> dict[str, Any]:
        """Return this strategy's entries in the summary. Collective."""
        return {}

    def loader(
        self, setup: Setup, extras: Extras, chosen: Contents | None = None
    ) -> tuple[BatchLoader, dict[str, Any]]:
        """Return this rank's loader, and the summary's entries about its cache. Collective.

        Args:
            setup: A setup that `scheduled` has returned.
            extras: What the model asks of the loader.
            chosen: The cache's rows, if they have been chosen already.
        """
        peers, bus = setup.runtime.peers, setup.runtime.bus
        details: dict[str, Any] = {}
        if not bus.in_place:
            # All ranks go by the fullest card, and so agree on the tables that they share.
            sizes = [size for size in peers.share(bus.free_bytes()) if size is not None]
            setup = self.placed(setup, peers.rank, min(sizes, default=None))
            details["rows_on_device"] = _report(setup)
        if not bus.dry:  # A dry run is told what its machines would decide.
            require_room_for_learned_rows(setup)
            setup = self._within_memory(setup)
        home = self.features(setup, peers.rank)
        if setup.memory_cache:
            peers.ledger.add_purposes("disk", "features")
            extras = extras._replace(sums=None)  # The disk would stand idle while they are taken.
        if isinstance(home, DiskBacked) and home.disk:
            shards = None if self.shares_rows else self.held_rows(setup, peers.rank)
            details["disk"] = open_memory_cache(setup, home.disk, shards)
        peers.barrier()  # This notices a rank that could not open its rows, as a new group cannot.
        features, contents, cache_details = open_cache(setup, home, self.shares_rows, chosen)
        embeddings = self.embeddings(setup, contents) if setup.read_types(featured=False) else None
        loader = BatchLoader(
            setup.sampling,
            features,
            embeddings,
            setup.runtime,
            extras,
            setup.prefetch,
            self.pushdown,
        )
        return loader, details | cache_details

    def build(self, setup: Setup, model: Network) -> Algorithm:
        def forward(batch: SampledBatch, hidden: bool) -> Tensor:
            with setup.runtime.timers.phase("forward"):
                outputs = model.outputs(batch.blocks, batch.rows, batch.key, batch.sums)
                return outputs.hidden if hidden else outputs.logits

        setup = self.scheduled(setup)
        stored = {}
        if isinstance(setup.graph, StoredGraph):
            filler = TableFiller(
                RankShare(setup, self.partition(setup)), setup.graph, model.extras()
            )
            graph, stored["stored"] = fill_tables(
                filler, self.held_rows(setup, setup.runtime.peers.rank)
            )
            model.read_stored(graph)
            setup = replace(setup, graph=graph)
        loader, details = self.loader(setup, model.extras())
        details |= self.describe(setup) | stored
        peers, statistics = setup.runtime.peers, model.running_statistics()
        return Algorithm(
            loader, model, forward, peers, details, model.head, statistics, setup.exchange_period
        )


def _report(setup: Setup) -> dict[str, Any]:
    """Print which tables live on the device, and return them for the summary."""
    features, learned, size = setup.residents
    names = [f"the features of {name}" for name in features]
    if learned:
        names.append("the learned rows")
    if names:
        setup.runtime.console.say(f"On the device ({format_bytes(size)}): {', '.join(names)}")
    return {"features": list(features), "learned": learned, "bytes": size}

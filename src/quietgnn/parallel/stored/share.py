"""One rank's share of the pass: the nodes that it computes, and its way to the other rows."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from quietgnn.comm.bus import Bus
from quietgnn.comm.peers import Peers
from quietgnn.comm.wire.codecs import Codec
from quietgnn.graph.absent import AbsentRows
from quietgnn.graph.disk import row_chunks
from quietgnn.graph.graph import TypedGraph
from quietgnn.graph.partition import Partition
from quietgnn.graph.row_files import RowFile, RowLayout, mapped_file
from quietgnn.graph.shards import Shard, load_shard
from quietgnn.graph.sparse import FeatureRows
from quietgnn.kernels.memory import HOST
from quietgnn.kernels.rows import Rows
from quietgnn.parallel.setup import Setup
from quietgnn.parallel.stored.files import mapped_zeros
from quietgnn.storage import spill
from quietgnn.storage.capacity import available_memory
from quietgnn.store.base import Access, Requests, Store
from quietgnn.store.disk import DiskTables
from quietgnn.store.host import HostStore, host_table
from quietgnn.store.shards import ShardStore


class Input(NamedTuple):
    """A table that the pass reads."""

    node_type: str
    rows: FeatureRows
    """This rank's shard, or all rows if the ranks share them."""
    whole: FeatureRows
    """All rows, or their shape alone. A dry run reads them to learn how well they compress."""


@dataclass
class RankShare:
    """A rank's nodes and tables. The pass runs on the host, and has a ledger of its own.

    On a partitioned graph a rank computes the nodes that it owns, into tables of its own. Otherwise
    each machine's ranks divide all nodes among them, and write into tables that they share. In a
    dry run the tables have only shapes.
    """

    setup: Setup
    partition: Partition | None
    _nodes: dict[str, np.ndarray] = field(default_factory=dict)
    _features: dict[str, Input] = field(default_factory=dict)

    def __post_init__(self) -> None:
        runtime = self.setup.runtime
        self.graph: TypedGraph = self.setup.graph.plain
        self.peers: Peers = runtime.peers.uncounted()
        self.dry = runtime.bus.dry
        self.bus = Bus(HOST, self.peers.ledger, dry=self.dry)
        self._machine = runtime.peers.machine_ranks
        self._sharers = Peers() if self.partition else runtime.peers

    def nodes(self, node_type: str) -> np.ndarray:
        """Return the ascending nodes of a type that this rank computes."""
        if node_type not in self._nodes:
            if self.partition:
                self._nodes[node_type] = self.partition.members(node_type, self.peers.rank)
            else:
                count = self.graph.num_nodes[node_type]
                self._nodes[node_type] = spill.arange(count)[self._own_range(count)]
        return self._nodes[node_type]

    def _own_range(self, num_rows: int) -> slice:
        """Return this rank's range in a table: all of a shard, or its part of a shared table."""
        if self.partition:
            return slice(0, num_rows)
        part, parts = self._machine.index(self.peers.rank), len(self._machine)
        return slice(num_rows * part // parts, num_rows * (part + 1) // parts)

    def own(self, table: FeatureRows) -> np.ndarray:
        """Return the rows of a table from `zeros` that this rank writes."""
        assert isinstance(table, np.ndarray)
        return table[self._own_range(len(table))]

    def own_chunks(self, table: FeatureRows) -> Iterator[np.ndarray]:
        """Yield this rank's rows of a table, in chunks that are views of it unless it is sparse.

        A dry run has no rows.
        """
        if self.dry:
            return
        rows = self._own_range(len(table))
        for chunk in row_chunks(rows.stop - rows.start, table.shape[1]):
            yield table[rows.start + chunk.start : rows.start + chunk.stop]

    def zeros(
        self, node_type: str, width: int, dtype: np.dtype, rows: int | None = None
    ) -> FeatureRows:
        """Return a new table for a type's nodes, or one of so many `rows`. Collective."""
        if rows is None:
            rows = len(self.nodes(node_type)) if self.partition else self.graph.num_nodes[node_type]
        if self.dry:
            return AbsentRows((rows, width), dtype)
        return mapped_zeros((rows, width), dtype, self.setup.runtime.spill_dir, self._sharers)

    def wait_for_writers(self) -> None:
        """Return once all that share this rank's tables have written their rows. Collective."""
        self._sharers.barrier()

    def features(self, node_type: str) -> Input:
        """Return a type's features as an input. A shard is loaded only once."""
        if node_type not in self._features:
            self._features[node_type] = self._load_features(node_type)
        return self._features[node_type]

    def _load_features(self, node_type: str) -> Input:
        rows = whole = self.graph.features[node_type]
        if self.partition and self.dry:
            rows = AbsentRows((len(self.nodes(node_type)), whole.shape[1]), whole.dtype)
        elif self.partition:
            shard = Shard(node_type, self.nodes(node_type))
            rows = load_shard(self.graph, shard, self.setup.runtime.work_dir)
        return Input(node_type, rows, whole)

    def open(self, inputs: Mapping[str, Input], codec: Codec) -> Store:
        """Return a home that serves any rows of the named `inputs`."""
        tables = {name: host_table(table.rows) for name, table in inputs.items()}
        disk = self._on_disk({name: table.rows for name, table in inputs.items()})
        if self.partition is None:
            return HostStore(tables, self.bus, "features", disk=disk)
        shards = {name: table for name, table in tables.items() if isinstance(table, Tensor)}
        partition = self.partition.with_tables({name: x.node_type for name, x in inputs.items()})
        whole = {name: table.whole for name, table in inputs.items()}
        return ShardStore(
            shards, partition, self.peers.rank, self.bus, "features", codec, whole, disk=disk
        )

    def _on_disk(self, tables: Mapping[str, FeatureRows]) -> DiskTables | None:
        """Open the tables' files for direct reads, if the tables exceed the machine's budget."""
        size = sum(rows.nbytes for rows in tables.values())
        size *= len(self._machine) if self.partition else 1
        budget = self.setup.disk_budget
        if size <= (available_memory() // 2 if budget.automatic else budget.resolve(size)):
            return None
        files: dict[str, RowLayout] = {}
        for name, rows in tables.items():
            if (mapped := mapped_file(rows)) is not None:
                files[name] = RowLayout(rows.shape, rows.dtype) if self.dry else RowFile(mapped)
            elif isinstance(rows, AbsentRows):
                files[name] = RowLayout(rows.shape, rows.dtype)
        return DiskTables(files, {name: len(tables[name]) for name in files}, self.bus)

    def fetch(self, store: Store, requests: Requests) -> dict[str, Rows]:
        """Return the requested rows. A dry run counts their bytes, and returns none. Collective."""
        plan = store.plan(requests, Access.READ, self.peers)
        if self.dry:
            self.peers.ledger.merge(plan.traffic())
            return {}
        return store.fetch(plan, self.peers)

    def most(self, count: int) -> int:
        """Return the largest `count` of the ranks that fetch from each other. Collective."""
        return max(self.peers.swap_counts([count] * self.peers.size)) if self.partition else count

    def from_all(self, values: np.ndarray) -> np.ndarray:
        """Return every rank's `values`, stacked in order of rank. Collective."""
        ones = [1] * self.peers.size
        copies = torch.from_numpy(np.stack([values] * self.peers.size))
        return self.peers.all_to_all(copies, ones, ones, "control").numpy()

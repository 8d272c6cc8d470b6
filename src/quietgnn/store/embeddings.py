"""Learnable rows, trained by owner-routed lazy Adam.

Any rank reads any row. Gradients go to the row's owner, which sums them and takes one Adam
step, so W ranks update exactly the rows that one rank with the whole batch would.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from quietgnn.comm.bus import Bus
from quietgnn.comm.peers import Peers
from quietgnn.kernels.adam import adam_step
from quietgnn.kernels.aggregate import aggregate, gather
from quietgnn.kernels.edges import Edges
from quietgnn.kernels.ids import group_by, id_dtype, relabel
from quietgnn.kernels.rows import Rows
from quietgnn.sampling.block import Block
from quietgnn.store.initial import initial_chunks
from quietgnn.store.layout import EmbeddingLayout
from quietgnn.store.mirror import Mirror
from quietgnn.store.table import Lookup, Owned, Table


def initialize(data: Tensor, layout: EmbeddingLayout, seed: int, peers: Peers) -> None:
    """The ranks of each machine fill its table together. Collective."""
    here = peers.neighbors
    for name, count in layout.num_nodes.items():
        chunks = list(initial_chunks(name, count, layout.width, seed))
        for chunk, make in chunks[here.index(peers.rank) :: len(here)]:
            data[layout.starts[name] :][chunk] = make()
    peers.barrier()


@dataclass(frozen=True)
class EmbeddingPlan:
    block: Block
    counts: Mapping[str, int]
    """How many of `ids` each type has."""
    ids: np.ndarray
    lookup: Lookup
    kept: np.ndarray
    """Positions in `ids` of the rows that this rank owns."""
    sent: np.ndarray
    """Positions of the others, by owner."""
    sending: list[int]


@dataclass
class Embeddings:
    layout: EmbeddingLayout
    mirror: Mirror
    """Has the shared host table behind `values`."""
    moments: Tensor
    """The host table behind `state`."""
    values: Table
    state: Table
    peers: Peers
    bus: Bus
    lr: float

    def __post_init__(self) -> None:
        self._scratch = np.zeros(self.layout.num_rows // self.peers.size, np.int32)

    def plan(self, block: Block) -> EmbeddingPlan:
        nodes = {name: ids for name, ids in block.sources.items() if name in self.layout.starts}
        ids = self.layout.rows(nodes)
        offsets, order = group_by(ids % self.peers.size, self.peers.size)
        start, stop = offsets[self.peers.rank : self.peers.rank + 2]
        sending = np.diff(offsets).tolist()
        sending[self.peers.rank] = 0
        sent = np.concatenate([order[:start], order[stop:]])
        counts = {name: len(part) for name, part in nodes.items()}
        lookup = self.values.plan(ids)
        return EmbeddingPlan(block, counts, ids, lookup, order[start:stop], sent, sending)

    def fetch(self, plan: EmbeddingPlan) -> dict[str, Rows]:
        buffers = self.values.fetch(plan.lookup)
        parts = self.bus.send_index(plan.lookup.index).split(list(plan.counts.values()))
        return {
            name: Rows(buffers, index).learnable()
            for name, index in zip(plan.counts, parts, strict=True)
        }

    def push(self, plan: EmbeddingPlan, rows: Mapping[str, Rows]) -> None:
        """Apply the gradients that reached the fetched `rows`. Collective."""
        local = Rows.of(*(rows[name].gradient() for name in plan.counts))
        ids, gradients = (plan.ids, local) if self.peers.size == 1 else self._route(plan, local)

        tables = (self.values, self.state)
        lookups = [table.plan(ids) for table in tables]
        values, state = (
            Rows(table.fetch(lookup), self.bus.send_index(lookup.index))
            for table, lookup in zip(tables, lookups, strict=True)
        )
        adam_step(values, state, gradients, self.lr)
        for table, lookup, changed in zip(tables, lookups, (values, state), strict=True):
            table.write(lookup, changed.buffers)
        if self.peers.size > 1:
            self.bus.synchronize()  # The device writes to pinned tables in its own time.
        self.mirror.publish(ids)
        self.peers.barrier()  # Nobody reads the next batch until every owner has written.

    def _route(self, plan: EmbeddingPlan, local: Rows) -> tuple[np.ndarray, Rows]:
        """The rows of this rank's that any rank read, and the sum of their gradients."""
        peers = self.peers
        # This exchange also tells an owner that every rank has finished reading.
        counts = (plan.sending, peers.swap_counts(plan.sending))
        sent_ids = torch.from_numpy(plan.ids[plan.sent].astype(id_dtype(self.layout.num_rows)))
        arrived_ids = peers.all_to_all(sent_ids, *counts, "ids").numpy()
        outgoing = gather(replace(local, index=self.bus.send_index(plan.sent)))
        arrived = peers.all_to_all(outgoing, *counts, "gradients")

        ids = np.concatenate([plan.ids[plan.kept], arrived_ids])
        distinct, numbers = relabel(ids // peers.size, self._scratch)
        offsets, order = group_by(numbers.astype(np.int64), len(distinct))
        positions = np.concatenate([plan.kept, len(local) + np.arange(len(arrived))])
        repeats = Edges(
            self.bus.send_index(offsets),
            self.bus.send_index(positions[order]),
            torch.ones(len(ids), device=self.bus.device),
        )
        summed = aggregate(Rows.of(*local.buffers, arrived), repeats)
        return distinct * peers.size + peers.rank, Rows.of(summed)

    def owned(self) -> dict[str, Owned]:
        self.values.flush()
        self.state.flush()
        self.bus.synchronize()
        owned, rank, size = {}, self.peers.rank, self.peers.size
        for name, count in self.layout.num_nodes.items():
            rows = slice(self.layout.starts[name] + rank, self.layout.starts[name] + count, size)
            owned[name] = Owned(
                np.arange(rank, count, size), self.mirror.data[rows], self.moments[rows]
            )
        return owned

    @contextmanager
    def rewriting(self) -> Iterator[dict[str, Owned]]:
        """Collective."""
        self.peers.barrier()
        yield self.owned()
        self.mirror.publish_all()
        self.peers.barrier()
        self.values.refill()
        self.state.refill()

"""Learnable rows that live with their owner, beside their optimizer state.

Rows, or means of rows, go out to whoever reads them. Their gradients come back the same way, and
the owner sums them and takes one lazy Adam step.
"""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from quietgnn.comm.peers import Message, Peers
from quietgnn.kernels import memory
from quietgnn.kernels.adam import adam_step, state_width
from quietgnn.kernels.aggregate import aggregate
from quietgnn.kernels.edges import Edges
from quietgnn.kernels.ids import group_by, relabel
from quietgnn.kernels.rows import Rows
from quietgnn.sampling.block import Block
from quietgnn.store.features import with_means
from quietgnn.store.home import NO_MEANS, Home, Wanted
from quietgnn.store.initial import initial_chunks
from quietgnn.store.pushdown import push_down
from quietgnn.store.sharded import Deal, ShardedHome
from quietgnn.store.table import Owned


def initial_shard(name: str, members: np.ndarray, count: int, width: int, seed: int) -> Tensor:
    """The rows `members` of the table that `parallel=data` would start from."""
    shard = memory.empty(len(members), width)
    for chunk, make in initial_chunks(name, count, width, seed):
        start, stop = np.searchsorted(members, [chunk.start, chunk.stop])
        if stop > start:
            shard[start:stop] = make()[torch.from_numpy(members[start:stop] - chunk.start)]
    return shard


def wanted_embeddings(
    block: Block, widths: Mapping[str, int], home: Home, pushdown: bool
) -> tuple[Block, dict[str, Wanted]]:
    """The block to compute with, and what it needs of each type."""
    wanted = {}
    for name, width in widths.items():
        means = NO_MEANS
        if pushdown:
            holders = home.holders(name, block.sources[name])
            block, _, means = push_down(block, name, holders, width, 4)
        wanted[name] = Wanted(block.sources[name], means)
    return block, wanted


@dataclass(frozen=True)
class ShardPlan:
    block: Block
    deals: Mapping[str, Deal]
    updates: Mapping[str, tuple[np.ndarray, Edges]]
    """The shard's rows that any rank reads, and the gradients that each must sum."""


class ShardedEmbeddings:
    def __init__(
        self, home: ShardedHome, peers: Peers, ahead: Peers, lr: float, pushdown: bool
    ) -> None:
        """`ahead` is the channel of the thread that plans."""
        self._home, self._peers, self._ahead = home, peers, ahead
        self._lr, self._pushdown = lr, pushdown
        self._state = {
            name: memory.zeros(len(shard), state_width(shard.shape[1]))
            for name, shard in home.shards.items()
        }
        self._scratch = np.zeros(max(map(len, home.shards.values())), np.int32)

    def plan(self, block: Block) -> ShardPlan:
        """Collective: the ids are sent now, though the rows will change before they are read."""
        widths = {name: shard.shape[1] for name, shard in self._home.shards.items()}
        block, wanted = wanted_embeddings(block, widths, self._home, self._pushdown)
        deals = self._home.request(wanted, self._ahead)
        return ShardPlan(block, deals, {name: self._update(deal) for name, deal in deals.items()})

    def _update(self, deal: Deal) -> tuple[np.ndarray, Edges]:
        """Gradients are numbered: this rank's own, then those of rows and of means that arrive."""
        means, own = deal.means_asked, len(deal.row_places) + len(deal.mean_places)
        sizes, asked = np.diff(means.offsets), len(deal.rows_asked)
        gradients = np.concatenate(
            [
                np.flatnonzero(deal.row_places < len(deal.local)),
                own + np.arange(asked),
                own + asked + np.repeat(np.arange(means.size), sizes),
            ]
        )
        shares = np.repeat(1 / sizes, sizes) if means.weights is None else means.weights
        weights = np.concatenate([np.ones(len(deal.local) + asked), shares], dtype=np.float32)
        read = np.concatenate([deal.local, deal.rows_asked, means.members])
        distinct, numbers = relabel(read, self._scratch)
        offsets, order = group_by(numbers.astype(np.int64), len(distinct))
        parts = offsets.astype(np.int32), gradients[order].astype(np.int32), weights[order]
        return distinct, Edges(*map(torch.from_numpy, parts))

    def fetch(self, plan: ShardPlan) -> dict[str, Rows]:
        """Collective."""
        return {
            name: with_means(*fetched, self._home.bus).learnable()
            for name, fetched in self._home.deliver(plan.deals, self._peers).items()
        }

    def push(self, plan: ShardPlan, rows: Mapping[str, Rows]) -> None:
        """Collective."""
        own, messages = {}, []
        for name, deal in plan.deals.items():
            own[name] = self._home.bus.to_host(rows[name].gradient(), "embeddings")
            by_row, by_mean = own[name].split([len(deal.row_places), len(deal.mean_places)])
            returning = (
                _in_order(by_row, deal.row_places, len(deal.local)),
                _in_order(by_mean, deal.mean_places, 0),
            )
            messages.append(Message(returning[0], deal.rows_in, deal.rows_out))
            messages.append(Message(returning[1], deal.means_in, deal.means_out))
        arrived = iter(self._peers.exchange(messages, "gradients"))
        for name, (distinct, repeats) in plan.updates.items():
            summed = aggregate(Rows.of(own[name], next(arrived), next(arrived)), repeats)
            index = torch.from_numpy(distinct)
            values, state = (Rows((t[name],), index) for t in (self._home.shards, self._state))
            adam_step(values, state, Rows.of(summed), self._lr)

    def owned(self) -> dict[str, Owned]:
        members = self._home.partition.members
        return {
            name: Owned(members(name, self._home.rank), shard, self._state[name])
            for name, shard in self._home.shards.items()
        }

    def rewriting(self) -> AbstractContextManager[dict[str, Owned]]:
        """No row has a copy."""
        return nullcontext(self.owned())


def _in_order(gradients: Tensor, places: np.ndarray, skipped: int) -> Tensor:
    """The gradients in the order in which their rows came, but for the first `skipped`."""
    order = np.empty_like(places)
    order[places] = np.arange(len(places))
    return gradients.index_select(0, torch.from_numpy(order[skipped:]))

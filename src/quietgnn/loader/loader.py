"""The way of a batch: seeds, sample, plan, fetch, and after the model's turn, push."""

from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, pairwise, repeat
from typing import Any

import numpy as np
import torch
from torch import Tensor

from quietgnn.comm.peers import Peers
from quietgnn.comm.runtime import Runtime
from quietgnn.graph.graph import Hop
from quietgnn.kernels.aggregate import gather
from quietgnn.kernels.convolve import sum_ahead
from quietgnn.kernels.rows import Rows
from quietgnn.loader.extras import Extras
from quietgnn.loader.source import Batches, BatchSource
from quietgnn.sampling.batches import Sampling
from quietgnn.sampling.block import Block
from quietgnn.sampling.native import HopSampler
from quietgnn.sampling.prefetch import Prefetcher
from quietgnn.sampling.schedule import Step
from quietgnn.sampling.seeding import Pairs, Seeding
from quietgnn.sampling.topology import Topology
from quietgnn.sampling.view import View
from quietgnn.store.base import NO_MEANS, Access, Means, Plan, RowRequest, Store
from quietgnn.store.embeddings import EmbeddingPlan, Embeddings
from quietgnn.store.pushdown import push_down


@dataclass
class SampledBatch:
    """One rank's share of a step: its seeds, their blocks, and the plans for their input rows."""

    seeds: np.ndarray
    global_size: int
    """The number of seeds that all ranks have together."""
    key: int
    """The step's random key."""
    blocks: list[Block]
    """A block for each layer, with the input layer's first."""
    pairs: Pairs | None
    """The ends of the seeds, if those are edges."""
    features: Plan
    embeddings: EmbeddingPlan | None
    positions: Mapping[str, Tensor] = field(default_factory=dict)
    """Each source's position among the fetched rows, where a node is a source at several times."""
    learned: dict[str, Rows] = field(default_factory=dict)
    """The distinct learned rows of each type, once they are fetched. They collect the gradients."""
    rows: dict[str, Rows] = field(default_factory=dict)
    """The first block's inputs, once they are fetched, by type or by `Graph.learned_key`."""
    sums: list[Tensor] | None = None
    """The first layer's sums that `Extras.sums` asks for, if they could be taken ahead."""
    arrival: Any = None
    """The device's event that follows the features, if the host has not waited for them."""

    def traffic(self) -> Counter[str]:
        """Return what carrying out the batch's plans will move, by the ledger's keys."""
        plans = self.features, self.embeddings
        return sum((plan.traffic() for plan in plans if plan is not None), Counter())


class BatchLoader(BatchSource):
    """Samples mini-batches and fetches their input rows, ahead of the model where it can."""

    def __init__(
        self,
        sampling: Sampling,
        features: Store,
        embeddings: Embeddings | None,
        runtime: Runtime,
        extras: Extras,
        prefetch: int,
        pushdown: bool = False,
    ) -> None:
        """Set up the prefetcher, and a process group for its thread. Collective.

        Args:
            sampling: The schedule of seeds, the sampler and the fanouts.
            features: The store of the nodes' features.
            embeddings: The learned rows, if any type has them.
            runtime: This rank's peers, bus and timers.
            extras: The work that the model leaves to the loader.
            prefetch: The number of batches to prepare ahead. With 0 there is no thread.
            pushdown: Whether owners send means in place of rows, where that saves bytes.
        """
        self.sampling, self.features, self.embeddings = sampling, features, embeddings
        self.runtime, self._extras, self._pushdown = runtime, extras, pushdown
        self._stores = [features, embeddings.values] if embeddings else [features]
        self._prefetcher = Prefetcher(prefetch)
        self._prefetch_peers = runtime.peers.branch()
        self._unfetched: deque[SampledBatch] = deque()
        self._graph = sampling.sampler.topology.graph
        self._decodings: dict[str, Tensor] = {}
        """By type, the scale and the shift that decode its stored rows."""
        if extras.dense:
            for name, decoding in self._graph.decodings.items():
                scale_and_shift = torch.from_numpy(np.stack(decoding))
                self._decodings[name] = runtime.bus.to_device(scale_and_shift, "control")

    @contextmanager
    def training(self, epoch: int, first: int = 0) -> Iterator[Batches]:
        steps = self.sampling.steps(epoch)
        # In mid-epoch, a cache that bears on the rounding must go through the earlier steps again.
        num_replayed = first if first and self.cache_state() else 0
        replayed = steps[:num_replayed]
        self._prefetcher.finish()
        with self.features.epoch(epoch, first - len(replayed)):
            with self._batches(replayed, Access.TRAIN) as batches:
                for _ in batches.items:
                    pass
            with self._batches(steps[first:], Access.TRAIN) as batches:
                yield batches

    def evaluation(self, seeds: np.ndarray, seeding: Seeding) -> AbstractContextManager[Batches]:
        return self._batches(self.sampling.evaluation(seeds, seeding), Access.READ, seeding)

    def one_layer(
        self, hop: Hop, inputs: Store | None, steps: Sequence[Step], seeding: Seeding
    ) -> AbstractContextManager[Batches]:
        """Return batches of a single block with all neighbours, for layer-wise inference.

        `inputs` holds the values of the layer below. For the first layer it is None, and the rows
        are the features and the embeddings.
        """
        loader = copy(self)
        sampler = HopSampler(self.sampling.sampler.topology, hop)
        loader.sampling = replace(self.sampling, sampler=sampler, eval_fanout=[-1])
        if inputs:
            loader.features, loader.embeddings, loader._stores = inputs, None, [inputs]
            loader._extras = self._extras._replace(sums=None)
        return loader._batches(steps, Access.READ, seeding)

    def with_held_out_edges(self) -> "BatchLoader":
        """Return a loader with the same stores, whose batches see the whole graph."""
        return self.on(self.sampling.sampler.topology.with_held_out_edges())

    def on(self, topology: Topology, eval_fanout: Sequence[int] | None = None) -> "BatchLoader":
        """Return a loader with the same stores, which samples other edges among the same nodes."""
        loader, sampler = copy(self), copy(self.sampling.sampler)
        sampler.topology = topology
        fanout = eval_fanout or self.sampling.eval_fanout
        loader.sampling = replace(self.sampling, sampler=sampler, eval_fanout=fanout)
        return loader

    def plan(self, step: Step, access: Access, seeding: Seeding | None = None) -> SampledBatch:
        """Sample a batch, and decide where each of its rows comes from. Collective."""
        sampling, timers, rank = self.sampling, self.runtime.timers, self.runtime.peers.rank
        with timers.phase("sample"):
            query = sampling.query(step, rank, seeding)
            fanout = sampling.fanout if access is Access.TRAIN else sampling.eval_fanout
            blocks = sampling.sampler.sample(query, fanout, step.key)
            distinct, positions = blocks[0].distinct_sources(self._graph.num_nodes)
            blocks = self._extras.applied(blocks, View.of(sampling.sampler.topology, query))
        with timers.phase("plan"):
            blocks[0], means = self._push_down(blocks[0], access)
            blocks = self._on_device(blocks)
            pairs = query.pairs and query.pairs.moved(self._to_device)
            positions = {name: self._to_device(part) for name, part in positions.items()}
            sources = self._ids_on_device(distinct) if positions else blocks[0].sources
            requests = _row_requests(self.features, sources, means)
            features = self.features.plan(requests, access, self._prefetch_peers)
            learned = None
            if self.embeddings:
                requests = _row_requests(self.embeddings.values, sources, means)
                learned = self.embeddings.plan(requests, access, self._prefetch_peers)
        seeds = step.seeds[rank]
        return SampledBatch(seeds, step.size, step.key, blocks, pairs, features, learned, positions)

    def step(self, batch: SampledBatch) -> None:
        if self.embeddings and batch.embeddings:
            with self.runtime.timers.phase("push"):
                self.embeddings.push(batch.embeddings, self._gradients(batch))

    def discard(self, batch: SampledBatch) -> None:
        for rows in batch.learned.values():
            if rows.sink is not None:
                rows.sink.grad = None

    def step_if_finite(self, batch: SampledBatch, factor: float) -> None:
        """Step by the gradients times `factor`, unless any rank has one that is not finite."""
        if not (self.embeddings and batch.embeddings):
            return
        gradients = {name: factor * rows for name, rows in self._gradients(batch).items()}
        overflows = torch.tensor([sum(not rows.isfinite().all() for rows in gradients.values())])
        self.runtime.peers.all_reduce(overflows, "control")
        if not overflows:
            self.embeddings.push(batch.embeddings, gradients)

    def _gradients(self, batch: SampledBatch) -> dict[str, Tensor]:
        """Return the gradients of the batch's learned rows, by type."""
        return {name: rows.gradient() for name, rows in batch.learned.items()}

    def cache_state(self) -> Mapping[str, np.ndarray]:
        """Return the cache's state under push-down, whose means leave the cached rows out."""
        return self.features.state_dict() if self._pushdown else {}

    def load_cache_state(self, state: Mapping[str, np.ndarray], epoch: int) -> None:
        self.features.load_state_dict(state, epoch)

    def close(self) -> None:
        self._prefetcher.close()

    @contextmanager
    def _batches(
        self, steps: Sequence[Step], access: Access, seeding: Seeding | None = None
    ) -> Iterator[Batches]:
        bus = self.runtime.bus
        bus.synchronize()  # The side stream reads what the set-up has written.
        # Besides the prefetched batches, one is in use, and the last may not have been freed yet.
        num_tables = sum(len(store.shapes) for store in self._stores)
        bus.limit_gathers((self._prefetcher.depth + 2) * max(1, num_tables))
        with self._prefetcher.map(partial(self._prepare, access, seeding), steps) as prepared:
            if self._prefetcher.depth:
                prepared = self.runtime.timers.each("wait", prepared)
            yield Batches(len(steps), self._deliver(prepared))

    def _prepare(self, access: Access, seeding: Seeding | None, step: Step) -> SampledBatch:
        """Do, on the prefetch thread, all of a batch's work that no earlier step affects."""
        bus, sums = self.runtime.bus, self._extras.sums
        with bus.ahead():
            batch = self.plan(step, access, seeding)
            if not self.features.fetches_ahead(self.runtime.peers):
                self._unfetched.append(batch)
                return batch
            self._fetch_features(batch, self._prefetch_peers)
        if sums and self._prefetcher.depth and bus.in_place and not self.embeddings:
            with self.runtime.timers.phase("forward"):
                block = batch.blocks[0]
                terms = [[term.over(block) for term in target_sums] for target_sums in sums]
                batch.sums = sum_ahead(batch.rows, terms)
        return batch

    def _deliver(self, prepared: Iterator[SampledBatch]) -> Iterator[SampledBatch]:
        """Complete and yield each batch on the model's thread, and release it afterwards.

        Learned rows are fetched only now, as the last step has changed them.
        """
        followed: Iterator[tuple[Any, SampledBatch | None]] = zip(prepared, repeat(None))
        if self._prefetcher.depth and not self.features.fetches_ahead(self.runtime.peers):
            followed = pairwise(chain(prepared, [None]))
        for batch, following in followed:
            self._fetch_unfetched(batch)
            if batch.arrival is not None:
                self.runtime.bus.wait_for(batch.arrival)
            if self.embeddings and batch.embeddings:
                with self.runtime.timers.phase("fetch"):
                    training = batch.embeddings.training
                    for name, rows in self.embeddings.fetch(batch.embeddings).items():
                        batch.learned[name] = self._learnable(rows, training)
                        key = self._graph.learned_key(name)
                        batch.rows[key] = self._for_sources(batch, name, batch.learned[name])
            self._fetch_unfetched(following)  # Its features travel while this step runs.
            yield batch
            self.features.release(batch.features)
            if not self._extras.dense:
                batch.rows = {}  # The caller still holds the batch while it waits for the next.

    def _fetch_unfetched(self, batch: SampledBatch | None) -> None:
        """Fetch the features that the prefetch thread may not, in order, up to those of `batch`."""
        bus = self.runtime.bus
        while any(waiting is batch for waiting in self._unfetched.copy()):
            oldest = self._unfetched.popleft()
            with bus.beside():
                self._fetch_features(oldest, self.runtime.peers)
            oldest.arrival = bus.mark()

    def _fetch_features(self, batch: SampledBatch, peers: Peers) -> None:
        """Fill `batch.rows` with features. `peers` is the calling thread's process group."""
        for_compute = self.runtime.bus.for_compute
        with self.runtime.timers.phase("fetch"):
            for name, fetched in self.features.fetch(batch.features, peers).items():
                rows = self._dense(name, fetched) if self._extras.dense else fetched
                rows = self._for_sources(batch, name, rows)
                buffers = tuple(map(for_compute, rows.buffers))
                batch.rows[name] = replace(rows, buffers=buffers, index=for_compute(rows.index))
            if self._extras.dense:
                self.features.release(batch.features)

    def _for_sources(self, batch: SampledBatch, name: str, rows: Rows) -> Rows:
        """Return a row for each of the first block's sources, given the type's distinct `rows`."""
        if name not in batch.positions:
            return rows
        if self._extras.dense:
            return Rows.tracking(rows.matrix().index_select(0, batch.positions[name]))
        return rows.take(batch.positions[name])

    def _dense(self, name: str, rows: Rows) -> Rows:
        """Return a copy of a type's rows as one decoded matrix."""
        matrix = gather(rows)
        if name in self._decodings:
            scale, shift = self._decodings[name]
            matrix.mul_(scale).add_(shift)
        return Rows.tracking(matrix)

    def _learnable(self, rows: Rows, training: bool) -> Rows:
        """Return learned rows as the model takes them. In training they collect a gradient."""
        if self._extras.dense:
            return Rows.tracking(gather(rows).requires_grad_(training))
        return rows.learnable() if training else rows

    def _push_down(self, block: Block, access: Access) -> tuple[Block, dict[str, Means]]:
        """Replace some of the block's sources by means that their owners take.

        Returns the new block, and the means by type. A type that is in both stores gets the same
        means from each.
        """
        if not self._pushdown:
            return block, {}
        means = {}
        for name in dict.fromkeys(name for store in self._stores for name in store.shapes):
            ids = block.sources[name].numpy()
            holders, row_bytes, mean_bytes = [], 0, 0
            for store in self._stores:
                shape = store.shapes.get(name)
                if shape:
                    holders.append(store.holders(name, ids, access))
                    row_bytes += store.home.codec.row_bytes(shape.width, shape.dtype)
                    mean_bytes += store.home.codec.row_bytes(shape.width)
            # A row that one store has here, or is about to cache, must stay a row.
            owners = np.minimum.reduce(holders)
            block, means[name] = push_down(block, name, owners, row_bytes, mean_bytes)
        return block, means

    def _on_device(self, blocks: list[Block]) -> list[Block]:
        """Move the blocks to the device, unless they were sampled there."""
        device_ids = self._ids_on_device(blocks[0].sources)
        on_host = self.sampling.sampler.topology.on_host
        move = self._to_device if on_host else self.runtime.bus.for_compute
        return [block.moved(move, device_ids) for block in blocks]

    def _ids_on_device(self, nodes: Mapping[str, Tensor]) -> dict[str, Tensor]:
        bus = self.runtime.bus
        if self.sampling.sampler.topology.on_host:
            return {name: bus.send_ids(ids.numpy()) for name, ids in nodes.items()}
        return {name: bus.for_compute(ids) for name, ids in nodes.items()}

    def _to_device(self, part: Tensor) -> Tensor:
        return self.runtime.bus.to_device(part, "blocks")


def _row_requests(
    store: Store, sources: Mapping[str, Tensor], means: Mapping[str, Means]
) -> dict[str, RowRequest]:
    """Return a request for each type that the store holds."""
    return {name: RowRequest.of(sources[name], means.get(name, NO_MEANS)) for name in store.shapes}

"""The mini-batch step: seeds, sample, plan, fetch, compute, push."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np
from torch import Tensor

from quietgnn.comm.peers import Peers
from quietgnn.graph.graph import Graph
from quietgnn.kernels.rows import Rows
from quietgnn.models.base import Model, Outputs
from quietgnn.parallel.algorithm import Batches, Runtime
from quietgnn.parallel.setup import Sampling
from quietgnn.sampling.block import Block
from quietgnn.sampling.prefetch import prefetched
from quietgnn.sampling.schedule import Step
from quietgnn.store.features import FeatureRows, Features
from quietgnn.store.table import Owned


class Learned(Protocol):
    """The rows of the featureless types, wherever their home is."""

    def plan(self, block: Block) -> Any:
        """From ids alone, ahead of the step. The plan's `block` is the one to compute with."""

    def fetch(self, plan: Any) -> dict[str, Rows]: ...

    def push(self, plan: Any, rows: Mapping[str, Rows]) -> None: ...

    def owned(self) -> Mapping[str, Owned]: ...

    def rewriting(self) -> AbstractContextManager[Mapping[str, Owned]]: ...


@dataclass(frozen=True)
class SampledBatch:
    nodes: np.ndarray
    global_size: int
    key: int
    blocks: list[Block]
    features: FeatureRows
    embedding_plan: Any
    embeddings: dict[str, Rows]
    """Fetched only once the step has begun."""
    sums: list[Tensor] | None


@dataclass(frozen=True)
class MiniBatch:
    graph: Graph
    model: Model
    sampling: Sampling
    features: Features
    embeddings: Learned | None
    runtime: Runtime
    details: Mapping[str, Any]

    @property
    def gradient_peers(self) -> Peers:
        return self.runtime.peers

    @contextmanager
    def training_batches(self, epoch: int, first: int = 0) -> Iterator[Batches]:
        steps = self.sampling.schedule.training(self.graph.split.train, epoch)
        replayed = steps[:first] if first and self.history() else []
        with self.features.cache.epoch(epoch, first - len(replayed)):
            for step in replayed:  # The cache goes through them again.
                self.features.commit(self._prepare(True, step).features)
            with self._batches(steps[first:], training=True) as batches:
                yield batches

    def evaluation_batches(self, nodes: np.ndarray) -> AbstractContextManager[Batches]:
        return self._batches(self.sampling.schedule.evaluation(nodes), training=False)

    @contextmanager
    def _batches(self, steps: Sequence[Step], training: bool) -> Iterator[Batches]:
        depth = self.sampling.prefetch
        with prefetched(partial(self._prepare, training), steps, depth) as batches:
            yield Batches(
                len(steps), self.runtime.timers.each("wait", batches) if depth else batches
            )

    def _prepare(self, training: bool, step: Step) -> SampledBatch:
        """All the work that does not depend on earlier steps."""
        timers, bus = self.runtime.timers, self.runtime.bus
        seeds = step.seeds[self.runtime.peers.rank]
        fanout = self.sampling.fanout if training else self.sampling.eval_fanout
        with bus.ahead():
            with timers.phase("sample"):
                sampled = self.sampling.sampler.sample(seeds, fanout, step.key)
                first, *later = map(self.model.prepare, sampled)
            with timers.phase("plan"):
                plan = self.features.plan(first, training)
                embedding_plan = self.embeddings.plan(plan.block) if self.embeddings else None
            with timers.phase("fetch"):
                features = self.features.fetch(plan)
                move = partial(bus.to_device, purpose="blocks")
                blocks = [block.moved(move) for block in ((embedding_plan or plan).block, *later)]
        sums = None
        # Embeddings are not final yet, and nor are rows that earlier steps have still to admit.
        if self.sampling.prefetch and bus.in_place and not (self.embeddings or plan.admissions):
            with timers.phase("forward"):
                sums = self.model.sum_ahead(blocks[0], features.rows)
        return SampledBatch(seeds, step.size, step.key, blocks, features, embedding_plan, {}, sums)

    def forward(self, batch: SampledBatch) -> Tensor:
        return self._outputs(batch).logits

    def represent(self, batch: SampledBatch) -> Tensor:
        return self._outputs(batch).hidden

    def _outputs(self, batch: SampledBatch) -> Outputs:
        if self.embeddings:
            with self.runtime.timers.phase("fetch"):
                batch.embeddings.update(self.embeddings.fetch(batch.embedding_plan))
        with self.runtime.timers.phase("forward"):
            rows = batch.features.rows | batch.embeddings
            return self.model.outputs(batch.blocks, rows, batch.key, batch.sums)

    def update(self, batch: SampledBatch) -> None:
        with self.runtime.timers.phase("push"):
            self.features.commit(batch.features)
            if self.embeddings:
                self.embeddings.push(batch.embedding_plan, batch.embeddings)

    def history(self) -> Mapping[str, np.ndarray]:
        """Push-down sums around what the cache holds."""
        return self.features.cache.history() if self.features.pushdown else {}

    def recall(self, history: Mapping[str, np.ndarray], epoch: int) -> None:
        self.features.cache.recall(history, epoch)

    def owned(self) -> Mapping[str, Owned]:
        return self.embeddings.owned() if self.embeddings else {}

    def rewriting(self) -> AbstractContextManager[Mapping[str, Owned]]:
        return self.embeddings.rewriting() if self.embeddings else nullcontext({})

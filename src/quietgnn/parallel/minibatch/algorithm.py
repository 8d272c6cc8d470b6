"""The mini-batch step: seeds, sample, plan, fetch, compute, push."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from torch import Tensor

from quietgnn.graph.graph import Graph
from quietgnn.kernels.rows import Rows
from quietgnn.models.base import Model
from quietgnn.parallel.algorithm import Batches, Runtime
from quietgnn.sampling.block import Block, Sampler
from quietgnn.sampling.prefetch import prefetched
from quietgnn.sampling.schedule import Schedule, Step
from quietgnn.storage.embeddings import EmbeddingPlan, Embeddings
from quietgnn.storage.features import RowSource


@dataclass(frozen=True)
class Sampling:
    sampler: Sampler
    schedule: Schedule
    fanout: Sequence[int]
    eval_fanout: Sequence[int]
    prefetch: int


@dataclass(frozen=True)
class SampledBatch:
    nodes: np.ndarray
    global_size: int
    key: int
    blocks: list[Block]
    rows: dict[str, Rows]
    """The features, joined by the embeddings once the step has begun."""
    embedding_plan: EmbeddingPlan | None


@dataclass(frozen=True)
class MiniBatch:
    graph: Graph
    model: Model
    sampling: Sampling
    features: RowSource
    embeddings: Embeddings | None
    runtime: Runtime
    details: Mapping[str, Any]

    def training_batches(self, epoch: int) -> AbstractContextManager[Batches]:
        steps = self.sampling.schedule.training(self.graph.split.train, epoch)
        return self._batches(steps, self.sampling.fanout)

    def evaluation_batches(self, nodes: np.ndarray) -> AbstractContextManager[Batches]:
        return self._batches(self.sampling.schedule.evaluation(nodes), self.sampling.eval_fanout)

    @contextmanager
    def _batches(self, steps: Sequence[Step], fanout: Sequence[int]) -> Iterator[Batches]:
        depth = self.sampling.prefetch
        with prefetched(partial(self._prepare, fanout), steps, depth) as batches:
            yield Batches(
                len(steps), self.runtime.timers.each("wait", batches) if depth else batches
            )

    def _prepare(self, fanout: Sequence[int], step: Step) -> SampledBatch:
        """All the work that does not depend on earlier steps."""
        timers, link = self.runtime.timers, self.runtime.link
        seeds = step.seeds[self.runtime.peers.rank]
        with link.ahead():
            with timers.phase("sample"):
                sampled = self.sampling.sampler.sample(seeds, fanout, step.key)
                blocks = list(map(self.model.prepare, sampled))
            with timers.phase("plan"):
                feature_plan = self.features.plan(blocks[0])
                embedding_plan = self.embeddings.plan(blocks[0]) if self.embeddings else None
            with timers.phase("fetch"):
                rows = self.features.fetch(feature_plan)
                blocks = [b.moved(partial(link.to_device, purpose="blocks")) for b in blocks]
        return SampledBatch(seeds, step.size, step.key, blocks, rows, embedding_plan)

    def forward(self, batch: SampledBatch) -> Tensor:
        if self.embeddings and batch.embedding_plan:
            with self.runtime.timers.phase("fetch"):
                batch.rows.update(self.embeddings.fetch(batch.embedding_plan))
        with self.runtime.timers.phase("forward"):
            logits: Tensor = self.model(batch.blocks, batch.rows, batch.key)
        return logits

    def update(self, batch: SampledBatch) -> None:
        if self.embeddings and batch.embedding_plan:
            with self.runtime.timers.phase("push"):
                self.embeddings.push(batch.embedding_plan, batch.rows)

    def snapshot(self) -> tuple[dict[str, Any], Tensor | None]:
        rows = self.embeddings.snapshot() if self.embeddings else None
        return deepcopy(self.model.state_dict()), rows

    def restore(self, snapshot: tuple[dict[str, Any], Tensor | None]) -> None:
        weights, rows = snapshot
        self.model.load_state_dict(weights)
        if self.embeddings and rows is not None:
            self.embeddings.restore(rows)

"""Estimates what narrower features cost, without training.

It fits ridge regression to a node's own row and its neighbourhood's mean rows, where a node
without features counts as an indicator. Each of some thousand validation and training nodes is
predicted from all the others, which takes one matrix inverse. No test label is read.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse

from quietgnn.graph.disk import row_chunks
from quietgnn.graph.graph import TypedGraph
from quietgnn.graph.row_files import take_rows
from quietgnn.kernels.random import shuffled
from quietgnn.reduction.store import ReductionStore
from quietgnn.sampling.native import NativeSampler
from quietgnn.storage.artifacts import artifact_path, build_once

FORMAT = 2
_MAX_NODES = 3000
"""The most nodes to fit, as a matrix of [nodes, nodes] is inverted."""
_MIN_NODES = 100
_MAX_FANOUT = 10
_MAX_HOPS = 2
_MIN_SKILL = 5.0
"""The points by which the probe must beat its own outputs given to the wrong nodes."""
_PENALTIES = 0.3, 3.0, 30.0
"""The ridge penalties to try. They are relative, since each term has a mean square of 1."""

Score = Callable[[str, np.ndarray, np.ndarray], float]
"""A function from a metric's name, the outputs and the truths to points. Higher is better."""


class _ProbeTerm(NamedTuple):
    """One group of the regression's inputs: the nodes' own rows, or their means over one type."""

    node_type: str
    rows: np.ndarray
    """The inputs, [nodes, width], centred and scaled to a mean squared norm of 1."""


@dataclass(frozen=True)
class LinearProbe:
    """A ridge regression that stands in for the model, to compare widths of the features."""

    store: ReductionStore
    fanout: Sequence[int]
    metric: str
    score: Score

    @property
    def usable(self) -> bool:
        """Whether the task is on nodes, and has enough labelled ones for an estimate."""
        graph = self.store.graph
        labelled = len(graph.split.train) + len(graph.split.validation)
        return graph.target.edges is None and not graph.target.timed and labelled >= _MIN_NODES

    @property
    def unseen_types(self) -> set[str]:
        """The types that the model reads, but that lie beyond the hops that the probe samples."""
        graph = self.store.graph
        layers = len(self.fanout)
        seen = graph.hops(min(layers, _MAX_HOPS))[0].sources
        return set(graph.hops(layers)[0].sources) - set(seen)

    def cost(self, widths: Mapping[str, int]) -> float | None:
        """Return the points lost at these widths, or None if the probe learns too little.

        The result is cached in `work_dir`.
        """
        graph = self.store.graph
        target, tables = graph.target, graph.features
        widths = {
            name: width
            for name, width in widths.items()
            if width < tables[name].shape[1] and len(tables[name])
        }
        if not widths:
            return 0.0
        labels = [target.node_type, target.split_name, target.checksum, target.class_names]
        inputs = [FORMAT, graph.key, labels, list(self.fanout), self.metric, widths]
        folder = artifact_path(self.store.work_dir, "probes", graph.label, inputs)
        return build_once(folder, FORMAT, lambda _: {"cost": self._estimate_cost(widths)})["cost"]

    def _estimate_cost(self, widths: Mapping[str, int]) -> float | None:
        """Return the points lost against full widths, or None if those barely beat chance."""
        full_points, penalty, chance_points = self._unreduced
        if full_points < chance_points + _MIN_SKILL:
            return None
        outputs, truths = self.predict(self._gram_matrix(widths), penalty)
        return full_points - self.score(self.metric, outputs, truths)

    @cached_property
    def _unreduced(self) -> tuple[float, float, float]:
        """The best points at full widths, the penalty that gives them, and the points of chance."""
        kernel = self._gram_matrix({})
        trials = []
        for penalty in _PENALTIES:
            outputs, truths = self.predict(kernel, penalty)
            shuffled_outputs = outputs[shuffled(np.arange(len(outputs)), 0)]
            points = self.score(self.metric, outputs, truths)
            chance_points = self.score(self.metric, shuffled_outputs, truths)
            trials.append((points, penalty, chance_points))
        return max(trials)

    def _gram_matrix(self, widths: Mapping[str, int]) -> np.ndarray:
        """Return the inputs' inner products, [nodes, nodes], with types narrowed to `widths`."""
        terms, featureless_kernel = self._terms
        kernel = featureless_kernel.copy()
        for name, rows in terms:
            if name in widths:
                rows = rows @ self.store.spectrum(name, widths[name]).components[:, : widths[name]]
            kernel += rows @ rows.T
        return kernel

    def predict(self, kernel: np.ndarray, penalty: float) -> tuple[np.ndarray, np.ndarray]:
        """Return each node's leave-one-out prediction by ridge regression, and the truths.

        `kernel` is [nodes, nodes]: the inner products of the nodes' inputs.
        """
        target = self.store.graph.target
        truths = np.asarray(target.labels[self._nodes], np.float32)
        if target.class_names and not target.multi_label:
            truths = (truths[:, None] == np.unique(truths)).astype(np.float32)
        penalised = torch.from_numpy(kernel + penalty * np.eye(len(kernel), dtype=np.float32))
        inverse = torch.cholesky_inverse(torch.linalg.cholesky(penalised)).numpy()
        # The closed form of each node's error, had the fit left that node out.
        errors = ((inverse @ (truths - truths.mean(0))).T / inverse.diagonal()).T
        return truths - errors, truths

    @cached_property
    def _nodes(self) -> np.ndarray:
        """The sorted nodes to fit: validation nodes, and then training nodes up to the limit."""
        split = self.store.graph.split
        drawn = [shuffled(ids, 0) for ids in (split.validation, split.train)]
        return np.sort(np.concatenate(drawn)[:_MAX_NODES]).astype(np.int64)

    @cached_property
    def _terms(self) -> tuple[list[_ProbeTerm], np.ndarray]:
        """The terms of the types with features, and the summed kernel of the types without."""
        self.store.console.say("Estimating what the reduction costs, once")
        graph, nodes = self.store.graph, self._nodes
        fanout = [n if 0 < n < _MAX_FANOUT else _MAX_FANOUT for n in self.fanout[-_MAX_HOPS:]]
        self_term = graph.target.node_type, nodes, sparse.eye_array(len(nodes), dtype=np.float32)
        terms = []
        kernel = np.zeros((len(nodes), len(nodes)), np.float32)
        for name, ids, weights in (self_term, *neighborhoods(graph, nodes, fanout)):
            table = graph.features.get(name)
            if table is None:
                products = (weights @ weights.T).toarray()
                kernel += products / (products.diagonal().mean() or 1)
                continue
            rows = np.zeros((len(nodes), table.shape[1]), np.float32)
            columns = weights.tocsc()
            for chunk in row_chunks(len(ids), table.shape[1]):
                rows += columns[:, chunk] @ take_rows(table, ids[chunk]).astype(np.float32)
            rows -= rows.mean(0)
            terms.append(_ProbeTerm(name, rows / (np.linalg.norm(rows) or 1) * len(rows) ** 0.5))
        return terms, kernel


def neighborhoods(
    graph: TypedGraph, nodes: np.ndarray, fanout: Sequence[int]
) -> list[tuple[str, np.ndarray, sparse.csr_array]]:
    """Sample around `nodes`, and return each type's name, its sampled nodes, and their weights.

    The weights are [nodes, sampled nodes]: how much each counts for each of `nodes`, if every layer
    adds each relation's mean to a node's own row.
    """
    blocks = NativeSampler(graph).sample(nodes, fanout, 0)
    weights = {graph.target.node_type: sparse.eye_array(len(nodes), dtype=np.float32).tocsr()}
    for block in reversed(blocks):
        target_weights = weights
        weights = {}
        for name, ids in block.sources.items():
            # Targets come first among the sources, so their weights only gain empty columns.
            kept = target_weights.get(name, sparse.csr_array((len(nodes), 0), dtype=np.float32))
            weights[name] = sparse.csr_array(
                (kept.data, kept.indices, kept.indptr), (len(nodes), len(ids))
            )
        for (source, _, target), edges in block.edges.items():
            parts = edges.averaged().coefficients(), edges.sources, edges.offsets
            shape = edges.num_targets, len(block.sources[source])
            means = sparse.csr_array(tuple(part.numpy() for part in parts), shape)
            weights[source] = weights[source] + target_weights[target] @ means
    return [(name, ids.numpy(), weights[name]) for name, ids in blocks[0].sources.items()]

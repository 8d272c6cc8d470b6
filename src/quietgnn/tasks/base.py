"""The interface of a task, which tells the loop, the loader and the model what is learned."""

import math
from abc import ABC, abstractmethod
from collections.abc import Generator, Mapping
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Protocol

import numpy as np
import torch
from torch import Tensor

from quietgnn.comm.runtime import Runtime
from quietgnn.datasets.targets.selection import Reading
from quietgnn.errors import QuietGNNError
from quietgnn.graph.graph import TypedGraph
from quietgnn.kernels.random import derive_key, draw_each
from quietgnn.models.network import Head, Network
from quietgnn.sampling.seeding import EdgeSeeding, NodeSeeding, Seeding
from quietgnn.sampling.timed import TimedEdgeSeeding, TimedNodeSeeding
from quietgnn.storage import spill
from quietgnn.tasks.heads import EdgeHead
from quietgnn.tasks.metrics import Metric, Scores
from quietgnn.tasks.outputs import Batches
from quietgnn.tasks.passes import passes_of_asked, passes_of_known
from quietgnn.tasks.predictions import write_amounts

Answers = Generator[tuple[np.ndarray, Tensor], None, None]
"""This rank's seeds with the model's outputs, batch by batch. All ranks have as many batches."""


class Predictor(Protocol):
    """A model in evaluation mode, with the means to run it on any seeds."""

    @property
    def head(self) -> Head: ...

    def answers(self, seeds: np.ndarray, seeding: Seeding) -> Answers:
        """Yield this rank's share of `seeds` with their outputs, batch by batch. Collective."""

    def with_held_out_edges(self) -> "Predictor":
        """Return the same model on the whole graph, the held-out edges included."""


class Task(ABC):
    """What is learned about the target's nodes or edges, which are the task's seeds.

    Example:
        class Counts(Task):
            reads = "amounts"
            metrics = {"error": Metric("mean error", higher_is_better=False, percent=False)}

            def loss_sum(self, outputs, seeds):
                return (self.predict(outputs) - self.labels(seeds)).abs().sum()

            def measure(self, labels, predictions):
                return {"error": np.abs(predictions - labels).mean()}
    """

    reads: ClassVar[Reading]
    """The kind of labels that it needs."""
    metrics: ClassVar[dict[str, Metric]]
    """The metrics by their names in `train.metric`. The first is the default, and never None."""
    label_bytes: ClassVar[int] = 4
    """The bytes that the loss moves to the device for each seed."""

    def __init__(
        self, graph: TypedGraph, runtime: Runtime, width: int = 1, hidden: int = 0, l2: float = 0.0
    ) -> None:
        """Set up the task on the graph's target.

        Args:
            width: How many values the task needs for each seed.
            hidden: The width of a node's output where the seeds are edges.
            l2: The edge head's penalty on the squared lengths of the nodes' outputs.
        """
        self._graph = graph
        self._runtime = runtime
        self._bus = runtime.bus
        self._l2 = l2
        self.target = graph.target
        self.width = width
        """How many values the task needs for each seed."""
        self.outputs = hidden if graph.target.edges else width
        """How many values the model gives each node."""

    def attach(self, model: Network) -> None:
        """Give an untrained model this task's head."""
        model.head = self.make_head()

    def make_head(self) -> Head:
        """Return a new head, which turns the nodes' outputs into the seeds'."""
        edges = self.target.edges
        if edges is None:
            return Head()
        feature_width = 0 if edges.features is None else edges.features.shape[1]
        return EdgeHead(self.outputs, feature_width, self.width, self._l2)

    def seeds(self, split: str | None) -> np.ndarray:
        """Return the seeds of "train", "validation" or "test", or with None every node or edge.

        With None, edges that have times come in order of time.
        """
        times = self._times
        if split is None:
            if times is None:
                return spill.arange(len(self.target.labels))
            return times.argsort(kind="stable")
        seeds = getattr(self.target.split, split) if self.target.split else np.empty(0, np.int64)
        cuts = self.target.edges.cuts if self.target.edges else ()
        if split == "train" or times is None or len(cuts) < 2:
            return seeds
        # The graph has grown. Only its latest copy's held-out edges count, since the earlier ones
        # precede edges that are trained on.
        return seeds[times[seeds] > cuts[-2].end]

    def seeding(self, split: str | None) -> Seeding:
        """Return the rule that turns a split's seeds into queries. Only "train" gets training's."""
        if self.target.rows:
            times = self._training_times() if split == "train" else self._row_times
            return TimedNodeSeeding(self.target.node_type, self.target.rows.nodes, times)
        if self.target.edges is None:
            return NodeSeeding(self.target.node_type)
        return replace(self._edge_seeding(), training=split == "train", cutoff=self.cutoff(split))

    def _edge_seeding(self) -> EdgeSeeding:
        """Return the seeding of the target's edges, with no negatives and no cutoff."""
        assert self.target.edges is not None
        kind = TimedEdgeSeeding if self.target.rolling else EdgeSeeding
        return kind(self._graph, self.target.edges)

    def _training_times(self) -> np.ndarray:
        """Return the time as of which each row of labels sees the graph while it is trained on.

        Under `task.history=frozen`, a held-out row's history is stale. So that the model learns how
        far to trust such a history, each row lags by as much as a random validation row does.
        """
        assert self.target.rows is not None
        times, validation = self.target.rows.times, self.seeds("validation")
        if self.target.rolling or len(validation) == 0:
            return times
        lags = times[validation] - self._row_times[validation]
        draws = draw_each(derive_key("lags"), torch.arange(len(times))).numpy()
        return times - lags[draws % len(lags)]

    @cached_property
    def _row_times(self) -> np.ndarray:
        """The time as of which each row of labels sees the graph.

        That is its own, but for a held-out row under `task.history=frozen` its set's earliest.
        """
        assert self.target.rows is not None
        if self.target.rolling:
            return self.target.rows.times
        times = np.array(self.target.rows.times)
        for seeds in map(self.seeds, ("validation", "test")):
            times[seeds] = times[seeds].min(initial=np.inf)
        return times

    def cutoff(self, split: str | None) -> float | None:
        """Return the time of a held-out split's first edge. The split sees only earlier edges.

        The result is None if the edges have no times, if each sees all that precedes it, or if
        `split` is not held out.
        """
        if self._times is None or self.target.rolling or split in ("train", None):
            return None
        return float(self._times[self.seeds(split)].min(initial=np.inf))

    def labels(self, seeds: np.ndarray) -> Tensor:
        """Return the seeds' unscaled labels on the device: int64 class numbers, or float32."""
        labels = self.target.labels[seeds]
        if labels.dtype.kind == "f":
            labels = labels.astype(np.float32)
        on_device = self._bus.to_device(torch.from_numpy(labels), "blocks")
        are_class_numbers = bool(self.target.class_names) and labels.ndim == 1
        return on_device.long() if are_class_numbers else on_device.float()

    @classmethod
    def expected_metric(cls, choice: str) -> Metric:
        """Return the metric that `train.metric` stands for before any data has been read."""
        name = next(iter(cls.metrics)) if choice == "auto" else choice
        return cls.metrics[name]

    def choose_metric(self, choice: str) -> str:
        """Return the name of the metric that picks the best epoch, given `train.metric`."""
        return next(iter(self.metrics)) if choice == "auto" else choice

    def details(self) -> dict[str, Any]:
        """Return the task's entries in the summary, which `restore` reads back."""
        return {}

    def adapt(self, model: Predictor) -> None:  # noqa: B027
        """Adjust the head on validation, after an epoch and before its scores. Collective."""

    def calibrate(self, model: Predictor) -> None:  # noqa: B027
        """Fit an adjustment of the answers on validation, which `details` reports. Collective."""

    def restore(self, details: Mapping[str, Any]) -> None:  # noqa: B027
        """Restore the state in an earlier run's `details`, so as to answer as that run did."""

    @abstractmethod
    def loss_sum(self, outputs: Tensor, seeds: np.ndarray) -> Tensor:
        """Return the loss summed over a batch's `seeds`, whose `outputs` are [seeds, width]."""

    def predict(self, outputs: Tensor) -> Tensor:
        """Return each seed's prediction from its `outputs`, which may lie on the host or device."""
        return outputs[:, 0]

    def measure(self, labels: np.ndarray, predictions: np.ndarray) -> Mapping[str, float | None]:
        """Return the metrics that a subclass adds, given a whole held-out set in order of seeds."""
        return {}

    def scores(self, model: Predictor, split: str, metric: str) -> Scores:
        """Return the model's scores on a split, the same on every rank. Collective.

        A score that is undefined, or was not computed, is None. `metric` names the one that picks
        the best epoch, which is computed even if it is costly.
        """
        peers = self._runtime.peers
        seed_batches, prediction_batches = [], []

        def keeping_predictions(answers: Answers) -> Batches:
            for seeds, outputs in answers:
                prediction_batches.append(self._bus.to_host(self.predict(outputs), "control"))
                seed_batches.append(torch.tensor(seeds))
                yield seeds, outputs

        with self._answers(model, split) as answers:
            if type(self).measure is Task.measure:  # Then no rank needs all the predictions.
                return self._merge_scores(self._streamed_scores(answers, metric), {})
            built_in = self._streamed_scores(keeping_predictions(answers), metric)
        seeds = peers.gather(torch.cat(seed_batches), "control").numpy()
        predictions = peers.gather(torch.cat(prediction_batches), "control").numpy()
        measured = {}
        if peers.rank == 0:
            order = np.argsort(seeds)
            measured = self._measured_scores(self.target.labels[seeds[order]], predictions[order])
        return self._merge_scores(built_in, peers.share(measured)[0])

    def for_validation(self, trained: int) -> "Task":
        """Return the task that validates each epoch of `trained` seeds: this, or a cheaper one."""
        return self

    def compare(self, scores: Scores, split: str, metric: str) -> dict[str, Any]:
        """Warn if a baseline scores as well, and return the summary's entries on it. Collective."""
        return {}

    def write_predictions(self, model: Predictor, path: Path) -> None:
        """Write a prediction for every node or edge to `path`. Collective.

        Rank 0 writes the table, and any others that go with it. Each appears only when it is whole.
        """
        with closing(self._all_answers(model)) as answers:
            write_amounts(self._graph, answers, self.predict, path, self._runtime)

    def _streamed_scores(self, answers: Batches, metric: str) -> Scores:
        """Go through all of this rank's answers, and return the built-in scores. Collective."""
        for _ in answers:  # Producing them is collective, even if no score needs them.
            pass
        return {}

    def _measured_scores(self, labels: np.ndarray, predictions: np.ndarray) -> Scores:
        """Return the results of `measure` as plain numbers, or None where they are not finite."""
        return {
            name: float(value) if value is not None and math.isfinite(value) else None
            for name, value in self.measure(labels, predictions).items()
        }

    def _merge_scores(self, built_in: Scores, measured: Scores) -> Scores:
        """Merge the scores. Raise if a metric is declared but not measured, or the reverse."""
        declared = set(self.metrics)
        missing = declared.difference(built_in, measured)
        undeclared = set(measured) - declared
        if names := missing | undeclared:
            raise QuietGNNError(
                f"{type(self).__name__} must list {', '.join(sorted(names))} in its metrics, and "
                "return it from measure. It does only one of the two."
            )
        return built_in | measured

    @property
    def _times(self) -> np.ndarray | None:
        """The times of the target's edges, or None unless the split follows such times."""
        return self.target.edges.times if self.target.edges else None

    def _answers(self, model: Predictor, split: str) -> closing[Answers]:
        """Return the model's answers for a split, as a context that closes them."""
        return closing(model.answers(self.seeds(split), self.seeding(split)))

    def _all_answers(self, model: Predictor) -> Answers:
        """Yield an answer for every node or edge. A held-out seed gets the one that was scored."""
        seeding = Task.seeding(self, None)
        if self.target.rolling or not isinstance(seeding, EdgeSeeding):
            yield from model.answers(self.seeds(None), seeding)
            return
        held_out = [self.seeds(split) for split in ("validation", "test")]
        for seeds, pass_seeding in passes_of_known(self.seeds(None), held_out, seeding):
            yield from model.answers(seeds, pass_seeding)
        if len(seeding.edges.asked):
            on_whole_graph = model.with_held_out_edges()
            for seeds, pass_seeding in passes_of_asked(seeding):
                yield from on_whole_graph.answers(seeds, pass_seeding)

    def _compare_with_baseline(
        self, name: str, baseline: Scores, scores: Scores, split: str, metric: str
    ) -> dict[str, Any]:
        """Warn if `scores` do not beat the baseline's `metric`, and return its summary entry."""
        value, baseline_value = scores[metric], baseline[metric]
        definition = self.metrics[metric]
        if (
            value is not None
            and baseline_value is not None
            and definition.signed_score(value) <= definition.signed_score(baseline_value)
        ):
            self._runtime.console.warn(
                f"The model does no better than {name}: its {definition.title} is "
                f"{definition.shown(value)}, against {definition.shown(baseline_value)}. "
                "Check the data, or try more train.epochs."
            )
        prefix = "test" if split == "test" else "val"
        prefixed = {f"{prefix}_{key}": score for key, score in baseline.items()}
        return {"baseline": {"name": name, **prefixed}}

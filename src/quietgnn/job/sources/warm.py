"""The source for `init_from`: a job that goes on from another run's best model.

Its graph may have grown. Columns are encoded, features reduced and amounts scaled as for that run.
"""

import json
import zlib
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from quietgnn.comm.runtime import Runtime
from quietgnn.config.saved import load_config
from quietgnn.config.schema import Config
from quietgnn.datasets.base import Dataset
from quietgnn.datasets.targets.selection import print_warnings, select_target
from quietgnn.datasets.time_units import refuse_changed_unit
from quietgnn.errors import QuietGNNError
from quietgnn.graph.graph import UNLABELLED, Relation, Split, Target, TypedGraph
from quietgnn.job.inputs import RunInputs, save_inputs, split_among
from quietgnn.job.sources.fresh import Fresh, Reduced
from quietgnn.job.sources.resumed import Resumed
from quietgnn.job.trained import best_checkpoint, load_rows, load_weights
from quietgnn.storage.artifacts import artifact_path, build_once
from quietgnn.storage.manifests import Manifest
from quietgnn.training.loop import Trainer

FORMAT = 1


@dataclass
class WarmStart(Fresh):
    """A job that starts with a run's model. Nodes or edges that the run knew keep their sets."""

    run: Path
    """The run that `init_from` names, or this job's own folder once it has a checkpoint."""
    inputs: RunInputs
    resumed: bool
    """Whether `run` is this job's own folder."""

    def dataset(self, config: Config) -> Dataset:
        return super().dataset(config).like(self.inputs.encoding)

    def graph(self, config: Config, runtime: Runtime) -> TypedGraph:
        inputs, saved_edges, spec = self.inputs, self.inputs.edges, self.target_spec(config)
        prepared, cuts = self.prepared(config, runtime), inputs.cuts
        if saved_edges and saved_edges["split"] == "time" and cuts:
            relation = Relation(*saved_edges["relation"])
            edges = prepared.edge_lists.get(relation)
            if edges and edges.times is not None:
                refuse_changed_unit(str(relation), edges.times, np.array([cut.end for cut in cuts]))
        graph = inputs.conform(prepared)
        if not cuts and not self.resumed:
            cuts = None  # Cut anew, since keeping the run's lack of cuts could leave a set empty.
        spec = replace(spec, name=spec.name or inputs.target_name, cuts=cuts)
        graph = inputs.conform(select_target(graph, spec, runtime.work_dir))
        target = self._relabelled(graph.target)
        predicted = "/".join(target.edges.relation) if target.edges else target.node_type
        if predicted != inputs.target_name:
            raise QuietGNNError(f"{self.run} predicts {inputs.target_name}. Remove dataset.target.")
        if saved_edges and target.split_name != saved_edges["split"]:
            raise QuietGNNError(
                f"The edges keep their sets of {self.run}. Type "
                f"dataset.split={saved_edges['split']}."
            )
        if bool(target.rows) != inputs.has_label_times:
            raise QuietGNNError(f"The labels of {self.run} had no times. Train from the start.")
        if not target.edges:
            target = _keeping_sets(target, self._earlier_split(graph, runtime))
        graph = replace(graph, target=target)
        print_warnings(graph, runtime.console)
        return graph

    def reduce(self, config: Config, graph: TypedGraph, runtime: Runtime) -> Reduced:
        def write(draft: Path) -> Manifest:
            self.inputs.reduce(graph, draft)
            return {}

        files = self.inputs.manifest["files"] or str(self.inputs.folder.absolute())
        key = [FORMAT, graph.key, files]
        folder = artifact_path(runtime.work_dir, "reductions", graph.label, key)
        build_once(folder, FORMAT, write)
        summary = self.run / "summary.json"
        details = json.loads(summary.read_text())["reduction"] if summary.exists() else {}
        return replace(self.inputs.reduce(graph, folder), key=folder.name), details

    def initialize(self, trainer: Trainer, graph: TypedGraph) -> None:
        """Load the run's best weights and learned rows. The optimizers start afresh."""
        checkpoint = best_checkpoint(self.run, list(graph.num_nodes), trainer.runtime)
        trainer.runtime.console.say(f"Starting from the best model of {self.run}")
        load_weights(trainer.model, checkpoint)
        load_rows(trainer.loader, checkpoint, self.inputs, graph, trainer.runtime, trainer.model)

    def save_inputs(
        self, folder: Path, raw: TypedGraph, reduced: TypedGraph, runtime: Runtime
    ) -> None:
        save_inputs(folder, raw, reduced, runtime, self.inputs)

    def _relabelled(self, target: Target) -> Target:
        """Return the target with the run's classes, in the run's order, and with its scale."""
        saved = self.inputs.manifest["task"]
        names, labels = tuple(saved["classes"]), target.labels
        new_classes = set(target.class_names) - set(names)
        if new_classes or target.multi_label != saved["multi"]:
            raise QuietGNNError(
                f"The model of {self.run} has no output for "
                f"{', '.join(sorted(new_classes))[:300] or 'such labels'}. Train from the start."
            )
        if target.class_names != names:
            places = [names.index(name) for name in target.class_names]
            if target.multi_label:
                # A class that this graph lacks is 0, but stays negative in an unlabelled row.
                labels = np.repeat(np.minimum(labels[:, :1], 0), len(names), axis=1)
                labels[:, places] = target.labels
            else:
                labels = np.array([*places, UNLABELLED], np.int32)[labels]
        return replace(target, labels=labels, class_names=names, scale=self.inputs.scale)

    def _earlier_split(self, graph: TypedGraph, runtime: Runtime) -> Split:
        """Return the nodes of `graph` that were in each of the run's sets.

        If the run has not kept its split, that is made again from the run's own graph.
        """
        if split := self.inputs.saved_split(graph):
            return split
        run_graph = Resumed(self.inputs).graph(load_config(self.run), runtime)
        if not self.inputs.describes(run_graph):
            raise QuietGNNError(
                f"{self.run} has not kept its split, and its data has changed. Put that back, and "
                "give the grown graph in another folder."
            )
        node_type = graph.target.node_type
        ids = run_graph.ids(node_type)[np.concatenate(run_graph.split)]
        return split_among(ids, list(map(len, run_graph.split)), graph.ids(node_type))


def _keeping_sets(target: Target, earlier: Split) -> Target:
    """Put each node in its `earlier` set. One that had none stays where a new run has put it.

    Of labels that have times, only those that were trained on keep their set. The earlier held-out
    ones would precede newer training rows.
    """
    assert target.split is not None
    if target.rows:
        earlier = Split(earlier.train, earlier.train[:0], earlier.train[:0])
    known, labelled = np.concatenate(earlier), target.labelled()
    sets = []
    for before, now in zip(earlier, target.split, strict=True):
        still_labelled = np.intersect1d(before, labelled)
        newcomers = np.setdiff1d(now, known)
        sets.append(np.union1d(still_labelled, newcomers))
    digest = zlib.crc32(np.concatenate(sets).data)
    name = f"{target.split_name}, as before ({digest:08x})"
    return replace(target, split=Split(*sets), split_name=name)

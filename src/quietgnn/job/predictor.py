"""Runs a trained model over a graph, and writes its predictions, links or hidden values."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from quietgnn.comm.runtime import Runtime
from quietgnn.config.schema import Config
from quietgnn.datasets.tables.asked_ids import number_strangers
from quietgnn.datasets.tables.sheet import Sheet
from quietgnn.datasets.tables.sources import read_sources
from quietgnn.datasets.targets.selection import print_warnings
from quietgnn.graph.graph import Relation
from quietgnn.job.assembly import Assembly, assemble
from quietgnn.job.representations import depth_of, first_layers, paths_in, write_ids
from quietgnn.job.sources.predicting import Predicting
from quietgnn.job.trained import load_rows, load_weights
from quietgnn.models.network import Network
from quietgnn.tasks.outputs import write_rows
from quietgnn.tasks.predictions import PREDICTIONS, PROBABILITIES, RECOMMENDATIONS
from quietgnn.tasks.recommendations import Recommender
from quietgnn.training.checkpoint_files import Checkpoint
from quietgnn.training.evaluation import Evaluator

_FOR_INFERENCE = {"cache": {"_target_": None, "name": "none"}, "train.class_weights": "none"}
"""One pass gains nothing by a cache, and the classes' weights come from the run's details."""


@dataclass(frozen=True)
class RunPredictor:
    """A run's best model and a graph to run it on. Every method is collective."""

    config: Config
    source: Predicting
    checkpoint: Checkpoint
    task_details: Mapping[str, Any]
    runtime: Runtime

    def predict(self, folder: Path, pairs: Path | Sheet | None, whole: bool) -> None:
        """Write the predictions for the graph's nodes or edges, or for those `pairs`.

        Unless the graph is taken `whole`, the run's held-out edges are left out of it.
        """
        job = self.assemble(replace(self.source, pairs=pairs, whole=whole))
        print_warnings(job.graph, self.runtime.console)
        path, target = self._table_path(folder, PREDICTIONS), job.graph.target
        with self.evaluator(job) as evaluator:
            evaluator.write_predictions(path)
        written = str(path)
        if target.class_names:
            written += f" and {path.with_stem(PROBABILITIES).name}"
        self.runtime.console.say(f"Wrote {written}: {len(target.labels):,} {target.noun}")

    def recommend(self, count: int, sources: Path | Sheet | None, folder: Path) -> None:
        """Write the `count` likeliest new links of each source in a table, or by default of all."""
        opened, console = self.source.opened, self.runtime.console
        assert self.source.inputs.edges is not None
        relation = Relation(*self.source.inputs.edges["relation"])
        nodes, source = np.arange(opened.num_nodes[relation.source]), self.source
        if sources is not None:
            asked = read_sources(sources, opened, relation, console)
            (listed,), strangers = number_strangers(opened, [asked])
            nodes, source = pd.unique(listed), replace(source, strangers=strangers)
        job = self.assemble(source)
        print_warnings(job.graph, console)
        path = self._table_path(folder, RECOMMENDATIONS)
        with self.evaluator(job) as evaluator:
            Recommender(job.graph, evaluator, self.runtime).write(nodes, count, path)
        console.say(f"Wrote {path}: up to {count} for each of {len(nodes):,} '{relation.source}'")

    def represent(self, node_type: str | None, folder: Path) -> None:
        """Write the last hidden values of a type's nodes, by default the target's, with ids."""
        train, predictor = self.config.train, self
        if node_type and train.first_layer == "stored":  # Its tables serve only the whole model.
            fanout = [-1, *(train.eval_fanout or train.fanout)[1:]]
            values = {"train.first_layer": "sampled", "train.eval_fanout": fanout}
            predictor = replace(self, config=self.config.updated(values))
        job = predictor.assemble(self.source)
        graph = job.graph
        name = node_type or graph.target.node_type
        values_path, ids_path = paths_in(folder, node_type)
        depth = 0
        with self.evaluator(job) as evaluator:
            model = evaluator.algorithm.model
            if name in graph.target.seed_types:
                evaluator.write_representations(name, graph.num_nodes[name], values_path)
            else:
                depth = depth_of(name, job.setup.graph, model, job.setup.shape.layers)
                if depth == 0:  # No layer computes this type, so its learned rows stand for it.
                    owned = evaluator.algorithm.loader.owned()[name]
                    chunks = [(owned.ids, owned.values)]
                    write_rows(chunks, graph.num_nodes[name], values_path, self.runtime)
        if depth:  # Only the first layers compute this type.
            with self.evaluator(*first_layers(job, model, name, depth)) as evaluator:
                evaluator.write_representations(name, graph.num_nodes[name], values_path)
        if self.runtime.peers.rank == 0:
            write_ids(graph.ids(name), ids_path)
        self.runtime.console.say(f"Wrote {values_path}, with a row for each id in {ids_path.name}")

    def _table_path(self, folder: Path, table: str) -> Path:
        return folder / f"{table}.{self.config.train.output_format}"

    def assemble(self, source: Predicting) -> Assembly:
        """Return the parts of the job that runs the model on the graph of `source`."""
        config = self.config.updated(_FOR_INFERENCE)
        if config.parallel.extras.get("pushdown") and not source.shipped:
            config = config.updated({"parallel.pushdown": False})  # Each rank reads all rows.
        return assemble(config, source, self.runtime)

    @contextmanager
    def evaluator(self, job: Assembly, model: Network | None = None) -> Iterator[Evaluator]:
        """Yield an evaluator with the run's learned rows, and its weights unless given a model."""
        if model is None:
            job.setup.task.restore(self.task_details)
            model = job.make_model().to(self.runtime.bus.device)
            load_weights(model, self.checkpoint)
        algorithm = job.strategy.build(replace(job.setup, epochs=0), model)
        with closing(algorithm.loader) as loader:
            load_rows(loader, self.checkpoint, self.source.inputs, job.graph, self.runtime, model)
            yield job.final_evaluator(Evaluator(algorithm, job.setup.task, self.runtime))

"""The source for `predict`: a run's own graph or a later copy, read as the run's model reads it."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from quietgnn.comm.runtime import Runtime
from quietgnn.config.components import build, option_class
from quietgnn.config.schema import Config
from quietgnn.datasets.tables.asked_ids import NodeFinder, number_strangers
from quietgnn.datasets.tables.pairs import read_pairs, with_pairs
from quietgnn.datasets.tables.sheet import Sheet
from quietgnn.datasets.targets.selection import select_target, warnings_for
from quietgnn.graph.graph import TypedGraph
from quietgnn.graph.strangers import Strangers, with_strangers
from quietgnn.job.inputs import RunInputs
from quietgnn.job.sources.fresh import Fresh, Reduced
from quietgnn.job.sources.shipped import Shipped
from quietgnn.job.training_labels import with_training_labels
from quietgnn.parallel.data import DataParallel
from quietgnn.parallel.fullgraph.cagnet import OneD
from quietgnn.parallel.setup import Strategy


@dataclass
class Predicting(Fresh):
    """A graph to predict on. It is reduced as the run's was, and its own labels are not read."""

    opened: TypedGraph
    """The prepared graph, before a target is selected."""
    inputs: RunInputs
    split_name: str
    """The name of the run's split, by which its partition is found."""
    scratch: Path
    """A folder for the reduced rows, which a machine's ranks share."""
    shipped: Shipped | None
    """The shipped folder that the graph came from, if any."""
    whole: bool = True
    """Whether the run's held-out edges are in the graph too."""
    pairs: Path | Sheet | None = None
    """The edges to predict, in place of the graph's own."""
    strangers: Strangers = field(default_factory=dict)
    """The unknown ids to add nodes for. Those of `pairs` are added in any case."""

    def graph(self, config: Config, runtime: Runtime) -> TypedGraph:
        inputs, spec, graph = self.inputs, self.target_spec(config), self.opened
        if inputs.edges:
            split = inputs.edges["later_split"] if self.whole else spec.split
            spec = replace(
                spec, name=inputs.target_name, split=split, cuts=inputs.cuts, whole=self.whole
            )
            graph = select_target(inputs.conform(graph), spec, runtime.work_dir)
        else:
            labels = graph.amounts if inputs.scale else graph.target
            graph = replace(graph, warnings=warnings_for(graph, labels))
        if self.pairs and graph.target.edges:
            given, ends = read_pairs(self.pairs, graph, NodeFinder(graph), runtime.console)
            nodes, strangers = number_strangers(graph, ends)
            graph = with_strangers(graph, strangers)
            graph = with_pairs(graph, given._replace(pairs=np.stack(nodes)))
        else:
            graph = with_strangers(graph, self.strangers)
        graph = inputs.conform(graph)
        target = inputs.target(graph, config.dataset.split)
        if not target.edges:
            target = replace(target, split_name=self.split_name)
        if option_class(config.model).reads_labels:
            target = with_training_labels(target, graph, inputs.folder.parent)
        return spec.with_learned_rows(replace(graph, target=target))

    def reduce(self, config: Config, graph: TypedGraph, runtime: Runtime) -> Reduced:
        peers = runtime.peers
        folder = self.scratch / "-".join(map(str, graph.num_nodes.values()))  # Strangers add rows.
        if peers.rank == peers.machine_ranks[0]:
            folder.mkdir(exist_ok=True)
            self.inputs.reduce(graph, folder)  # The machine's other ranks map these files.
        peers.barrier()
        return self.inputs.reduce(graph, folder), {}

    def strategy(self, config: Config, graph: TypedGraph, runtime: Runtime) -> Strategy:
        """Return the simplest strategy that gives the run's outputs from the rows at hand."""
        if self.shipped:
            return self.shipped.strategy(config, graph, runtime)
        if not build(config.parallel).full_graph:
            return DataParallel()
        keys = config.parallel.extras
        return OneD(**{key: keys[key] for key in ("order", "normalize") if key in keys})

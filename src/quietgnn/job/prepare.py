"""The `prepare` command: everything that training would make once, in one process and no GPU."""

import math
import os
from collections.abc import Sequence
from contextvars import copy_context

import numpy as np
import torch

from quietgnn.comm.peers import Peers
from quietgnn.config.components import build
from quietgnn.config.compose import Job
from quietgnn.config.schema import Config
from quietgnn.datasets.tables import rules
from quietgnn.graph.artifacts import verified_bytes
from quietgnn.graph.graph import Graph
from quietgnn.graph.sparse import SparseRows
from quietgnn.job.build import (
    make_graph,
    make_reduced,
    make_runtime,
    make_setup,
)
from quietgnn.job.run import describe
from quietgnn.tasks.metrics import class_counts
from quietgnn.tracking.console import Console

_MOST_CLASSES = 12


def prepare(jobs: Sequence[Job]) -> None:
    """What has been made already is held against its checksums, whatever its size."""
    (context := copy_context()).run(verified_bytes.set, math.inf)
    for job in jobs:
        context.run(_prepare, job.config)


def _prepare(config: Config) -> None:
    strategy = build(config.parallel)
    ranks = config.ranks or int(os.environ.get("WORLD_SIZE", strategy.default_ranks))
    strategy.check(ranks)
    runtime = make_runtime(config, Peers(), torch.device("cpu"))
    graph = make_graph(config, runtime)
    runtime.console.say(describe(config.dataset.name, graph))
    _show(graph, runtime.console)
    graph, _ = make_reduced(config, graph, ranks, runtime)
    strategy.prepare(make_setup(config, graph, ranks, runtime))
    runtime.console.say(f"Ready for {ranks} rank(s), in {runtime.work_dir}")


def _show(graph: Graph, console: Console) -> None:
    """What is worth one look before training, but not a mention in every run."""
    for name, own in graph.encoding.get("rules", {}).items():
        if (whole := rules.describe(own, None)) != rules.describe(own):
            console.say("\n".join([f"All columns of {name}", *whole]))

    def features(name: str) -> str:
        if (rows := graph.features.get(name)) is None:
            return "learned"
        return f"{rows.shape[1]:,}" + ", sparse" * isinstance(rows, SparseRows)

    types = [[name, f"{count:,}", features(name)] for name, count in graph.num_nodes.items()]
    console.table("Types", ["", "nodes", "features"], types)
    relations = [
        [str(relation), f"{len(indices):,}", f"{np.count_nonzero(np.diff(indptr) == 0):,}"]
        for relation, (indptr, indices) in graph.adjacency.items()
    ]
    console.table("Relations", ["", "edges", "targets without one"], relations)
    names, labels = graph.target.class_names, graph.target.labels
    if not names:
        return
    counts = np.array([class_counts(labels[nodes], len(names)) for nodes in graph.split])
    commonest = np.argsort(-counts.sum(0), kind="stable")[:_MOST_CLASSES]
    classes = [[names[own], *(f"{count:,}" for count in counts[:, own])] for own in commonest]
    title = "Classes" if len(names) <= _MOST_CLASSES else "The commonest classes"
    console.table(title, ["", *graph.split._fields], classes)

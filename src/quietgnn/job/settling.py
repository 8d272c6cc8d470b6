"""The choices that need a job's graph: its sampler, norm and inference, and what it may see."""

from pathlib import Path
from typing import Any

import torch

from quietgnn.config.components import build, option_class
from quietgnn.config.edge_defaults import with_edge_defaults
from quietgnn.config.schema import Config
from quietgnn.datasets.targets.edge_inputs import with_edge_inputs
from quietgnn.errors import QuietGNNError
from quietgnn.graph.graph import Target, TypedGraph
from quietgnn.graph.stored import StoredGraph
from quietgnn.models.network import Shape


def settled(config: Config, target: Target, for_loader: bool = False) -> Config:
    """Return the config with the keys that wait for the target, or refuse what its times rule out.

    With `for_loader`, the model is the user's own, and is taken to need a subgraph.
    """
    # With times, the latest few edges say more than all of them, as they do of a node.
    on_edges = target.edges is not None and not target.timed and not for_loader
    config = with_edge_defaults(config, on_edges)
    values: dict[str, Any] = {}
    sampler = config.train.sampler
    if sampler == "auto":
        needs_subgraph = for_loader or option_class(config.model).takes_subgraph
        sampler = "recent" if target.timed else "subgraph" if needs_subgraph else "native"
        values["train.sampler"] = sampler
    has_own_times = target.rows is not None or _rolls(config, target)
    if config.model.norm == "auto":
        # Later rows' inputs drift beyond those of training, and a bounded value cannot follow.
        forecasts_labels = has_own_times and bool(target.class_names or target.scale)
        has_our_layers = not option_class(config.model).takes_subgraph
        values["model.norm"] = "l2" if forecasts_labels and has_our_layers else "none"
    if has_own_times:
        _refuse_shared_sums(config, target)
    # Layer by layer, a node has one value for all seeds, and it is made from all its neighbours.
    if has_own_times or sampler == "recent":
        values["train.inference"] = "sampled"
    return config.updated(values) if values else config


def visible_graph(config: Config, graph: TypedGraph, work_dir: Path) -> TypedGraph:
    """Return the graph with the history, the weights and the edge inputs that the model reads."""
    if _rolls(config, graph.target):
        graph = graph.with_rolling_history()
    if not config.model.edge_weights:
        graph = graph.without_weights()
    model = option_class(config.model)
    if config.model.edge_inputs and model.samples and not model.takes_subgraph:
        graph = with_edge_inputs(graph, work_dir)
    return graph


def stores_sums(config: Config) -> bool:
    """Tell whether the job takes some sums over the graph once, before it trains."""
    return config.train.first_layer == "stored" or not option_class(config.model).samples


def require_fixed_edges(config: Config, graph: TypedGraph) -> None:
    """Refuse stored sums on a graph whose edges are not the same for every seed."""
    if not stores_sums(config):
        return
    choice, advice = "train.first_layer=stored", "Remove train.first_layer."
    if not option_class(config.model).samples:
        choice, advice = f"model={config.model.name}", "Type model=rgcn."
    takes = f"{choice} takes each node's sums once, over all its edges"
    if graph.target.edges:
        raise QuietGNNError(f"{takes}, and a predicted edge must be hidden from them. {advice}")
    if graph.target.timed or graph.timed_relations:
        raise QuietGNNError(f"{takes}, and here they have times, which hide some. {advice}")


def with_stored_tables(config: Config, graph: TypedGraph, shape: Shape) -> TypedGraph:
    """Return the graph with the shapes of the tables that the job's model wants stored, if any."""
    if not stores_sums(config):
        return graph
    if graph.edge_inputs:
        raise QuietGNNError(
            "With train.first_layer=stored the first layer samples no edges, and so cannot read "
            "their features. Remove train.first_layer, or type model.edge_inputs=false."
        )
    with torch.device("meta"):
        stored = build(config.model, graph, shape).stored_rows(graph)
    if stored.samples and not stored.tables:
        raise QuietGNNError(
            "train.first_layer=stored finds no features that the first layer would sum. Remove it."
        )
    return StoredGraph.of(graph, stored, config.reduction.dtype)


def _rolls(config: Config, target: Target) -> bool:
    """Tell whether each seed sees all that precedes it. Pairs that come with times always do."""
    return target.rolling or (target.timed and config.task.history == "rolling")


def _refuse_shared_sums(config: Config, target: Target) -> None:
    """Refuse the options that take one sum over a node's neighbours for all seeds."""
    if build(config.parallel).full_graph:
        raise QuietGNNError(
            f"parallel={config.parallel.name} computes each node once for all seeds, and these "
            "seeds each see the graph as of their own time. Type parallel=data or partitioned."
        )
    if config.parallel.extras.get("pushdown"):
        or_frozen = ", or type task.history=frozen" if target.edges else ""
        raise QuietGNNError(
            "parallel.pushdown has owners send means in place of rows. Here each seed's time gives "
            f"a node other neighbours, so the means would outnumber the rows. Remove it{or_frozen}."
        )

"""The defaults that differ where a task's labels lie on edges, which only the graph can tell.

Validation lists the keys that nobody has set in `train.open_keys`. The job closes them, with the
values for edges or with those of an earlier run.
"""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from quietgnn.config.schema import Config


class _Defaults(NamedTuple):
    on_nodes: Any
    """The value in the task's file."""
    on_edges: Any


_REGRESSION = {"train.fanout": _Defaults([5, 10], [50]), "train.lr": _Defaults(0.003, 0.0005)}
"""A rating is known by its ends' other ratings, and by all of them. The dense weights must learn
slowly, or they memorise what the penalty on the ends keeps out of the rows."""


def open_keys(config: Config, typed: Collection[str]) -> list[str]:
    """Return the keys that have another default on edges, and that no file or override has set."""
    if config.task.name != "regression":
        return []
    values, chosen = config.flat(), set(typed)
    if config.model.layers or config.train.eval_fanout:  # These go with a fan-out.
        chosen.add("train.fanout")
    return [
        key
        for key, defaults in _REGRESSION.items()
        if key not in chosen and values[key] == defaults.on_nodes
    ]


def with_edge_defaults(config: Config, on_edges: bool) -> Config:
    """Return the config with its open keys at their defaults for nodes, or `on_edges`."""
    values = {key: defaults.on_edges for key, defaults in _REGRESSION.items()}
    return closed(config, values if on_edges else config.flat())


def closed(config: Config, values: Mapping[str, Any]) -> Config:
    """Return the config with its open keys set from `values`, and with what follows from them."""
    if not config.train.open_keys:
        return config
    chosen = {key: values[key] for key in config.train.open_keys}
    if fanout := chosen.get("train.fanout"):
        chosen |= {"train.eval_fanout": fanout, "model.layers": len(fanout)}
    return config.updated(chosen | {"train.open_keys": []})

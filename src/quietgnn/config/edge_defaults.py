"""The defaults that differ where a task's labels lie on edges, which only the graph can tell.

The task's file lists such keys in `train.open_keys`, and validation strikes those that a user has
set. The job fills in the rest, with the values for edges or with those of an earlier run.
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


def still_open(config: Config, typed: Collection[str]) -> list[str]:
    """Return the open keys that are not typed, and that no file has given another value."""
    values, chosen = config.flat(), set(typed)
    if config.model.layers or len(config.train.eval_fanout or ()) > 1:  # These choose the depth.
        chosen.add("train.fanout")
    untyped = (key for key in config.train.open_keys if key not in chosen)
    return [key for key in untyped if values[key] == _REGRESSION[key].on_nodes]


def with_edge_defaults(config: Config, on_edges: bool) -> Config:
    """Return the config with its open keys at their defaults for nodes, or `on_edges`."""
    values = {key: defaults.on_edges for key, defaults in _REGRESSION.items()}
    return fill_open_keys(config, values if on_edges else config.flat())


def fill_open_keys(config: Config, values: Mapping[str, Any]) -> Config:
    """Return the config with those of its open keys that `values` has, and what follows."""
    train = config.train
    filled: dict[str, Any] = {key: values[key] for key in train.open_keys if key in values}
    if not filled:
        return config
    if fanout := filled.get("train.fanout"):
        eval_fanout = values.get("train.eval_fanout", fanout)
        if train.eval_fanout and train.eval_fanout != train.fanout:  # One count serves all layers.
            eval_fanout = train.eval_fanout[:1] * len(fanout)
        filled |= {"train.eval_fanout": eval_fanout, "model.layers": len(fanout)}
    remaining = [key for key in train.open_keys if key not in filled]
    return config.updated(filled | {"train.open_keys": remaining})

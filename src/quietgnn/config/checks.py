"""The values that each key may take, and the combinations that make sense."""

import math
from collections.abc import Callable, Collection
from operator import attrgetter
from typing import Any

from quietgnn.cache.budget import Budget
from quietgnn.config.components import parameters
from quietgnn.config.schema import Config
from quietgnn.errors import QuietGNNError, suggestion

_CHOICES = {
    "device": ("auto", "cpu", "cuda"),
    "dataset.split": ("standard", "full", "random"),
    "train.sampler": ("native", "dgl"),
    "wandb.mode": ("offline", "online", "disabled"),
}


def _is_fanout(value: list[Any]) -> bool:
    return bool(value) and all(isinstance(n, int) and (0 < n < 2**31 or n == -1) for n in value)


def _is_level(value: Any) -> bool:
    return (
        isinstance(value, list) and len(value) == 2 and all(type(n) is int and n > 0 for n in value)
    )


_RANGES: dict[str, tuple[Callable[[Any], bool], tuple[str, ...]]] = {
    "above 0": (
        lambda value: 0 < value < math.inf,
        (
            *("ranks", "dataset.scale", "model.hidden", "model.layers", "model.embedding_dim"),
            *("cache.profile_epochs", "cache.host_gb_per_second", "cache.peer_gb_per_second"),
            *("train.epochs", "train.batch_size", "train.steps_per_epoch", "train.timeout_seconds"),
        ),
    ),
    "0 or more": (
        lambda value: 0 <= value < math.inf,
        ("seed", "train.lr", "train.sparse_lr", "train.weight_decay", "train.prefetch"),
    ),
    "at least 0 and below 1": (lambda value: 0 <= value < 1, ("model.dropout",)),
    "a list with a count above 0, or -1 for all, for each layer, as in [10,10]": (
        _is_fanout,
        ("train.fanout", "train.eval_fanout"),
    ),
    "two widths above 0, for the predicted type and for the other types, as in [32,8]": (
        _is_level,
        ("reduction.level",),
    ),
}


def settle_depth(config: Config, typed: Collection[str]) -> None:
    """Give the model and both fan-outs one number of layers. Only a typed conflict is an error."""
    _check_values(config)
    model, train = config.model, config.train
    if model.layers is None or ("train.fanout" in typed and "model.layers" not in typed):
        model.layers = len(train.fanout)

    def fitted(key: str, fanout: list[int], layers: int) -> list[int]:
        meant = (fanout[:1] * layers + fanout)[-layers:]
        if key in typed and len(fanout) not in (1, layers):
            raise QuietGNNError(
                f"{key} has {len(fanout)} entries, but the model has {layers} layer(s). "
                f"Give one for each layer, as in {key}={_typed(meant)}."
            )
        return meant

    train.fanout = fitted("train.fanout", train.fanout, model.layers)
    train.eval_fanout = fitted("train.eval_fanout", train.eval_fanout or train.fanout, model.layers)


def check_config(config: Config) -> None:
    Budget.parse(config.cache.budget)
    for section in (config.model, config.cache, config.reduction, config.parallel):
        parameters(section)
    for key in ("path", "scale"):
        if getattr(config.dataset, key) is not None and key not in parameters(config.dataset):
            raise QuietGNNError(f"dataset={config.dataset.name} takes no dataset.{key}. Remove it.")
    if config.reduction.level is not None and "level" not in parameters(config.reduction):
        raise QuietGNNError(f"reduction={config.reduction.name} takes no reduction.level.")


def _check_values(config: Config) -> None:
    for key, choices in _CHOICES.items():
        if (value := attrgetter(key)(config)) not in (*choices, None):
            raise QuietGNNError(f"There is no {key}={value}. {suggestion(value, choices)}")
    for wanted, (accepts, keys) in _RANGES.items():
        for key in keys:
            if (value := attrgetter(key)(config)) is not None and not accepts(value):
                raise QuietGNNError(f"{key}={_typed(value)} is not valid. It must be {wanted}.")


def _typed(value: Any) -> str:
    return str(value).replace(" ", "")

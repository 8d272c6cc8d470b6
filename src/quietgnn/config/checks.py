"""The values that each key may take, and the combinations that make sense."""

import math
from collections.abc import Callable, Collection
from operator import attrgetter
from typing import Any

from quietgnn.config.components import build, parameters, target
from quietgnn.config.schema import Config
from quietgnn.errors import QuietGNNError, suggestion
from quietgnn.fullgraph.cagnet import ONE_TYPE_ONLY
from quietgnn.graph.partition import PARTITIONERS
from quietgnn.kernels.backend import KERNELS, PRECISIONS, Selection
from quietgnn.models.gcn import GCN
from quietgnn.models.pyg import PyG
from quietgnn.reduction.encoding import DTYPES
from quietgnn.store.cache.budget import Budget
from quietgnn.tasks.metrics import METRICS
from quietgnn.units import parse_rate

_MOST_LAYERS = 1000

_CHOICES = {
    "device": ("auto", "cpu", "cuda"),
    "scale": ("laptop", "paper", "tiny"),
    "dataset.split": ("standard", "full", "random"),
    "cache.prefer": ("R", "E", "O", "EO"),
    "cache.costs": ("exact", "published"),
    "parallel.partitioner": PARTITIONERS,
    "parallel.scheme": ("halo", "designed"),
    "parallel.order": ("cheapest", "published"),
    "reduction.dtype": DTYPES,
    "train.kernels": KERNELS,
    "train.precision": PRECISIONS,
    "train.metric": ("auto", *METRICS),
    "train.sampler": ("native", "subgraph", "dgl"),
    "wandb.mode": ("offline", "online", "disabled"),
}

# Keys that only some options take, with what to do about the others.
_OPTION_KEYS = {
    "dataset.path": "Remove it.",
    "dataset.scale": "Remove it.",
    "model.module": "Type model=pyg, or remove it.",
    "reduction.level": "Type reduction=meta, or remove it.",
    "reduction.ratio": "Type reduction=auto, or remove it.",
    "cache.prefer": "Type cache=miss_penalty, or remove it.",
    "cache.window": "Type cache=lookahead, or remove it.",
    "parallel.partitioner": "Type parallel=partitioned, or remove it.",
    "parallel.pushdown": "Type parallel=partitioned, or remove it.",
    "cache.costs": "Type cache=miss_penalty, or remove it.",
    "dataset.features": "It is for dataset=coo.",
    "dataset.classes": "It is for dataset=coo and the IGBH sets.",
    "dataset.mirror": "It has nothing to download.",
    **dict.fromkeys(
        ("dataset.reverse", "dataset.encoding", "dataset.categories"), "It is for dataset=csv."
    ),
    **dict.fromkeys(
        ("parallel.scheme", "parallel.coding", "parallel.halo_cap"),
        "Type parallel=coded, or remove it.",
    ),
    **dict.fromkeys(
        ("parallel.order", "parallel.normalize", "parallel.timing"),
        "Type parallel=cagnet_1d, or remove it.",
    ),
    "parallel.sparse": "Type parallel=cagnet_1d or cagnet_15d, or remove it.",
    "parallel.replication": "Type parallel=cagnet_15d or coded, or remove it.",
}


def _is_fanout(value: list[Any]) -> bool:
    return bool(value) and all(isinstance(n, int) and (0 < n < 2**31 or n == -1) for n in value)


def _is_class_weights(value: Any) -> bool:
    if not isinstance(value, list):
        return value in ("auto", "none", "balanced", True, False)
    return any(value) and all(type(n) in (int, float) and 0 <= n < math.inf for n in value)


_RANGES: dict[str, tuple[Callable[[Any], bool], tuple[str, ...]]] = {
    "above 0": (
        lambda value: 0 < value < math.inf,
        (
            *("ranks", "dataset.scale", "model.hidden", "model.layers", "model.embedding_dim"),
            *("model.heads", "reduction.ratio", "cache.window", "parallel.replication"),
            *("dataset.features", "dataset.classes"),
            *("cache.profile_epochs", "cache.host_gb_per_second", "cache.peer_gb_per_second"),
            *("train.epochs", "train.batch_size", "train.steps_per_epoch", "train.timeout_seconds"),
        ),
    ),
    "0 or more": (
        lambda value: 0 <= value < math.inf,
        (
            *("seed", "train.lr", "train.sparse_lr", "train.weight_decay", "train.prefetch"),
            *("parallel.halo_cap", "train.checkpoint_every"),
        ),
    ),
    "auto, none, balanced, or a weight for each class, as in [1,20]": (
        _is_class_weights,
        ("train.class_weights",),
    ),
    f"at most {_MOST_LAYERS}": (lambda value: value <= _MOST_LAYERS, ("model.layers",)),
    "a rate, as in 100mbit or 10gbit": (lambda value: bool(parse_rate(value)), ("link",)),
    "at least 0 and below 1": (lambda value: 0 <= value < 1, ("model.dropout",)),
    "a list with a count above 0, or -1 for all, for each layer, as in [10,10]": (
        _is_fanout,
        ("train.fanout", "train.eval_fanout"),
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
    if config.reduction.level is not None:
        _check_level(config.reduction.level)
    for key in _OPTION_KEYS:
        group, name = key.split(".")
        section = getattr(config, group)
        if getattr(section, name) != getattr(type(section), name) and name not in parameters(
            section
        ):
            raise QuietGNNError(f"{group}={section.name} takes no {key}. {_OPTION_KEYS[key]}")
    if "level" in parameters(config.reduction) and config.reduction.level is None:
        raise QuietGNNError(
            f"reduction={config.reduction.name} needs a reduction.level, as in [32,8]."
        )
    if config.resume and config.run_dir is None:
        raise QuietGNNError("resume=true needs the run's folder. Add run_dir=FOLDER.")
    if config.link and config.wandb.mode == "online":
        raise QuietGNNError(
            "A shaped link is cut off from the outside. Type link=null, or wandb.mode=offline and "
            "upload the runs later with wandb sync."
        )
    Selection(config.train.kernels)  # It refuses kernels that are not installed.
    build(config.dataset)
    build(config.reduction)
    _check_combination(config)


def _check_combination(config: Config) -> None:
    model, strategy = config.model, build(config.parallel)
    if strategy.full_graph:
        _check_full_graph(config)
    if config.ranks is not None:
        strategy.check(config.ranks)
    if target(config.dataset).timing_only and config.train.evaluate:
        raise QuietGNNError(
            f"dataset={config.dataset.name} makes up its labels, so no accuracy would mean "
            "anything. Type train.evaluate=false."
        )
    if issubclass(target(model), PyG):
        _check_pyg(config)
    if config.parallel.pushdown and not target(model).linear:
        raise QuietGNNError(
            f"parallel.pushdown needs a first layer that sums, and model={model.name} weighs each "
            "row by attention. Type model=rgcn, sage or gcn, or remove parallel.pushdown."
        )
    if "heads" in parameters(model) and model.hidden % model.heads:
        raise QuietGNNError(
            f"model={model.name} splits model.hidden={model.hidden} among model.heads="
            f"{model.heads}. Type model.hidden={model.hidden + -model.hidden % model.heads}."
        )


def _check_pyg(config: Config) -> None:
    chosen, module = f"model={config.model.name}", config.model.module
    if not isinstance(module, dict) or "_target_" not in module:
        raise QuietGNNError(
            f"{chosen} needs a class, as in model.module._target_=torch_geometric.nn.GAT."
        )
    if config.train.sampler != "subgraph":
        raise QuietGNNError(
            f"{chosen} takes one subgraph, and train.sampler={config.train.sampler} gives a block "
            "for each layer. Type train.sampler=subgraph."
        )
    asked = {
        "parallel.pushdown": (
            config.parallel.pushdown,
            "hands the first layer means in place of rows",
        ),
        "train.precision": (
            config.train.precision != "float32",
            "is that of QuietGNN's own products",
        ),
    }
    for key, (used, reason) in asked.items():
        if used:
            raise QuietGNNError(
                f"{key} {reason}, and {chosen} has layers of its own. Type model=rgcn, sage or "
                f"gcn, or remove {key}."
            )


def _check_full_graph(config: Config) -> None:
    chosen = f"parallel={config.parallel.name}"
    if target(config.dataset).heterogeneous:
        raise QuietGNNError(
            f"{chosen} cannot train the heterogeneous dataset={config.dataset.name}. "
            + ONE_TYPE_ONLY
        )
    if config.cache._target_ is not None:
        raise QuietGNNError(
            f"{chosen} reads every row in every step, so cache={config.cache.name} has nothing to "
            "choose. Type cache=none, or parallel=partitioned."
        )
    if target(config.model) is not GCN:
        raise QuietGNNError(
            f"{chosen} trains a GCN, and not model={config.model.name}. Type model=gcn, or "
            "parallel=partitioned."
        )


def _check_level(level: Any) -> None:
    typed = f"reduction.level={_typed(level)}"
    if not isinstance(level, list) or len(level) != 2:
        raise QuietGNNError(
            f"{typed} is not two widths. Give the predicted type's, then that of the other "
            "featured types, as in [32,8]."
        )
    for whose, width in zip(("the predicted type", "the other types"), level, strict=True):
        if type(width) is not int or width <= 0:
            cause = (
                "not a whole number" if type(width) is not int else "negative" if width else "zero"
            )
            raise QuietGNNError(
                f"{typed}: the width for {whose} is {cause}. Each must be 1 or more, as in [32,8]."
            )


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

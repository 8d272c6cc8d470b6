"""Turns the tree that Hydra has composed for one job into a typed config that is known to work."""

from collections.abc import Collection, Sequence
from difflib import get_close_matches
from typing import Any

from omegaconf import DictConfig, OmegaConf
from pydantic_core import to_jsonable_python

from quietgnn.config.checks import check_combination
from quietgnn.config.components import (
    chosen_option,
    convert_value,
    option_class,
    parameters,
    stock_options,
    takes,
)
from quietgnn.config.edge_defaults import still_open
from quietgnn.config.overrides import GROUPS, unknown_key
from quietgnn.config.schema import COMPONENTS, KEYS, NAMED_BY, Component, Config, as_typed
from quietgnn.errors import QuietGNNError

_LAST_WORDS = {key.split(".")[-1] for key in (*KEYS, *GROUPS)}
_FILLED_BY_THE_JOB = {"model": 2, "task": 2, "optimizer": 1, "scheduler": 1, "sampler": 1}
"""For each group, how many of an option's first parameters come from the job and not from keys."""
_MOST_NAMED_OPTIONS = 4


def validate_config(
    tree: DictConfig, typed: Collection[str], run_dir: str | None
) -> tuple[Config, list[str]]:
    """Return a job's config, and the keys that were dropped because its options do not take them.

    Args:
        tree: The job's keys, as Hydra has composed them.
        typed: The keys that overrides have set, which win where two keys depend on each other.
        run_dir: The folder that `run_dir` or Hydra's own keys have named, if any.
    """
    job_keys = OmegaConf.masked_copy(tree, [str(key) for key in tree if key != "hydra"])
    config = Config.from_tree(OmegaConf.to_container(job_keys, resolve=True, throw_on_missing=True))
    _refuse_lookalikes(config, typed, unresolved=str(job_keys))
    values: dict[str, Any] = {"run_dir": run_dir, **dependent_values(config, typed)}
    values["train.open_keys"] = still_open(config, typed)
    if not config.train.evaluate and "train.patience" not in typed:
        values["train.patience"] = None  # It was a task's default, and needs validation.
    dropped = []
    for group in COMPONENTS:
        option = getattr(config, group)
        values[group] = _taken_keys(group, option)
        unused = (key for key in option.extras if key not in values[group])
        dropped += [f"{group}.{key}" for key in unused if option.extras[key] is not None]
    # Whole sections go first, so that they do not undo the single keys.
    config = config.updated({group: values[group] for group in COMPONENTS} | values)
    for group in NAMED_BY:
        config, unused_keys = _with_named_option(config, group, typed)
        dropped += unused_keys
    check_combination(config)
    return config, dropped


def _with_named_option(
    config: Config, group: str, typed: Collection[str]
) -> tuple[Config, list[str]]:
    """Check the section of a user's sampler or partitioner, and return the keys that it drops."""
    if group not in config.extras:
        return config, []
    tree, option = config.tree(), chosen_option(config, group)
    given = [f"{group}.{key}" for key in tree.pop(group)]
    if config.flat().get(NAMED_BY[group]) is None:  # The job has no use for such an option.
        return Config.from_tree(tree), [key for key in given if key in typed]
    if option.name in stock_options(group):
        return Config.from_tree(tree), given
    section = _taken_keys(group, option)
    unused = [f"{group}.{key}" for key in option.extras if key not in section]
    return config.updated({group: section}), unused


def _refuse_lookalikes(config: Config, typed: Collection[str], unresolved: str) -> None:
    """Refuse an added key that is probably a slip, unless an interpolation uses it.

    Such a key resembles one of ours, or a file has put it in a section that has no options.
    """
    plain_sections = ("train", "disk", "wandb", "tag")
    added = [f"{name}.{key}" for name in plain_sections for key in getattr(config, name).extras]
    for key in (*(key for key in config.extras if key not in NAMED_BY), *added):
        resembles_ours = get_close_matches(key.split(".")[-1], _LAST_WORDS, 1, 0.8)
        from_a_file = key in added and key not in typed
        if (resembles_ours or from_a_file) and f"${{{key}" not in unresolved:
            raise unknown_key(key)


def _taken_keys(group: str, option: Component) -> dict[str, Any]:
    """Return the option's section with only the keys that its class takes, checked by type."""
    section = option.tree()
    for key in option.extras:
        if takes(option, key):
            value = convert_value(option, key, group)
            section[key] = to_jsonable_python(value, inf_nan_mode="constants")
        else:
            del section[key]
    from_keys = list(parameters(option).values())[_FILLED_BY_THE_JOB.get(group, 0) :]
    for parameter in from_keys:
        is_named = parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
        is_required = is_named and parameter.default is parameter.empty
        if is_required and section.get(parameter.name) is None:
            raise QuietGNNError(f"{group}={option.name} needs a {group}.{parameter.name}.")
    return section


def dependent_values(config: Config, typed: Collection[str]) -> dict[str, Any]:
    """Return the keys that follow from others: the depth, the fan-outs and the kind of inference.

    The model and both fan-outs get one number of layers. Only a conflict of typed keys is an error.
    """
    train, layers = config.train, config.model.layers
    if layers is None or ("train.fanout" in typed and "model.layers" not in typed):
        layers = len(train.fanout)
    values: dict[str, Any] = {"model.layers": layers}
    for key, given in (("train.fanout", train.fanout), ("train.eval_fanout", train.eval_fanout)):
        fanout = given or values["train.fanout"]
        padded = fanout[:1] * layers + fanout  # Further layers repeat the first count.
        values[key] = padded[-layers:]
        if key in typed and len(fanout) not in (1, layers):
            raise QuietGNNError(
                f"{key} has {len(fanout)} entries, but the model has {layers} layer(s). "
                f"Give one for each layer, as in {key}={as_typed(values[key])}."
            )
    needs_sampling = "train.eval_fanout" in typed or not option_class(config.model).is_layerwise()
    if needs_sampling and "train.inference" not in typed:
        values["train.inference"] = "sampled"
    return values


def refuse_unused(configs: Sequence[tuple[Config, Collection[str]]]) -> None:
    """Refuse a key that no job of a command takes. `configs` pairs each with its dropped keys."""
    taken = {
        f"{group}.{key}"
        for config, _ in configs
        for group in (*COMPONENTS, *NAMED_BY)
        for key in chosen_option(config, group).extras
    }
    for config, dropped in configs:
        for key in dropped:
            if key not in taken:
                raise _unused_key(config, key)


def _unused_key(config: Config, key: str) -> QuietGNNError:
    """Return the error for a key that no job takes, which names the options that would."""
    group = key.partition(".")[0]
    option, takers = chosen_option(config, group), options_taking(key)
    if group in NAMED_BY and group not in config.extras:
        return QuietGNNError(f"{key} is for a {group} of your own. Type {NAMED_BY[group]}=NAME.")
    if not takers:
        return unknown_key(key, (f"{group}.{name}" for name in parameters(option)))
    advice = f"Type {group}={' or '.join(takers)}, or remove it."
    if len(takers) > _MOST_NAMED_OPTIONS:
        advice = "Remove it."
    return QuietGNNError(f"{group}={option.name} takes no {key}. {advice}")


def options_taking(key: str) -> list[str]:
    """List the names of our own options that take a dotted key."""
    group, _, parameter = key.partition(".")
    return [
        name for name, option in stock_options(group).items() if parameter in parameters(option)
    ]

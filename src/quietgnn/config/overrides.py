"""Reads `key=value` arguments, names the mistakes in them, and expands sweeps."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass
from itertools import accumulate, islice, product
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString, ValueType
from hydra.errors import HydraException

from quietgnn.config.schema import Config
from quietgnn.errors import QuietGNNError, suggestion

MOST_NESTING = 8
MOST_CHARACTERS = 100_000
MOST_JOBS = 10_000
OPEN_SECTION = "model.module."
"""Its keys are a user's class's arguments, which the schema cannot know."""
_PATH_KEYS = ("data_root", "work_dir", "run_dir", "dataset.path", "dataset.mirror")
_LIST_KEYS = ("train.fanout", "train.eval_fanout", "reduction.level")


def config_keys(section: Any = Config, prefix: str = "") -> Iterator[str]:
    for field in fields(section):
        if is_dataclass(field.type):
            yield from config_keys(field.type, f"{field.name}.")
        else:
            yield prefix + field.name


def quoted(value: object) -> str:
    """As the value of an override, whatever characters it has."""
    return str(QuotedString(str(value), Quote.single).with_quotes())


def parse(argument: str, groups: Mapping[str, Sequence[str]]) -> Override:
    """`groups` lists the options of each config group."""
    key, _, value = argument.partition("=")
    depths = accumulate((c in "[{(") - (c in "]})") for c in argument)
    if len(argument) > MOST_CHARACTERS or max(depths, default=0) > MOST_NESTING:
        raise QuietGNNError(
            f"The override of {key[:80]} is over {MOST_CHARACTERS:,} characters long, or nests "
            f"over {MOST_NESTING} levels deep."
        )
    try:
        override = OverridesParser.create().parse_override(argument)
    except HydraException as error:
        if key not in _PATH_KEYS or not value:
            raise QuietGNNError(
                f"Cannot read '{argument}'. An override is key=value, as in train.epochs=5 or "
                "train.fanout=[10,10]."
            ) from error
        # Hydra's grammar has no place for many characters that paths do have.
        return parse(f"{key}={quoted(value)}", groups)

    key = override.key_or_group
    if key in groups:
        for option in _values(override):
            if option.strip("'\"") not in groups[key]:
                raise QuietGNNError(
                    f"There is no {key}={option}. {suggestion(option, groups[key])}"
                )
    elif key in _LIST_KEYS:
        _check_is_list(override, value)
    elif key.startswith("hydra."):
        raise QuietGNNError(f"{key} has no effect here. A run's folder is set by run_dir.")
    elif key not in config_keys() and not key.startswith(OPEN_SECTION):
        valid = [name for name in (*config_keys(), *groups) if "_target_" not in name]
        in_section = [name for name in valid if name.endswith(f".{key.split('.')[-1]}")]
        hint = f"Did you mean {' or '.join(in_section)}?" if in_section else suggestion(key, valid)
        raise QuietGNNError(f"There is no config key {key}. {hint}")
    return override


def expand(overrides: Sequence[Override], multirun: bool) -> list[list[str]]:
    """The overrides of each job. Of two for one key, the later wins."""
    axes = []
    for override in {override.key_or_group: override for override in overrides}.values():
        if override.is_sweep_override() and not multirun:
            raise QuietGNNError(f"{override.input_line} is a sweep. Add -m (--multirun) to run it.")
        if override.is_delete():
            raise QuietGNNError(f"{override.input_line}: a key can be set, but not deleted.")
        axes.append([f"{override.key_or_group}={value}" for value in _values(override)])
    if math.prod(map(len, axes)) > MOST_JOBS:
        raise QuietGNNError(f"This sweep has over {MOST_JOBS:,} jobs. Split it up.")
    return [list(job) for job in product(*axes)]


def _values(override: Override) -> list[str]:
    if not override.is_sweep_override():
        return [override.get_value_element_as_str()]
    if not override.is_discrete_sweep() or override.value_type is ValueType.GLOB_CHOICE_SWEEP:
        raise QuietGNNError(f"{override.input_line}: list the values to sweep, or use range().")
    return list(islice(override.sweep_string_iterator(), MOST_JOBS + 1))


def _check_is_list(override: Override, typed: str) -> None:
    """To Hydra, 32,8 is a sweep and 32_8 is the number 328."""
    if all(value.startswith(("[", "null", "$")) for value in _values(override)):
        return
    parts = typed.strip("'\"").replace("_", ",").split(",")
    key = override.key_or_group
    meant = all(part.strip().lstrip("-").isdigit() for part in parts)
    if key == "reduction.level" and not (meant and len(parts) == 2):
        usable = len(parts) == 1 and parts[0].isdigit() and int(parts[0]) > 0
        parts = 2 * parts if usable else ["32", "8"]
    elif not meant:
        parts = ["10", "10"]
    wanted = "two widths, the predicted type's and the others'" if "level" in key else "a list"
    raise QuietGNNError(f"{key}={typed} is not {wanted}. Use brackets: {key}=[{','.join(parts)}]")

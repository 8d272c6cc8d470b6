"""Makes the object that a config section's `_target_` names, from the keys that it takes."""

import inspect
from collections.abc import Mapping
from functools import cache, partial
from pkgutil import resolve_name
from typing import Any, get_origin

from hydra.errors import InstantiationException
from hydra.utils import instantiate

from quietgnn.config.keys import to_tree
from quietgnn.config.schema import Component
from quietgnn.errors import QuietGNNError


def target(section: Component) -> Any:
    """None for an option such as `cache=none`."""
    try:
        return section._target_ and resolve_name(section._target_)
    except (ImportError, AttributeError, ValueError) as error:
        raise QuietGNNError(
            f"The option '{section.name}' names {section._target_}, which did not import: {error}"
        ) from error


def parameters(section: Component) -> Mapping[str, inspect.Parameter]:
    return _parameters(target(section)) if section._target_ else {}


@cache
def _parameters(kind: Any) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(kind, eval_str=True).parameters
    except NameError:  # It imports some types for type checkers alone.
        return inspect.signature(kind).parameters


def build(section: Component, *arguments: Any, **offered: Any) -> Any:
    """It gets those of `offered` that it takes. A null key leaves its parameter's default."""
    if section._target_ is None:
        return None
    accepted = parameters(section)
    keys = {key: value for key, value in (offered | to_tree(section)).items() if key in accepted}
    if any(own.kind is own.VAR_KEYWORD for own in accepted.values()):
        keys |= section.own
    # Only these go through Hydra, which would look for interpolations in the other values again.
    nested = {key: keys.pop(key) for key, value in section.own.items() if _names_a_class(value)}
    for key in nested.keys() & accepted.keys():
        if get_origin(accepted[key].annotation) is partial:
            nested[key] = {**nested[key], "_partial_": True}
    try:
        path = section._target_.replace(":", ".")
        make = instantiate({"_target_": path, **nested}, _partial_=True, _convert_="all")
    except InstantiationException as error:
        raise QuietGNNError(
            f"{' or '.join(own['_target_'] for own in nested.values()) or section._target_} did "
            f"not load: {' '.join(str(error.__cause__ or error).split())} PyG comes with pip "
            "install torch-geometric, and --config-dir makes a folder's modules importable."
        ) from error
    return make(*arguments, **{key: value for key, value in keys.items() if value is not None})


def _names_a_class(value: Any) -> bool:
    return isinstance(value, dict) and "_target_" in value

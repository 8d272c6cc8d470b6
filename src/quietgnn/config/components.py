"""Makes the object that a config section's `_target_` names."""

import inspect
from collections.abc import Collection
from dataclasses import asdict
from pkgutil import resolve_name
from typing import Any

from hydra.errors import InstantiationException
from hydra.utils import instantiate

from quietgnn.config.schema import Component
from quietgnn.errors import QuietGNNError


def parameters(section: Component) -> Collection[str]:
    return () if section._target_ is None else inspect.signature(target(section)).parameters


def has_optional_self_term(model: Component) -> bool:
    """R-GAT has, under any option's name, and so have its subclasses."""
    return "self_term" in parameters(model)


def build(section: Component, *arguments: Any) -> Any:
    """None for an option such as `cache=none`. A null key leaves its parameter's default."""
    if section._target_ is None:
        return None
    accepted = parameters(section)
    keys = {k: v for k, v in asdict(section).items() if k in accepted and v is not None}
    return target(section)(*arguments, **{k: _factory(v) for k, v in keys.items()})


def _factory(value: Any) -> Any:
    """A key that names a class of its own becomes a function that makes it."""
    if not isinstance(value, dict) or "_target_" not in value:
        return value
    try:
        return instantiate(value, _partial_=True, _convert_="all")
    except InstantiationException as error:
        cause = error.__cause__ or error
        raise QuietGNNError(
            f"{value['_target_']} did not load: {' '.join(str(cause).split())} PyG comes with pip "
            "install torch-geometric, and --config-dir makes a folder's modules importable."
        ) from error


def target(section: Component) -> Any:
    try:
        return resolve_name(str(section._target_))
    except (ImportError, AttributeError, ValueError) as error:
        raise QuietGNNError(
            f"The option '{section.name}' names {section._target_}, which did not import: {error}"
        ) from error

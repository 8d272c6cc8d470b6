"""Makes the object that a config section's `_target_` names."""

import inspect
from collections.abc import Collection
from dataclasses import asdict
from pkgutil import resolve_name
from typing import Any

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
    return target(section)(*arguments, **keys)


def target(section: Component) -> Any:
    try:
        return resolve_name(str(section._target_))
    except (ImportError, AttributeError, ValueError) as error:
        raise QuietGNNError(
            f"The option '{section.name}' names {section._target_}, which did not import: {error}"
        ) from error

"""What a model or a strategy is told of a job's other options, so that it can refuse them."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class Choices(NamedTuple):
    keys: Mapping[str, Any]
    """The config's, as in `model.hidden`."""
    classes: Mapping[str, Any]
    """By group, the option's class, or None."""

    def typed(self, group: str) -> str:
        return f"{group}={self.keys[f'{group}.name']}"

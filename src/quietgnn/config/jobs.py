"""Describes one job of a command, as it goes from the command line to the ranks that run it."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from quietgnn.config.overrides import key_of
from quietgnn.config.schema import Config


@dataclass(frozen=True)
class Job:
    """A validated config, with what a command needs in order to run it and to name it."""

    config: Config
    number: int | None = None
    """The job's place in a sweep, or None outside one."""
    label: str = ""
    """The overrides that set this job apart from the sweep's other jobs."""
    overrides: tuple[str, ...] = ()
    subdir: str = ""
    """The job's folder, relative to the sweep's."""
    dropped: tuple[str, ...] = ()
    """The keys that the job was given, and that its options do not take."""
    quiet: bool = False
    """Whether the job's output goes to a file in its folder."""
    action: Callable[..., object] | None = None
    """A function for the ranks to call in place of training, with the keyword `peers`."""

    @property
    def typed(self) -> set[str]:
        """The keys that overrides have set."""
        return set(map(key_of, self.overrides))

    @property
    def folder(self) -> Path:
        """The job's own folder, once the command has placed it."""
        return Path(str(self.config.run_dir))

    def updated(self, values: Mapping[str, Any]) -> Self:
        """Return the job with other values for some keys of its config."""
        return replace(self, config=self.config.updated(values))


def has_tasks_model(config: Config, typed: Collection[str]) -> bool:
    """Tell whether the model is link prediction's default, and not one of the `typed` keys."""
    return config.model.name == "lightgcn" and "model" not in typed

"""What keeps earlier releases' programs and stored data working. Old names live here alone."""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NamedTuple

_MOVED = {
    "quietgnn.cache": "quietgnn.store.cache",
    "quietgnn.parallel.fullgraph": "quietgnn.fullgraph",
    "quietgnn.parallel.minibatch": "quietgnn.parallel",
}
"""The packages that option files and saved configs name, and where they are now."""


def added_keys(rgat: bool) -> dict[str, Any]:
    """Config keys that a saved run may lack, with the values that do what it did."""
    return {
        "model.self_term": not rgat,
        "model.module": None,
        "train.kernels": "auto",
        "train.precision": "float32",
    }


def released_path(path: str | None) -> str | None:
    """A class's path as it was released, for what is compared with a stored copy or hashed."""
    for old, new in _MOVED.items():
        inside = (path or "").removeprefix(f"{new}.")
        if path and inside != path and not path.startswith(tuple(_MOVED)):
            return f"{old}.{inside}"
    return path


class Offer(NamedTuple):
    """Now `Candidates`."""

    shelf: Any
    ids: Any
    priority: Any


class ProblemAliases:
    def shelves(self: Any) -> Any:
        return self.tables()


class GraphAliases:
    @property
    def task(self: Any) -> Any:
        return self.target


class WriterAliases:
    def set_task(self: Any, *arguments: Any, **options: Any) -> None:
        self.set_target(*arguments, **options)


def old_name(name: str) -> Any:
    """A class that has been renamed."""
    if name == "Shelf":
        return import_module("quietgnn.store.cache.policy").Table
    if name == "Offer":
        return Offer
    raise AttributeError(f"there is no attribute '{name}'")


class MovedModules:
    """An import hook that serves a moved module under its old name too."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        for old, new in _MOVED.items():
            if name == old or name.startswith(f"{old}."):
                moved = import_module(new + name.removeprefix(old))
                return ModuleSpec(name, self, loader_state=moved, is_package=name == old)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        moved = module.__spec__ and module.__spec__.loader_state
        module.__dict__["__getattr__"] = lambda name: getattr(moved, name, None) or old_name(name)


sys.meta_path.append(MovedModules())

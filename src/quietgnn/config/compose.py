"""Composes and checks every job of a command line, before any of them starts."""

import sys
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import cast

import hydra
import yaml
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.types import Override
from hydra.core.singleton import Singleton
from hydra.core.utils import JobRuntime
from hydra.errors import HydraException
from hydra.types import RunMode
from hydra.version import VersionBase
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from quietgnn.config.checks import check_config, settle_depth
from quietgnn.config.components import has_optional_self_term
from quietgnn.config.overrides import OPEN_SECTION, expand, parse
from quietgnn.config.schema import Config
from quietgnn.config.study import Study, study_sweeps
from quietgnn.errors import QuietGNNError
from quietgnn.shipped import shipped

GROUPS = ("model", "reduction", "dataset", "parallel", "cache", "experiment")
_PER_JOB = (GlobalHydra, JobRuntime, VersionBase)


@dataclass(frozen=True)
class Job:
    config: Config
    number: int | None
    """Its place in a sweep. None outside one."""
    label: str
    """The overrides that set it apart from the sweep's other jobs."""
    quiet: bool = False
    """Whether what it prints goes to a file in its folder."""
    typed: frozenset[str] = frozenset()
    """The keys that its overrides set."""


def group_options(config_dir: Path | None = None) -> dict[str, list[str]]:
    folders = [shipped("conf"), *([config_dir] if config_dir else [])]
    return {
        group: sorted(path.stem for folder in folders for path in folder.glob(f"{group}/*.yaml"))
        for group in GROUPS
    }


def compose_jobs(
    arguments: Sequence[str],
    multirun: bool = False,
    config_dir: Path | None = None,
    stand_ins: Mapping[str, str] | None = None,
) -> list[Job]:
    """`config_dir` adds the user's own options to the groups. Its modules can be imported.

    `stand_ins` has, for some of a study's overrides, those to use in their place.
    """
    if config_dir and not config_dir.is_dir():
        raise QuietGNNError(f"--config-dir {config_dir} is not a folder.")
    if config_dir and str(config_dir.resolve()) not in sys.path:
        sys.path.append(str(config_dir.resolve()))
    composer = _Composer(config_dir)
    typed = list(map(composer.parse, arguments))
    try:
        jobs, multirun = composer.jobs(typed, multirun, stand_ins or {})
        configs = list(map(composer.config, jobs))
    except (HydraException, OmegaConfBaseException) as error:
        raise QuietGNNError(_explain(error)) from error
    except (yaml.YAMLError, RecursionError) as error:
        cause = " ".join(str(error).split())
        raise QuietGNNError(
            f"A config file is not valid YAML, or nests too deep: {cause}"
        ) from error

    common = set.intersection(*map(set, jobs))
    return [
        Job(
            config,
            number if multirun else None,
            " ".join(o for o in own if o not in common),
            typed=frozenset(o.partition("=")[0] for o in own),
        )
        for number, (config, own) in enumerate(zip(configs, jobs, strict=True))
    ]


class _Composer:
    """Hydra composes each choice of options once. A job's values are then set on a copy."""

    def __init__(self, config_dir: Path | None) -> None:
        self._groups = group_options(config_dir)
        self._search = (
            (f"hydra.searchpath=['file://{config_dir.resolve()}']",) if config_dir else ()
        )
        self.parse = cache(partial(parse, groups=self._groups))
        self._compose = _compose if config_dir is None else cache(_compose.__wrapped__)

    def jobs(
        self, typed: Sequence[Override], multirun: bool, stand_ins: Mapping[str, str]
    ) -> tuple[list[list[str]], bool]:
        """An experiment may bring a sweep or a study of its own. What is typed wins over it."""
        first = dict(own.split("=", 1) for own in expand(typed, True)[0])
        if "experiment" not in first:
            return expand(typed, multirun), multirun
        chosen = self._compose((*self._search, f"experiment={first['experiment']}"), True)
        if chosen.study is None:
            params = chosen.hydra.sweeper.params or {}
            multirun = multirun or chosen.hydra.mode == RunMode.MULTIRUN
            swept = [self.parse(f"{key}={value}") for key, value in params.items()]
            return expand([*(swept if multirun else []), *typed], multirun), multirun
        rest = [own for own in typed if own.key_or_group != "experiment"]
        scale = self.config([f"scale={first.get('scale', Config.scale)}"]).scale
        sweeps = study_sweeps(cast("Study", OmegaConf.to_container(chosen.study)), scale, stand_ins)
        found = (job for own in sweeps for job in expand([*map(self.parse, own), *rest], True))
        return list(map(list, dict.fromkeys(map(tuple, found)))), True

    def config(self, overrides: Sequence[str]) -> Config:
        keys = {own: own.partition("=")[0] for own in overrides}
        options = sorted(own for own in overrides if keys[own] in self._groups)
        tree = deepcopy(self._compose((*self._search, *options), False))
        for own in (own for own in overrides if own not in options):
            try:
                OmegaConf.update(
                    tree,
                    keys[own],
                    self.parse(own).value(),
                    merge=False,
                    force_add=own.startswith(OPEN_SECTION),
                )
            except OmegaConfBaseException as error:
                raise QuietGNNError(f"{own}: {str(error).splitlines()[0]}.") from error
        config = OmegaConf.to_object(tree)
        assert isinstance(config, Config)
        settle_depth(config, typed=set(keys.values()))
        check_config(config)
        if not has_optional_self_term(config.model):
            config.model.self_term = True  # Such a model always has one.
        return config


@cache
def _compose(overrides: tuple[str, ...], with_hydra: bool) -> DictConfig:
    """The caller may be a Hydra application itself, so Hydra's state is put back."""
    ConfigStore.instance().store(name="quietgnn_schema", node=Config)
    callers = Singleton._instances
    Singleton._instances = {kind: own for kind, own in callers.items() if kind not in _PER_JOB}
    try:
        with hydra.initialize_config_dir(str(shipped("conf")), version_base="1.3"):
            return hydra.compose("config", list(overrides), return_hydra_config=with_hydra)
    finally:
        made = {kind: own for kind, own in Singleton._instances.items() if kind not in _PER_JOB}
        Singleton._instances = made | callers


def _explain(error: BaseException) -> str:
    """Hydra wraps OmegaConf's error, which has the key and the reason."""
    cause = error.__cause__ if isinstance(error.__cause__, OmegaConfBaseException) else error
    reason, key = str(cause).splitlines()[0], getattr(cause, "full_key", None)
    return f"{key}: {reason}." if key else reason

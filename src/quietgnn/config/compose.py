"""Composes and checks every job of a command line, before any of them starts."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import hydra
import yaml
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from quietgnn.config.checks import check_config, settle_depth
from quietgnn.config.overrides import expand, parse
from quietgnn.config.schema import Config
from quietgnn.errors import QuietGNNError

GROUPS = ("model", "reduction", "dataset", "parallel", "cache", "experiment")


@dataclass(frozen=True)
class Job:
    config: Config
    number: int | None
    """Its place in a sweep. None outside one."""
    label: str
    """The overrides that set it apart from the sweep's other jobs."""


def builtin_config_dir() -> Path:
    """Inside the package once it is installed, and beside src/ in a checkout."""
    package = Path(__file__).resolve().parents[1]
    return package / "conf" if (package / "conf").is_dir() else package.parents[1] / "conf"


def group_options(config_dir: Path | None = None) -> dict[str, list[str]]:
    folders = [builtin_config_dir(), *([config_dir] if config_dir else [])]
    return {
        group: sorted(path.stem for folder in folders for path in folder.glob(f"{group}/*.yaml"))
        for group in GROUPS
    }


def compose_jobs(
    arguments: Sequence[str], multirun: bool = False, config_dir: Path | None = None
) -> list[Job]:
    """`config_dir` adds the user's own options to the groups. Its modules can be imported."""
    if config_dir and not config_dir.is_dir():
        raise QuietGNNError(f"--config-dir {config_dir} is not a folder.")
    if config_dir and str(config_dir.resolve()) not in sys.path:
        sys.path.append(str(config_dir.resolve()))
    groups = group_options(config_dir)
    typed = [parse(argument, groups) for argument in arguments]
    search = [f"hydra.searchpath=['file://{config_dir.resolve()}']"] if config_dir else []
    ConfigStore.instance().store(name="schema", node=Config)
    GlobalHydra.instance().clear()
    try:
        with hydra.initialize_config_dir(str(builtin_config_dir()), version_base="1.3"):
            # An experiment may bring a sweep of its own. What is typed wins over it.
            chosen = [o for o in expand(typed, True)[0] if o.startswith("experiment=")]
            settings = hydra.compose("config", [*search, *chosen], return_hydra_config=True).hydra
            swept = [parse(f"{k}={v}", groups) for k, v in (settings.sweeper.params or {}).items()]
            multirun = multirun or settings.mode == RunMode.MULTIRUN
            jobs = expand([*(swept if multirun else []), *typed], multirun)
            configs = [_compose([*search, *overrides]) for overrides in jobs]
    except (HydraException, OmegaConfBaseException) as error:
        raise QuietGNNError(_explain(error)) from error
    except (yaml.YAMLError, RecursionError) as error:
        cause = " ".join(str(error).split())
        raise QuietGNNError(
            f"A config file is not valid YAML, or nests too deep: {cause}"
        ) from error

    common = set.intersection(*map(set, jobs))
    return [
        Job(config, number if multirun else None, " ".join(o for o in own if o not in common))
        for number, (config, own) in enumerate(zip(configs, jobs, strict=True))
    ]


def _compose(overrides: list[str]) -> Config:
    config = OmegaConf.to_object(hydra.compose("config", overrides))
    assert isinstance(config, Config)
    settle_depth(config, typed={override.partition("=")[0] for override in overrides})
    check_config(config)
    return config


def _explain(error: BaseException) -> str:
    """Hydra wraps OmegaConf's error, which has the key and the reason."""
    cause = error.__cause__ if isinstance(error.__cause__, OmegaConfBaseException) else error
    reason = str(cause).splitlines()[0]
    if cause is not error:
        return f"{str(error).splitlines()[0].removeprefix('Error merging override ')}: {reason}."
    key = getattr(error, "full_key", None)
    return f"{key}: {reason}." if key else reason

"""A run's `config.yaml`."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from quietgnn.compat import added_keys
from quietgnn.config.checks import settle_depth
from quietgnn.config.components import has_optional_self_term
from quietgnn.config.overrides import parse
from quietgnn.config.schema import Component, Config
from quietgnn.errors import QuietGNNError
from quietgnn.graph.artifacts import replacing


def save_config(config: Config, folder: Path) -> None:
    """Its paths are absolute, so that it serves from any directory."""
    keys = asdict(config)
    for section, name in ((keys, "data_root"), (keys, "work_dir"), (keys["dataset"], "path")):
        section[name] = section[name] and str(Path(section[name]).expanduser().absolute())
    with replacing(folder / "config.yaml") as draft:
        draft.write_text(yaml.safe_dump(keys, sort_keys=False, allow_unicode=True), "utf-8")


def load_config(folder: Path, overrides: Sequence[str], allowed: Sequence[str]) -> Config:
    """Keys that the run's version did not have take the values that do what it did."""
    if not (path := folder / "config.yaml").is_file():
        raise QuietGNNError(f"{folder} is not a run's folder: it has no config.yaml.")
    if other := [own for own in overrides if own.partition("=")[0] not in allowed]:
        raise QuietGNNError(f"{other[0]} is fixed by the run. You can set {', '.join(allowed)}.")
    try:
        merged, saved = OmegaConf.structured(Config), OmegaConf.load(path)
        model = Component(OmegaConf.select(saved, "model._target_"))
        for key, value in added_keys(has_optional_self_term(model)).items():
            OmegaConf.update(merged, key, value)
        merged = OmegaConf.merge(merged, saved)
        for override in (parse(own, {}) for own in overrides):
            OmegaConf.update(merged, override.key_or_group, override.value())
        config = OmegaConf.to_object(merged)
    except (OmegaConfBaseException, yaml.YAMLError) as error:
        raise QuietGNNError(f"{path} or an override: {str(error).splitlines()[0]}") from error
    assert isinstance(config, Config)
    settle_depth(config, [own.partition("=")[0] for own in overrides])
    return config

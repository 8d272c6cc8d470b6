"""The folders of a reproduction's jobs: which holds which job, and what a finished one keeps."""

import hashlib
import json
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from quietgnn.config.saved import read_saved_keys
from quietgnn.config.schema import Config
from quietgnn.job import training_labels
from quietgnn.storage.files import remove
from quietgnn.tracking.wandb_reader import read_config

_IRRELEVANT_KEYS: tuple[str, ...] = (
    "run_dir",
    "work_dir",
    "data_root",
    "resume",
    "train.timeout_seconds",
    "tag.experiment",
    "dataset.path",
    "dataset.download",
    "dataset.mirror",
    "wandb.",
)
"""The keys, or their prefixes, that do not bear on a job's results."""
_WITHOUT_TIMES = {"train.sampler": "native", "model.norm": "none"}
"""What `auto` comes to on the papers' graphs, which have no times."""


def job_key(config: Config) -> str:
    """Return a text that is equal for two configs exactly when they are the same job."""
    irrelevant = _IRRELEVANT_KEYS
    if config.cache.name == "none":
        irrelevant += ("cache.",)
    settings = {
        key: value
        for key, value in config.flat().items()
        if value is not None and not key.startswith(irrelevant)
    }
    settings |= {key: value for key, value in _WITHOUT_TIMES.items() if settings[key] == "auto"}
    return json.dumps(settings, sort_keys=True)


def job_folders(configs: Sequence[Config], root: Path) -> dict[str, Config]:
    """Return the jobs by the name of their folder in `root`: one that holds them, or a new one."""
    existing = _folders_by_job_key(root)
    jobs: dict[str, Config] = {}
    for config in configs:
        key = job_key(config)
        name = existing.get(key)
        if name is None or name in jobs:
            name = f"{config.tag.study}-{hashlib.sha256(key.encode()).hexdigest()[:12]}"
        jobs[name] = config
    return jobs


def drop_trained_model(config: Config, folder: Path) -> None:
    """Delete the checkpoints and inputs of a job that has just finished, as no report reads them.

    A folder that `job_folders` did not name was made by `quietgnn train`, and is left whole.
    """
    if folder.name.startswith(f"{config.tag.study}-") and (folder / "summary.json").exists():
        for name in ("checkpoints", "inputs", training_labels.FOLDER):
            remove(folder / name)


def _folders_by_job_key(root: Path) -> dict[str, str]:
    """Return the name of each folder in `root`, under the key of each job that it may hold."""
    folders = {}
    for name, saved in saved_configs(root):
        folders[job_key(saved)] = name
        if saved.parallel.extras.get("partitioner"):  # The job may have left the choice to auto.
            for automatic in ("auto", None):
                as_asked = saved.updated({"parallel.partitioner": automatic})
                folders.setdefault(job_key(as_asked), name)
    return folders


def saved_configs(root: Path, skipped: Collection[str] = ()) -> Iterator[tuple[str, Config]]:
    """Yield the name and the config of each folder in `root`, except those named in `skipped`.

    A job that failed early has its config only in its log.
    """
    for folder in sorted(root.glob("*/")):
        if folder.name in skipped:
            continue
        has_file = (folder / "config.yaml").is_file()
        tree = read_saved_keys(folder) if has_file else read_config(folder)
        if tree:
            yield folder.name, Config.from_tree(tree)

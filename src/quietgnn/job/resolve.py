"""Decides a job's final config, and where its graph comes from. Nothing changes either later."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from quietgnn.comm.agreement import differences
from quietgnn.comm.peers import Peers
from quietgnn.config.components import build, takes
from quietgnn.config.edge_defaults import fill_open_keys
from quietgnn.config.jobs import has_tasks_model
from quietgnn.config.saved import load_config
from quietgnn.config.schema import Config
from quietgnn.errors import QuietGNNError
from quietgnn.job.identity import output_settings, warm_start_settings
from quietgnn.job.inputs import RunInputs
from quietgnn.job.sources.fresh import Fresh
from quietgnn.job.sources.resumed import Resumed
from quietgnn.job.sources.shipped import Shipped
from quietgnn.job.sources.warm import WarmStart
from quietgnn.job.trained import has_checkpoint, open_inputs
from quietgnn.training.checkpoints import different_run

_MODEL_DEFAULTS = {
    "model.learned_rows": "auto",
    "model.edge_weights": True,
    "model.edge_inputs": True,
    "model.norm": "auto",
}
_RESUME_DEFAULTS = _MODEL_DEFAULTS | {
    "model.self_term": True,
    "task.history": "rolling",
    "train.inference": "layerwise",
    "train.sampler": "auto",
}
_WARM_START_DEFAULTS = _MODEL_DEFAULTS | {"dataset.split": None, "task.history": "rolling"}
"""Where the user has left one of these keys at this default, it takes the earlier run's value."""
_TUNED_KEYS = (
    *("task.negatives", "task.num_negatives", "task.temperature"),
    *("train.fanout", "train.eval_fanout"),
)
"""The keys outside `model` that `conf/tuning/lightgcn.yaml` sets, or that follow from those."""


def resolve(
    config: Config, peers: Peers, typed: Collection[str] = (), ranks: int | None = None
) -> tuple[Config, Fresh]:
    """Return the job's final config, and the source of its graph. Collective.

    Args:
        config: The config as it was composed.
        peers: The ranks that are here.
        typed: The keys that the user has set, which no earlier run overrides.
        ranks: The job's number of ranks, where one process prepares or plans for them all.
    """
    config = config.updated({"ranks": ranks or peers.size})
    folder = Path(str(config.run_dir)).expanduser()
    resumes = config.resume and has_checkpoint(folder)
    if config.resume:
        config = _continuing(config, folder, resumes, typed, peers)

    shipped = Shipped.find(Path(config.work_dir).expanduser())
    if config.init_from and shipped:
        raise QuietGNNError(
            "init_from reads the data as the earlier run did, so it needs all of it, and "
            f"{shipped.work_dir} has one machine's rows. Give another work_dir."
        )
    if config.init_from:
        return _warm_start(config, folder if resumes else None, typed)
    resumed = _resumed_source(config, folder, resumes, peers) if config.resume else None
    return config, shipped or resumed or Fresh()


def _continuing(
    config: Config, folder: Path, resumes: bool, typed: Collection[str], peers: Peers
) -> Config:
    """Return the config with the choices of the run that it resumes, which rank 0 alone has.

    A change to the model or the loss that no checkpoint would show is refused.
    """
    has_config = peers.rank == 0 and resumes and (folder / "config.yaml").exists()
    keys = peers.share(load_config(folder).tree() if has_config else None)[0]
    if keys is None:
        return config
    saved = Config.from_tree(keys)
    config = fill_open_keys(_with_saved_model(config, saved, typed), saved.flat())
    config = _inheriting(config, saved, _RESUME_DEFAULTS, typed)
    if config.train.sampler == saved.train.sampler and "sampler" in saved.extras:
        config = config.updated({"sampler": config.extras.get("sampler", saved.extras["sampler"])})
    _, asked = build(config.parallel).partitioning(config.num_ranks) or (0, None)
    partitioner = saved.parallel.extras.get("partitioner")
    if asked == "auto" and partitioner and "parallel.partitioner" not in typed:
        config = config.updated({"parallel.partitioner": partitioner})
        if "partitioner" in saved.extras:
            config = config.updated({"partitioner": saved.extras["partitioner"]})
    if changed := differences(output_settings(saved), output_settings(config), "in the run", "now"):
        raise different_run(folder, changed)
    return config


def _resumed_source(config: Config, folder: Path, resumes: bool, peers: Peers) -> Resumed | None:
    """Return the source of a resumed run, if rank 0 has its inputs or needs them made again."""
    keeps_widths = config.reduction.name == "auto"  # With other batches, auto could choose others.
    has_inputs = peers.rank == 0 and resumes and (keeps_widths or (folder / "inputs").exists())
    manifest = peers.share(open_inputs(folder).manifest if has_inputs else None)[0]
    if manifest is None:
        return None
    inputs = RunInputs(folder / "inputs", manifest)
    return Resumed(inputs, inputs.widths if keeps_widths else None)


def _warm_start(
    config: Config, resumed_run: Path | None, typed: Collection[str]
) -> tuple[Config, WarmStart]:
    """Return the config and the source for `init_from`. A resumed job starts from itself."""
    run = Path(str(config.init_from)).expanduser()
    if resumed_run and (resumed_run / "inputs").exists():
        run = resumed_run
    saved = load_config(run)
    config = _with_saved_model(config, saved, typed)
    config = fill_open_keys(config, {"train.fanout": saved.train.fanout})
    config = _inheriting(config, saved, _WARM_START_DEFAULTS, typed)
    if saved.train.sampler == "native":  # The model has not learned to read the latest edges.
        config = _inheriting(config, saved, {"train.sampler": "auto"}, typed)
    before, now = warm_start_settings(saved), warm_start_settings(config)
    if now.get("reduction.ratio") is None:  # The run's own widths serve, whatever its goal was.
        before.pop("reduction.ratio", None)
    for key in saved.model.extras:
        if not takes(config.model, key):  # The key had no effect, and cannot be typed.
            before.pop(f"model.{key}", None)
    if changed := differences(before, now, f"in {run}", "now"):
        raise QuietGNNError(f"init_from needs the same model and task: {changed}.")
    return config, WarmStart(run, open_inputs(run), resumed=run == resumed_run)


def _with_saved_model(config: Config, saved: Config, typed: Collection[str]) -> Config:
    """Replace the task's default model, and the settings that come with it, by an earlier run's."""
    is_other = saved.task.name == config.task.name and saved.model.name != config.model.name
    if not (is_other and has_tasks_model(config, typed)):
        return config
    now, before = config.flat(), saved.flat()
    tuned = {key: before[key] for key in _TUNED_KEYS if key in before}
    kept = {key: now[key] for key in typed if key in now and key.startswith("model.")}
    untyped = {key: value for key, value in tuned.items() if key not in typed}
    return config.updated({"model": saved.model.tree(), **kept, **untyped})


def _inheriting(
    config: Config, saved: Config, defaults: Mapping[str, Any], typed: Collection[str]
) -> Config:
    """Return the config with the saved values of those keys that were left at their `defaults`."""
    now, before = config.flat(), saved.flat()
    inherited = {}
    for key, default in defaults.items():
        # A user's option file may leave a key out, and so to its class's default.
        untouched = key not in typed and now.get(key, default) == default
        if untouched and key in before:
            inherited[key] = before[key]
    return config.updated(inherited)

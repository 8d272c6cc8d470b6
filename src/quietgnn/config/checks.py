"""Refuses a job whose options do not go together. Models and strategies know their own reasons."""

from collections.abc import Iterator

from quietgnn.comm.wire.codecs import Codec, check_codec
from quietgnn.config.components import build, chosen_option, option_class, stock_options
from quietgnn.config.schema import COMPONENTS, NAMED_BY, Config
from quietgnn.errors import QuietGNNError, suggestion
from quietgnn.kernels.backend import KernelSelection
from quietgnn.options import Choices
from quietgnn.store.cache.budget import Budget
from quietgnn.training.dense import follows_metric

_RIGHT_SECTIONS = {
    "optimizer.lr": "train",
    "optimizer.weight_decay": "train",
    "task.class_weights": "train",
    "task.hidden": "model",
}
"""The parameters that a job fills from another section, with the name of that section."""


def check_combination(config: Config) -> None:
    """Raise, with the reason and what to type, if the job cannot run as it is configured."""
    # Each of these constructors refuses the settings that it cannot take.
    Budget.parse(config.cache.budget)
    Budget.parse(config.disk.budget, "disk.budget")
    KernelSelection(config.train.kernels)
    build(config.dataset)
    build(config.reduction)
    _check_user_parts(config)
    refusal = next(_refusals(config), None)
    if refusal:
        raise QuietGNNError(refusal)
    if config.ranks is not None:
        build(config.parallel).check(config.ranks)


def _check_user_parts(config: Config) -> None:
    """Refuse a user's sampler, partitioner or codec that lacks the interface of one."""
    if not hasattr(option_class(chosen_option(config, "sampler")), "sample"):
        raise QuietGNNError("sampler._target_ must derive from quietgnn.Sampler.")
    partitioner = option_class(chosen_option(config, "partitioner"))
    if "partitioner" in config.extras and not hasattr(partitioner, "partition"):
        raise QuietGNNError("partitioner._target_ must have a method partition(graph, parts).")
    if config.wire.class_path != stock_options("wire")["none"].class_path:
        codec = build(config.wire)
        if not isinstance(codec, Codec):
            raise QuietGNNError("wire._target_ must derive from quietgnn.Codec.")
        check_codec(codec)


def _refusals(config: Config) -> Iterator[str]:
    """Yield a message for each pair of settings that conflict."""
    train = config.train
    groups = (*COMPONENTS, *NAMED_BY)
    classes = {group: option_class(chosen_option(config, group)) for group in groups}
    choices = Choices(config.flat(), classes)
    if config.resume and config.run_dir is None:
        yield "resume=true needs the run's folder. Add run_dir=FOLDER."
    if config.link and config.wandb.mode == "online":
        yield (
            "A shaped link is cut off from the outside. Type link=null, or wandb.mode=offline and "
            "upload the runs later with wandb sync."
        )
    for key in _RIGHT_SECTIONS.keys() & choices.keys:
        yield f"Type {_RIGHT_SECTIONS[key]}.{key.partition('.')[2]} in place of {key}."
    metrics = ("auto", *classes["task"].metrics)
    if train.metric not in metrics:
        hint = suggestion(train.metric, metrics)
        yield f"There is no train.metric={train.metric} for {choices.typed('task')}. {hint}"
    if train.sampler_period > 1 and train.sampler != "labor":
        yield "Only one sampler's batches can depend on each other. Type train.sampler=labor."
    if train.inference == "layerwise" and not classes["model"].is_layerwise():
        yield f"{choices.typed('model')} cannot run layer by layer. Type train.inference=sampled."
    if not train.evaluate and (train.patience or follows_metric(classes["scheduler"])):
        yield "train.patience and scheduler=plateau need validation. Type train.evaluate=true."
    if classes["dataset"].timing_only and train.evaluate and classes["task"].reads != "edges":
        data = choices.typed("dataset")
        yield f"{data} makes up its labels, so accuracy means nothing. Type train.evaluate=false."
    disk_budget = Budget.parse(config.disk.budget)
    if build(config.parallel).full_graph and not (disk_budget.automatic or disk_budget.share == 1):
        yield (
            f"{choices.typed('parallel')} reads all features in every epoch, so none can stay on "
            "disk. Remove disk.budget, or type parallel=partitioned."
        )
    if build(config.parallel).full_graph and train.sync_every > 1:
        yield (
            f"{choices.typed('parallel')} takes one step in an epoch, which all ranks compute "
            "together. Remove train.sync_every, or type parallel=partitioned."
        )
    if build(config.parallel).full_graph and train.first_layer == "stored":
        yield (
            f"{choices.typed('parallel')} samples nothing, and parallel.order says whether it "
            "keeps the first layer's sums. Remove train.first_layer."
        )
    expands_once = getattr(classes["sampler"], "expands_once", False)
    if train.first_layer == "stored" and (expands_once or train.sampler == "dgl"):
        yield (
            f"train.sampler={train.sampler} cannot leave the first layer's edges to stored sums. "
            "Remove train.sampler or train.first_layer."
        )
    yield from build(config.parallel).refusals(choices)
    yield from classes["model"].refusals(choices)

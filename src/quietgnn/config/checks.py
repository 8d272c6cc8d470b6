"""The combinations of options that make no sense."""

from collections.abc import Iterator

from quietgnn.config.components import build, parameters, target
from quietgnn.config.schema import Config
from quietgnn.errors import QuietGNNError
from quietgnn.fullgraph.cagnet import ONE_TYPE_ONLY, OneD
from quietgnn.kernels.backend import Selection
from quietgnn.models.gcn import GCN
from quietgnn.models.pyg import PyG
from quietgnn.store.cache.budget import Budget
from quietgnn.training.dense import follows_metric


def check_config(config: Config) -> None:
    Budget.parse(config.cache.budget)
    Selection(config.train.kernels)  # It refuses kernels that are not installed.
    build(config.dataset), build(config.reduction)  # Each refuses what it cannot take.
    if refusal := next(_refusals(config), None):
        raise QuietGNNError(refusal)
    if config.ranks is not None:
        build(config.parallel).check(config.ranks)


def _refusals(config: Config) -> Iterator[str]:
    train, model, strategy = config.train, config.model, build(config.parallel)
    dataset, network = target(config.dataset), target(model)
    chosen, layout = f"model={model.name}", f"parallel={config.parallel.name}"
    data = f"dataset={config.dataset.name}"
    ours, pushdown = "Type model=rgcn, sage or gcn", config.parallel.own.get("pushdown")
    if config.resume and config.run_dir is None:
        yield "resume=true needs the run's folder. Add run_dir=FOLDER."
    if config.link and config.wandb.mode == "online":
        yield (
            "A shaped link is cut off from the outside. Type link=null, or wandb.mode=offline and "
            "upload the runs later with wandb sync."
        )
    for key in config.optimizer.own.keys() & {"lr", "weight_decay"}:
        yield f"Type train.{key} in place of optimizer.{key}."
    if not train.evaluate and (train.patience or follows_metric(target(config.scheduler))):
        yield "train.patience and scheduler=plateau need validation. Type train.evaluate=true."
    if dataset.timing_only and train.evaluate:
        yield f"{data} makes up its labels, so accuracy means nothing. Type train.evaluate=false."
    if strategy.full_graph:
        if dataset.heterogeneous:
            yield f"{layout} cannot train the heterogeneous {data}. {ONE_TYPE_ONLY}"
        if config.cache._target_ is not None:
            yield (
                f"{layout} reads every row in every step, so cache={config.cache.name} has nothing "
                "to choose. Type cache=none, or parallel=partitioned."
            )
        if network is not GCN:
            yield f"{layout} trains a GCN, not {chosen}. Type model=gcn, or parallel=partitioned."
        if model.norm != "none" and not isinstance(strategy, OneD):
            yield f"{layout} splits the rows that model.norm needs whole. Type parallel=cagnet_1d."
    if issubclass(network, PyG):
        if not isinstance(module := model.own["module"], dict) or "_target_" not in module:
            yield f"{chosen} needs a class, as in model.module._target_=torch_geometric.nn.GAT."
        if train.sampler != "subgraph":
            yield (
                f"{chosen} takes one subgraph, and train.sampler={train.sampler} gives a block for "
                "each layer. Type train.sampler=subgraph."
            )
        for key, used, reason in (
            ("parallel.pushdown", pushdown, "hands the first layer means in place of rows"),
            ("train.precision", train.precision != "float32", "is that of QuietGNN's own products"),
            ("model.norm", model.norm != "none", "lies between QuietGNN's own layers"),
        ):
            if used:
                yield f"{key} {reason}, and {chosen} has its own layers. {ours}, or remove {key}."
    if pushdown and not network.linear:
        yield (
            f"parallel.pushdown needs a first layer that sums, and {chosen} weighs each row by "
            f"attention. {ours}, or remove parallel.pushdown."
        )
    if "heads" in parameters(model) and (
        spare := -model.hidden % (heads := model.own["heads"] or 1)
    ):
        yield (
            f"{chosen} splits model.hidden={model.hidden} among model.heads={heads}. "
            f"Type model.hidden={model.hidden + spare}."
        )

"""The keys that every job has. An option's further keys are the parameters of its class.

The fields' docstrings are also the last table of docs/config.md, which a test compares with them.
"""

import math
import re
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from quietgnn.errors import QuietGNNError, suggestion
from quietgnn.options import NOT_NEGATIVE, POSITIVE, Bound
from quietgnn.tracking.wandb_writer import flatten
from quietgnn.units import parse_rate


def _is_class_weights(value: Any) -> bool:
    if not isinstance(value, list):
        return value in ("auto", "none", "balanced", True, False)
    are_valid = (type(weight) in (int, float) and 0 <= weight < math.inf for weight in value)
    return any(value) and all(are_valid)


_WEIGHTS = Bound(
    "auto, none, balanced, or a weight for each class, as in [1,20]", _is_class_weights
)
_FANOUT = Bound(
    "a list with a count above 0, or -1 for all, for each layer, as in [10,10]",
    lambda counts: counts and all(0 < count < 2**31 or count == -1 for count in counts),
)


def allowing_booleans_as_text(value: Any, validate: Callable[[Any], Any]) -> Any:
    """Validate a value, and let a boolean stand for its name where text is wanted.

    Hydra reads an unquoted `false` as a boolean, even in `dataset.unlabelled=[false]`.
    """
    try:
        return validate(value)
    except ValidationError as error:
        fault = error.errors()[0]
        if fault["type"] != "string_type" or not isinstance(fault["input"], bool):
            raise
    if isinstance(value, list):
        return validate([str(item) if isinstance(item, bool) else item for item in value])
    return validate(str(value))


class Section(BaseModel):
    """A part of the config. It cannot be changed, and may hold keys that are not its fields."""

    model_config = ConfigDict(frozen=True, extra="allow", coerce_numbers_to_str=True)

    @field_validator("*", mode="wrap")
    @classmethod
    def _validate_field(cls, value: Any, validate: Callable[[Any], Any]) -> Any:
        return allowing_booleans_as_text(value, validate)

    @classmethod
    def from_tree(cls, tree: Any) -> Self:
        """Make the section from nested keys, or raise the first fault as a `QuietGNNError`."""
        try:
            return cls.model_validate(tree)
        except ValidationError as error:
            key = ".".join(part for part in error.errors()[0]["loc"] if isinstance(part, str))
            raise invalid_value(key, error) from None

    @property
    def extras(self) -> dict[str, Any]:
        """The keys that are not fields: an option's parameters, and what +key=value has added."""
        return self.model_extra or {}

    def tree(self) -> dict[str, Any]:
        """Return the keys nested by section, as `config.yaml` has them."""
        return self.model_dump(by_alias=True)

    def flat(self) -> dict[str, Any]:
        """Return the values by dotted key, such as `train.epochs`."""
        return flatten(self.tree(), ".")

    def updated(self, values: Mapping[str, Any]) -> Self:
        """Return a copy with other values for some keys, such as `seed` or `train.epochs`."""
        tree = self.tree()
        for key, value in values.items():
            *sections, name = key.split(".")
            parent = tree
            for section in sections:
                parent = parent[section]
            parent[name] = value
        return self.from_tree(tree)


class Component(Section):
    """The option that a job has chosen from a group, such as `cache=lru`."""

    class_path: str | None = Field(alias="_target_")
    """The class that implements the option. It is given those keys that it has parameters for."""
    name: str
    """The option's name, in logs and figures."""


class DatasetConfig(Component):
    """The keys that every dataset has."""

    target: str | None = None
    """The node type or the relation to predict. By default it is the one that has labels."""
    split: Literal["standard", "full", "random", "time"] | None = None
    """How the labels are split: `standard`, `full`, `random` or `time`. By default a job uses the
    dataset's own split, or else the edges' times, or else a random split."""
    download: bool | None = None
    """Whether to download missing public files. By default each may have up to 5 GB. `true`
    allows any size, and `false` allows none."""


class TaskConfig(Component):
    """The keys that every task has."""

    history: Literal["rolling", "frozen"] = "rolling"
    """What a held-out row with a time sees: with `rolling` all that precedes it, and with `frozen`
    only what precedes its set."""


class ModelConfig(Component):
    """The keys that every model has."""

    hidden: Annotated[int, POSITIVE] = 64
    """The width of the hidden layers, and the common width that each node type's inputs are mapped
    to."""
    layers: Annotated[int | None, POSITIVE, Bound("at most 1000", lambda n: n <= 1000)] = None
    """The number of layers. By default it is the length of `train.fanout`."""
    dropout: Annotated[float, Bound("at least 0 and below 1", lambda p: 0 <= p < 1)] = 0.5
    """The share of hidden values that is dropped between layers."""
    embedding_dim: Annotated[int, POSITIVE] = 64
    """The width of a node's learned row, or embedding."""
    learned_rows: Literal["auto", "featureless", "all"] = "auto"
    """Which node types get a learned row: `featureless`, `all` or `auto`. `auto` means the
    featureless types, and both ends of a predicted relation."""
    edge_weights: bool = True
    """Whether the model uses the edges' weights. `false` trains as if there were none."""
    edge_inputs: bool = True
    """Whether messages carry the edges' features, known labels, ages and number."""
    norm: Literal["auto", "none", "layer", "l2"] = "auto"
    """How each node's hidden values are normalized before the ReLU: `none`, `layer` (LayerNorm) or
    `l2`. `auto` is `l2` where each label is predicted as of its own time, and otherwise `none`."""

    @property
    def self_term(self) -> bool:
        """Whether a layer adds a node's own row. Only R-GAT can do without."""
        return bool(self.extras.get("self_term", True))


class CacheConfig(Component):
    """The keys that every cache policy has."""

    budget: str = "auto"
    """The size of each rank's cache: bytes (`64MB`), a share of all row tables (`5%`), or
    `auto`."""
    profile_epochs: Annotated[int | None, POSITIVE] = None
    """How many epochs are presampled to count each row's accesses. By default they are enough for
    256 steps, and at most `train.epochs`."""
    host_gb_per_second: Annotated[float | None, POSITIVE] = None
    """The cost model's speed between host and device. By default it is measured on a GPU, and 6 on
    CPU."""
    peer_gb_per_second: Annotated[float | None, POSITIVE] = None
    """The cost model's speed between ranks. By default it is measured on a GPU, and 30 on CPU."""
    write_gb_per_second: Annotated[float | None, POSITIVE] = None
    """The cost model's speed from device to host. By default it is measured on a GPU, and that of a
    read on CPU."""


class ReductionConfig(Component):
    """The keys that every reduction has."""

    dtype: Literal["float32", "float16", "int8"] = "float32"
    """The number type in which feature rows are stored, cached and sent: `float32`, `float16` or
    `int8`."""


class WireConfig(Component):
    """The keys that every codec has."""

    dense: Literal["float32", "bfloat16", "int8", "powersgd"] = "float32"
    """How the gradients of the dense parameters travel: `float32`, `bfloat16`, `int8` or
    `powersgd`."""
    rank: Annotated[int, POSITIVE] = 4
    """The rank of PowerSGD's factors."""
    factors: Literal["auto", "float32", "bfloat16", "int8"] = "auto"
    """How PowerSGD's factors travel: `float32`, `bfloat16`, `int8` or `auto`. `auto` is `int8` if
    `train.sync_every` is above 1, and otherwise `float32`."""


class TrainConfig(Section):
    """The keys of sampling, optimization and evaluation."""

    epochs: Annotated[int, POSITIVE] = 10
    """The number of passes over the training nodes or edges."""
    batch_size: Annotated[int, POSITIVE] = 1024
    """The number of seeds that each rank takes in a step."""
    fanout: Annotated[list[int], _FANOUT] = [25, 25]
    """How many neighbours are sampled in each relation, for each layer. The last entry is for the
    seeds, and -1 takes all neighbours."""
    first_layer: Literal["sampled", "stored"] = "sampled"
    """How a linear first layer gets its sums of features. With `sampled`, each batch takes its own.
    With `stored`, they are taken once, over all neighbours."""
    sync_every: Annotated[int, POSITIVE] = 1
    """The number of steps between exchanges of the dense parameters. With 1, the ranks sum their
    gradients at every step."""
    mix_classes: bool = True
    """Whether some seeds leave their parts, so that the ranks have a similar mix of classes. It
    applies only where `train.sync_every` has the ranks of a partitioned graph step alone."""
    lr: Annotated[float, NOT_NEGATIVE] = 0.01
    """The optimizer's learning rate for the dense parameters."""
    sparse_lr: Annotated[float, NOT_NEGATIVE] = 0.06
    """Adam's learning rate for the learned rows."""
    weight_decay: Annotated[float, NOT_NEGATIVE] = 0.0
    """The L2 penalty on the dense parameters. `optimizer=adamw` decouples it from the gradient."""
    clip_norm: Annotated[float | None, POSITIVE] = None
    """The largest norm that the dense gradient may have. By default the gradient is not clipped."""
    patience: Annotated[int | None, POSITIVE] = None
    """Training stops after this many epochs without a better validation metric. By default it never
    stops early."""
    steps_per_epoch: Annotated[int | None, POSITIVE] = None
    """The most steps that an epoch may take, which is useful for timing. By default there is no
    limit."""
    prefetch: Annotated[int, NOT_NEGATIVE] = 2
    """How many batches a background thread prepares ahead. With 0 there is no such thread."""
    sampler: str = "auto"
    """The neighbour sampler: `native`, `subgraph`, `recent`, `labor`, `dgl`, or the name of your
    own. `auto` is `recent` where seeds have times, `subgraph` for PyG, and otherwise `native`."""
    sampler_period: Annotated[int, POSITIVE] = 1
    """The number of steps over which the `labor` sampler's random numbers drift. With 1, each step
    has new ones."""
    kernels: Literal["auto", "triton", "reference"] = "auto"
    """Which kernels run: `auto` (numba on CPU, and Triton on a GPU), `triton` (interpreted and slow
    on CPU) or `reference` (plain PyTorch)."""
    rows_on: Literal["auto", "host"] = "auto"
    """Where features and learned rows live. With `auto`, the tables that fit in a GPU's memory live
    there. With `host`, none does."""
    precision: Literal["float32", "bfloat16"] = "float32"
    """The precision of the dense products: `float32` or `bfloat16`. It does not change what is
    stored or sent."""
    evaluate: bool = True
    """Whether to validate and test. `false` leaves the metrics null, and writes no predictions."""
    eval_fanout: Annotated[list[int] | None, _FANOUT] = None
    """The fan-out of sampled evaluation, which is `train.fanout` by default. A single number serves
    all layers. Typing it makes `train.inference` default to `sampled`."""
    inference: Literal["layerwise", "sampled"] = "layerwise"
    """How final metrics and predictions are computed. `layerwise` is exact, and `sampled` uses
    sampled batches, as the validation after each epoch does. Seeds with times of their own are
    always sampled, as are `model=sign` and `model=pyg`."""
    predict: bool = True
    """Whether to write `predictions.csv` and `probabilities.csv`."""
    output_format: Literal["csv", "parquet"] = "csv"
    """The format of the predictions and probabilities: `csv`, or `parquet` for a folder of
    parts."""
    metric: str = "auto"
    """The validation metric that selects the best epoch: one of the task's metrics, or `auto`."""
    class_weights: Annotated[Any, _WEIGHTS] = "auto"
    """The classes' weights in the loss: `none`, `balanced`, a list with a weight for each class, or
    `auto`. `auto` balances them if one class has 90% of the labels."""
    checkpoint_every: Annotated[int, NOT_NEGATIVE] = 1
    """The number of epochs between checkpoints. With 0, a run saves only at its end and when it is
    interrupted."""
    open_keys: list[Literal["train.fanout", "train.lr"]] = []
    """The keys that get another default in regression on edges, unless you set them."""
    timeout_seconds: Annotated[float, POSITIVE] = 1800.0
    """The longest time that a rank waits for another."""


class DiskConfig(Section):
    """The keys of feature rows that are larger than memory."""

    budget: str = "auto"
    """The memory that a machine's ranks together give to feature rows: bytes (`8GB`), a share of
    those rows (`10%`), or `auto`. The other rows are read from disk."""


class WandbConfig(Section):
    """The keys that say where a run is logged."""

    mode: Literal["offline", "online", "disabled"] = "offline"
    """How the run is logged to W&B: `offline`, `online` or `disabled`."""
    project: str = "quietgnn"
    """The W&B project that the run is logged to."""
    entity: str | None = None
    """The W&B team or user. By default it is the account's own."""
    group: str | None = None
    """The W&B group. By default each sweep gets a group of its own."""
    id: str | None = None
    """The id of the W&B run. A new one is made by default, and always in a sweep."""


class TagConfig(Section):
    """The keys that label a run for figures. They do not change what is trained."""

    study: str | None = None
    """The study that the run belongs to. Plot scripts find their runs by it."""
    graph: str | None = None
    """Which of the paper's graphs this dataset stands for, such as `MAG`."""
    arm: str | None = None
    """The name under which the run appears in a comparison."""
    added: str | None = None
    """The overrides of an arm that a user has added to a study. No claim about the paper rests on
    such an arm's runs."""
    experiment: str | None = None
    """The experiment that the run was made for. Only that experiment's figures report other runs as
    missing."""
    runner: str | None = None
    """What `quietgnn reproduce` ran the job with, if not our training loop: `counting`, `dgl` or
    `distdgl`."""


class Config(Section):
    """The whole config of one job."""

    seed: Annotated[int, NOT_NEGATIVE] = 0
    """The seed of the initial weights, the order of batches, sampling and dropout."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where to compute: `cpu`, `cuda` or `auto`. `auto` chooses `cuda` if there is a GPU for each
    rank, while `cuda` also lets ranks share a GPU."""
    ranks: Annotated[int | None, POSITIVE] = None
    """The number of processes. Under torchrun or `srun` it is the launcher's. Otherwise QuietGNN
    starts them: by default 1, or 4 for `parallel=coded` and for `plan --compare`."""
    link: Annotated[str | None, Bound("a rate, as in 100mbit or 10gbit", parse_rate)] = None
    """A rate, such as `1gbit`, to which the loopback between our own workers is slowed. `quietgnn
    plan` assumes a link of this rate."""
    scale: Literal["laptop", "paper", "counted", "tiny"] = "laptop"
    """The size of a study: `laptop`, `paper` or `tiny`. `counted` counts the bytes at the papers'
    sizes, without training."""
    study: Any = None
    """The graphs, arms and sweeps of an experiment that belongs to a study."""
    data_root: str = "data"
    """The folder of the published files, with a subfolder for each dataset. It may be read-only."""
    work_dir: str = "work"
    """The folder for prepared graphs, and for whatever else is made once and reused."""
    run_dir: str | None = None
    """The folder for this run's files. By default it is a new one under `runs/`."""
    resume: bool = False
    """Whether to continue the run in `run_dir` from its last checkpoint, if it has one."""
    init_from: str | None = None
    """The folder of a run whose weights and learned rows this run starts from. The graph may have
    grown since."""
    dataset: DatasetConfig
    task: TaskConfig
    model: ModelConfig
    cache: CacheConfig
    reduction: ReductionConfig
    parallel: Component
    wire: WireConfig
    optimizer: Component
    scheduler: Component
    train: TrainConfig
    disk: DiskConfig
    wandb: WandbConfig
    tag: TagConfig

    @property
    def num_ranks(self) -> int:
        """The number of ranks, which is 1 until a command has set `ranks`."""
        return self.ranks or 1


def default_tree(section: type[Section] = Config) -> dict[str, Any]:
    """Return every key's default, nested by section. A key that has none holds Hydra's `???`."""
    tree: dict[str, Any] = {}
    for name, field in section.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, Section):
            tree[name] = default_tree(field.annotation)
        else:
            tree[field.alias or name] = "???" if field.is_required() else field.default
    return tree


KEYS = frozenset(flatten(default_tree(), "."))
"""The dotted keys that every job has."""
COMPONENTS = [name for name in Config.model_fields if f"{name}._target_" in KEYS]
"""The groups from which a job chooses one option each."""
NAMED_BY = {"sampler": "train.sampler", "partitioner": "parallel.partitioner"}
"""The groups whose option a key names. Only a user's option has a section in the config."""


def invalid_value(key: str, error: ValidationError) -> QuietGNNError:
    """Return the error for the first fault that pydantic has found in the value of `key`."""
    fault = error.errors()[0]
    typed = f"{key}={as_typed(fault['input'])}"
    match fault["type"]:
        case "missing" if isinstance(fault["input"], list):
            return QuietGNNError(f"{typed} has too few entries.")
        case "missing":
            return QuietGNNError(f"The config has no {key}.")
        case "model_type":
            return QuietGNNError(f"{key or 'A config'} must hold keys, and not {fault['input']}.")
        case "value_error":
            return QuietGNNError(f"{typed} is not valid. It must be {fault['ctx']['error']}.")
        case "literal_error":
            choices = re.split(", | or ", fault["ctx"]["expected"].replace("'", ""))
            hint = suggestion(str(fault["input"]), filter(None, choices))
            return QuietGNNError(f"There is no {typed}. {hint}")
    return QuietGNNError(f"{typed}: {fault['msg']}.")


def as_typed(value: Any) -> str:
    """Return a value as it is typed on the command line."""
    return "null" if value is None else str(value).replace(", ", ",")

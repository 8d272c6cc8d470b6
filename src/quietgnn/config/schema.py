"""Every config key, with its type and default. The files in conf/ hold what differs."""

from dataclasses import dataclass, field
from typing import Any

from omegaconf import MISSING


@dataclass
class Component:
    _target_: str | None = MISSING
    """The class that implements the option. It is given those keys that it has parameters for."""
    name: str = MISSING
    """The option's name, in logs and figures."""


@dataclass
class DatasetConfig(Component):
    path: str | None = None
    """The folder or file to read."""
    target: str | None = None
    """The node type to predict. By default, the one that has labels."""
    scale: float | None = None
    """A generator's size."""
    features: int | None = None
    """The width of the features that coo makes up. By default 128."""
    classes: int | None = None
    """IGBH's 19 (the default) or 2983 classes; or how many coo makes up, by default 16."""
    split: str | None = None
    """standard, full or random. By default standard, or random where the data has no split."""
    download: bool | None = None
    """By default, missing files are downloaded up to 5 GB. true allows any size, and false none."""
    mirror: str | None = None
    """An address to download the published files from, in place of their own."""
    reverse: bool | None = None
    """false keeps csv's edges as they are. By default their reverses are added."""
    encoding: str | None = None
    """Of csv's files that are not Unicode. By default cp1252."""
    categories: list[str] | None = None
    """Columns of csv's that are categories, though they hold numbers or many values."""


@dataclass
class ModelConfig(Component):
    hidden: int = 64
    """The width of hidden layers, and the common width that input types are mapped to."""
    layers: int | None = None
    """By default, the length of train.fanout."""
    dropout: float = 0.5
    """The share of hidden values dropped between layers."""
    embedding_dim: int = 64
    """The width of the row that is learned for each node of a featureless type."""
    heads: int = 4
    """Attention heads, in rgat and hgt. They share model.hidden evenly."""
    self_term: bool = True
    """Whether rgat's layers add a node's own row. Other models always do."""
    module: Any = None
    """pyg's module: its class in model.module._target_, and any arguments beside that."""


@dataclass
class CacheConfig(Component):
    budget: str = "auto"
    """For each rank: bytes (64MB), a share of all row tables (5%), or auto."""
    profile_epochs: int | None = None
    """Epochs to presample. By default enough for 256 steps, and at most train.epochs."""
    prefer: str | None = None
    """R, E, O or EO: the classes that miss_penalty takes first, whatever their gain."""
    costs: str | None = None
    """miss_penalty's cost model: exact (the default) or published."""
    window: int | None = None
    """The steps that lookahead sees. By default an epoch, and at least 32."""
    host_gb_per_second: float | None = None
    """The cost model's speed between host and device. By default measured, and 6 on CPU."""
    peer_gb_per_second: float | None = None
    """The same between ranks. By default measured, and 30 on CPU."""


@dataclass
class ReductionConfig(Component):
    level: Any = None
    """Two widths, as in [32,8]: the predicted type's, and every other featured type's."""
    ratio: float | None = None
    """auto's target for feature bytes before over after. By default 32, 64 or 128, by dtype."""
    dtype: str = "float32"
    """float32, float16 or int8: how feature rows are stored, cached and sent."""


@dataclass
class ParallelConfig(Component):
    partitioner: str | None = None
    """metis, random or block. Full-graph training defaults to block, and if sparse to metis."""
    pushdown: bool = False
    """Whether owners send partial sums where that is cheaper than rows. For partitioned."""
    scheme: str = "halo"
    """coded's placement of copies: halo or designed."""
    coding: bool = True
    """false keeps coded's copies, and sends rows plainly."""
    halo_cap: float | None = None
    """The most halo rows that a rank stores, as a multiple of its own. By default all."""
    replication: int | None = None
    """The copies of each row, in cagnet_15d and coded's designed scheme. By default 2."""
    sparse: bool = False
    """Whether cagnet_1d and cagnet_15d send only the rows that meet a nonzero."""
    order: str = "cheapest"
    """cheapest, or published for the products and transfers of the CAGNET paper."""
    normalize: bool = True
    """Whether full-graph training adds self-loops and scales edges by degree."""
    timing: bool = False
    """Whether full-graph training puts barriers between communication and computation."""


@dataclass
class TrainConfig:
    epochs: int = 10
    """Passes over the training nodes."""
    batch_size: int = 1024
    """Seeds a step, on each rank."""
    fanout: list[int] = field(default_factory=lambda: [25, 25])
    """Neighbours a relation, for each layer. The last is for the seeds, and -1 takes all."""
    lr: float = 0.01
    """Adam's learning rate for the dense parameters."""
    sparse_lr: float = 0.06
    """Adam's learning rate for embeddings."""
    weight_decay: float = 0.0
    """An L2 penalty on the dense parameters."""
    steps_per_epoch: int | None = None
    """A cap on an epoch's steps, for timing."""
    prefetch: int = 2
    """Batches prepared ahead on a background thread. 0 uses no thread."""
    sampler: str = "native"
    """native; subgraph, which expands each node once, as PyG does; or dgl for DGL's own."""
    kernels: str = "auto"
    """auto (numba on CPU, Triton on a GPU), triton (on CPU, interpreted and slow) or reference."""
    precision: str = "float32"
    """Of the dense products: float32 or bfloat16. All that is stored or sent stays as it is."""
    evaluate: bool = True
    """false leaves the accuracies null and writes no predictions."""
    eval_fanout: list[int] | None = None
    """The fan-out of evaluation and prediction. By default train.fanout. One number serves all."""
    predict: bool = True
    """false skips predictions.csv."""
    metric: str = "auto"
    """What picks the best epoch: accuracy, macro_f1, roc_auc, pr_auc, or auto."""
    class_weights: Any = "auto"
    """none, balanced, a weight for each class, or auto: balanced if one class has 90%."""
    checkpoint_every: int = 1
    """In epochs. 0 saves only at the end, and when interrupted."""
    timeout_seconds: float = 1800.0
    """The longest wait for another rank."""


@dataclass
class WandbConfig:
    mode: str = "offline"
    """offline, online or disabled."""
    project: str = "quietgnn"
    """The W&B project."""
    entity: str | None = None
    """The W&B team or user. By default, the account's own."""


@dataclass
class TagConfig:
    study: str | None = None
    """The study that the run belongs to. Plot scripts find their runs by it."""
    graph: str | None = None
    """The part that the dataset plays in it."""
    arm: str | None = None
    """The run's name in a comparison."""


@dataclass
class Config:
    seed: int = 0
    """Fixes initial weights, batch order, sampling and dropout."""
    device: str = "auto"
    """auto, cpu or cuda. auto is cuda where there is a GPU for each rank. cuda lets ranks share."""
    ranks: int | None = None
    """Workers to start, when not under torchrun. By default 1."""
    link: str | None = None
    """A rate, as in 1gbit, to slow the workers' shared loopback to. plan assumes it."""
    scale: str = "laptop"
    """laptop, paper or tiny: the size of an experiment that is a study."""
    study: Any = None
    """Such an experiment's graphs, arms and sweeps."""
    data_root: str = "data"
    """Holds the published files, in a folder for each dataset. It may be read-only."""
    work_dir: str = "work"
    """Holds prepared graphs and whatever else is made once and reused."""
    run_dir: str | None = None
    """This run's folder. By default a new one under runs/."""
    resume: bool = False
    """Whether to continue the run in run_dir from its last checkpoint, if it has one."""
    dataset: DatasetConfig = field(default_factory=DatasetConfig)
    model: ModelConfig = field(default_factory=ModelConfig)
    cache: CacheConfig = field(default_factory=CacheConfig)
    reduction: ReductionConfig = field(default_factory=ReductionConfig)
    parallel: ParallelConfig = field(default_factory=ParallelConfig)
    train: TrainConfig = field(default_factory=TrainConfig)
    wandb: WandbConfig = field(default_factory=WandbConfig)
    tag: TagConfig = field(default_factory=TagConfig)

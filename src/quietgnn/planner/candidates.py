"""The settings that `plan --compare` weighs against each other."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from quietgnn.config.components import build
from quietgnn.config.compose import compose_jobs
from quietgnn.config.schema import Config
from quietgnn.errors import QuietGNNError

_CACHES = "cache=none", "cache=miss_penalty", "cache=rapid", "cache=lookahead"
_PUSHDOWN = "parallel=partitioned parallel.pushdown=true"
_PUSHDOWN_LOOKAHEAD = f"{_PUSHDOWN} cache=lookahead"
_SPARSE_1D = "parallel=cagnet_1d parallel.sparse=true"
_LOCAL_STEPS, _STORED, _SIGN = "train.sync_every=8", "train.first_layer=stored", "model=sign"
_REDUCED = "reduction=auto reduction.dtype=int8 reduction.max_loss=0.5"

_LOSSLESS = [
    *(f"parallel=data {cache}" for cache in _CACHES),
    "parallel=data cache=striped",
    *(f"parallel=partitioned {cache}" for cache in _CACHES),
    *(f"{_PUSHDOWN} {cache}" for cache in _CACHES),
    "parallel=coded cache=none",
    "parallel=coded cache=lookahead",
    "parallel=partitioned cache=lookahead wire=lossless",
    f"{_PUSHDOWN_LOOKAHEAD} wire=lossless",
    f"{_SPARSE_1D} wire=lossless",
    "parallel=cagnet_1d",
    "parallel=cagnet_15d",
    "parallel=cagnet_2d",
    "parallel=cagnet_3d",
    _SPARSE_1D,
    "parallel=cagnet_15d parallel.sparse=true",
]
"""The settings that change a result by rounding at most."""
_LOSSY = [
    "parallel=data wire=int8",
    "parallel=data wire=int4 wire.dense=powersgd",
    f"parallel=data {_REDUCED}",
    f"{_PUSHDOWN_LOOKAHEAD} wire=int8",
    f"{_PUSHDOWN_LOOKAHEAD} wire=int4",
    f"{_PUSHDOWN_LOOKAHEAD} wire=int4 wire.dense=powersgd",
    f"{_PUSHDOWN_LOOKAHEAD} wire=int4 {_REDUCED}",
    f"{_SPARSE_1D} wire=int8",
    "parallel=bns",
    f"parallel=data {_LOCAL_STEPS}",
    *(f"parallel={way} {_LOCAL_STEPS} wire=int8" for way in ("data", "partitioned")),
    f"parallel=data {_STORED}",
    f"parallel=data {_STORED} {_LOCAL_STEPS} wire=int8",
    f"parallel=partitioned {_STORED}",
    f"parallel=partitioned cache=lookahead {_STORED}",
    f"{_PUSHDOWN_LOOKAHEAD} {_LOCAL_STEPS} wire=int4",
    f"{_PUSHDOWN_LOOKAHEAD} {_STORED} {_LOCAL_STEPS} wire=int4",
    *(f"{_SIGN} parallel={way}" for way in ("data", "partitioned")),
    *(f"{_SIGN} parallel={way} {_LOCAL_STEPS} wire=int8" for way in ("data", "partitioned")),
]
"""The settings that may cost accuracy."""


class Candidate(NamedTuple):
    """One setting that is compared, applied to the user's job."""

    setting: str
    """The overrides that it adds to the user's, or "as typed" if there are none."""
    overrides: list[str]
    """All of the job's overrides: the user's, and the added ones."""
    config: Config
    adds_loss: bool
    """Whether what it adds can change the result."""

    @property
    def full_graph(self) -> bool:
        return build(self.config.parallel).full_graph

    @property
    def family(self) -> str:
        """The name of the group in which it is ranked, such as "Mini-batch, lossless".

        Only the settings of one family do the same work in an epoch, with the same result.
        """
        if _SIGN in self.setting.split():
            return "Another model"
        config = self.config
        lossy_features = config.reduction.name != "none" or config.reduction.dtype != "float32"
        lossy_wire = build(config.wire).lossy or config.wire.dense != "float32"
        lossy = lossy_features or lossy_wire or config.parallel.name == "bns"
        lossy |= config.train.sync_every > 1 or config.train.first_layer == "stored"
        kind = "Full-graph" if self.full_graph else "Mini-batch"
        return f"{kind}, {'lossy' if lossy else 'lossless'}"

    @property
    def num_mechanisms(self) -> int:
        """How many mechanisms it adds. No cache, and plain data parallelism, count as none."""
        return sum(not word.endswith(("=none", "=data")) for word in self.setting.split())


def candidates(
    typed: Sequence[str], base: Config, ranks: int, config_dir: Path | None
) -> Iterator[Candidate]:
    """Yield each distinct job that a setting makes of the user's, unless its config is refused.

    Args:
        typed: The user's overrides, which no setting replaces.
        base: The user's own job, whose dataset and model a candidate has unless it names another.
        ranks: The number of ranks, unless `typed` gives it.
        config_dir: The user's folder of configs, if any.
    """
    typed_keys = {word.partition("=")[0] for word in typed}
    # A full-graph option would bring a dataset and a model of its own.
    fixed = {"dataset": base.dataset.name, "model": base.model.name, "ranks": ranks}
    seen = []
    for setting in (*_LOSSLESS, *_LOSSY):
        added = [word for word in setting.split() if word.partition("=")[0] not in typed_keys]
        named = typed_keys | {word.partition("=")[0] for word in added}
        overrides = [*typed, *(f"{key}={fixed[key]}" for key in fixed if key not in named), *added]
        with suppress(QuietGNNError):
            config = compose_jobs(overrides, config_dir=config_dir)[0].config
            if config not in seen:
                seen.append(config)
                name = " ".join(added) or "as typed"
                yield Candidate(name, overrides, config, adds_loss=setting in _LOSSY)

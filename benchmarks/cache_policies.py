"""The cost model beside its comparators, in transfer time modelled from the ledger's bytes.

python -m benchmarks.cache_policies dataset=hgb_dblp data_root=DIR
"""

import sys
from collections.abc import Mapping

import pandas as pd

from benchmarks.sweep import run_arms
from quietgnn.store.cache.speeds import PUBLISHED
from quietgnn.tracking.console import Console

POLICIES = {
    "miss_penalty": ["cache=miss_penalty"],
    "published": ["cache=miss_penalty", "cache.costs=published"],
    "heta": ["cache=heta"],
    "degree": ["cache=degree"],
    **{
        letters: ["cache=miss_penalty", f"cache.prefer={letters}"]
        for letters in ("R", "E", "O", "EO")
    },
}
_SETTING = [
    "ranks=1,2,4",
    "cache.budget=1%,5%,20%,50%",
    "train.epochs=3",
    "model.hidden=8",  # It changes no row that moves.
    "train.evaluate=false",
]
_ROWS = ("host/features", "host/embeddings", "host/optimizer", "peer/embeddings")


def row_seconds(moved: Mapping[str, float]) -> float:
    """The time that all of the ledger's bytes take, but for the blocks, which no policy changes."""
    speeds = {"host": PUBLISHED.host_read, "peer": PUBLISHED.peer}
    return sum(n / speeds[key.split("/")[0]] for key, n in moved.items() if key != "host/blocks")


def _measure(epochs: pd.DataFrame) -> pd.Series:
    moved = epochs.filter(regex="^bytes/").sum().rename(lambda key: key.removeprefix("bytes/"))
    each, fill = (
        epochs.filter(like=f"predicted_bytes/{part}/").iloc[0].sum() for part in ("epoch", "fill")
    )
    error = (len(epochs) * each + fill) / moved[list(_ROWS)].sum() - 1
    return pd.Series({"ms": 1000 * row_seconds(moved) / len(epochs), "error": error})


def main() -> None:
    epochs = run_arms(POLICIES, *_SETTING, *sys.argv[1:])
    runs = epochs.groupby(["ranks", "cache.budget", "arm"], sort=False).apply(_measure)
    rows = []
    for (ranks, budget), own in runs.sort_index(
        level=0, sort_remaining=False, kind="stable"
    ).groupby(level=[0, 1], sort=False):
        ms, errors = (own[column].droplevel([0, 1]) for column in ("ms", "error"))
        best_other = ms.drop(["miss_penalty", "published"]).min()
        verdict = [f"{ms['miss_penalty'] / best_other:.3f}", f"{errors['miss_penalty']:+.1%}"]
        rows.append([str(ranks), budget, *(f"{ms[name]:.1f}" for name in POLICIES), *verdict])
    header = ["ranks", "budget", *POLICIES, "over best other", "prediction error"]
    Console().table("Modelled transfer ms an epoch, fills included", header, rows)


if __name__ == "__main__":
    main()

"""How many times fewer remote feature bytes each cache and push-down move, fills included.

python -m benchmarks.remote_bytes data_root=DIR
"""

import sys

from benchmarks.sweep import run_sweep
from quietgnn.tracking.console import Console

SETTING = [
    *("parallel=partitioned", "ranks=4", "model=sage", "dataset.split=random", "cache.budget=5%"),
    *("train.batch_size=128", "train.fanout=[10,25]", "train.epochs=5", "train.evaluate=false"),
]
_CACHES = ["none", "degree", "miss_penalty", "rapid", "lookahead"]


def main() -> None:
    sweep = [
        "dataset=pubmed,amazon_photo",
        "parallel.pushdown=false,true",
        f"cache={','.join(_CACHES)}",
    ]
    epochs = run_sweep(*SETTING, *sweep, *sys.argv[1:])
    totals = epochs.groupby(["dataset.name", "parallel.pushdown", "cache.name"]).sum(
        numeric_only=True
    )
    features, ids = (totals[f"bytes/peer/{purpose}"].unstack() for purpose in ("features", "ids"))
    rows = [
        [
            dataset,
            "on" if pushdown else "off",
            *(f"{features.loc[(dataset, False), 'none'] / own[cache]:.2f}" for cache in _CACHES),
            f"{(ids.loc[(dataset, pushdown)] / own).max():.2%}",
        ]
        for (dataset, pushdown), own in features.iterrows()
    ]
    header = ["dataset", "push-down", *_CACHES, "ids over features, at most"]
    Console().table("Times fewer remote feature bytes", header, rows, text_columns=2)


if __name__ == "__main__":
    main()

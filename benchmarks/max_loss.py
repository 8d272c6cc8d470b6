"""What `reduction=auto` picks on each real graph, and what that costs in training.

python -m benchmarks.max_loss [overrides]
"""

import sys

import numpy as np

from benchmarks.sweep import run_each
from quietgnn.tracking.console import Console

GRAPHS = "cora", "citeseer", "pubmed", "amazon_photo", "hgb_acm", "hgb_dblp", "hgb_imdb", "wordnet"
_BOUNDED = "reduction=auto", "reduction.dtype=int8"
_COMMON, _SEEDS = ("train.predict=false", "train.checkpoint_every=0"), 5


def main() -> None:
    rows, typed = [], [own.removeprefix("dataset=") for own in sys.argv if "dataset=" in own]
    for name in typed or GRAPHS:
        jobs = [[*_COMMON, *sys.argv[1:], f"dataset={name}", f"seed={n}"] for n in range(_SEEDS)]
        whole, reduced = run_each(jobs), run_each([[*job, *_BOUNDED] for job in jobs])
        costs = (
            100 * np.mean([a[key] - b[key] for a, b in zip(whole, reduced, strict=True)])
            for key in ("val_accuracy", "test_accuracy")
        )
        chosen = reduced[0]["reduction"]
        figures = chosen["ratio"], chosen["estimated_cost"], *costs
        rows.append([name, *(f"{own:.1f}" for own in figures)])
        print(*rows[-1], file=sys.stderr)
    header = ["graph", "ratio", "estimated", "on validation", "on test"]
    Console().table(f"Points lost, as the mean of {_SEEDS} seeds", header, rows)


if __name__ == "__main__":
    main()

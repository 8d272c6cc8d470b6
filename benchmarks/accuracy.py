"""Test accuracy with the shipped settings, over five seeds, beside the published figure.

python -m benchmarks.accuracy data_root=DIR
"""

import sys

from benchmarks.sweep import run_sweep
from quietgnn.tracking.console import Console

PUBLISHED = {
    "cora": 81.5,
    "citeseer": 70.3,
    "pubmed": 79.0,
    "hgb_dblp": 92.1,
    "hgb_acm": 91.6,
    "hgb_imdb": 62.1,
}


def main() -> None:
    epochs = run_sweep(f"dataset={','.join(PUBLISHED)}", "seed=0,1,2,3,4", *sys.argv[1:])
    runs = epochs.drop_duplicates("run").groupby(["dataset.name", "model.name", "train.precision"])
    rows = [
        [
            dataset,
            model,
            precision,
            f"{own.mean():.2%}",
            f"{100 * own.std():.2f}",
            str(PUBLISHED.get(dataset, "")),
        ]
        for (dataset, model, precision), own in runs["result/test_accuracy"]
    ]
    header = ["dataset", "model", "precision", "mean", "deviation", "published"]
    Console().table("Test accuracy", header, rows, text_columns=3)


if __name__ == "__main__":
    main()

"""Compare what the defaults learn from a user's tables with a simpler way to learn it.

python -m benchmarks.quality ratings [--file RATINGS.csv]
python -m benchmarks.quality warm-start
python -m benchmarks.quality text
"""

import argparse
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

import quietgnn
from benchmarks.classic_recommenders import matrix_factorisation
from quietgnn.datasets.published.wordnet import WordNet
from tests.support.star_ratings import generate, two_bias_rmse

_RATES = "user", "rates", "movie"
_REGRESSION = "task=regression", "train.inference=sampled"
_INVERSE_PENALTIES = 3, 10, 30


def train(graph: quietgnn.Graph | str, run_dir: Path, *overrides: str) -> quietgnn.Run:
    """Train without a log, and keep the prepared files beside `run_dir`."""
    places = f"run_dir={run_dir}", f"work_dir={run_dir.parent / 'work'}"
    return quietgnn.train(graph, *places, "wandb.mode=disabled", *overrides)


def ratings_graph(ratings: pd.DataFrame, folder: Path) -> quietgnn.Graph:
    """Make the graph of users and movies, with times if the table has a `timestamp`."""
    times, delay = ("timestamp", 0) if "timestamp" in ratings else (None, None)
    return quietgnn.from_pandas(
        None,
        {_RATES: ratings},
        edge_labels="rating",
        edge_times=times,
        label_delay=delay,
        work_dir=folder / "work",
    )


def compare_ratings(ratings: pd.DataFrame, folder: Path, overrides: Sequence[str]) -> None:
    """Print the error of edge regression over three seeds, beside those of tuned baselines."""
    graph, job = ratings_graph(ratings, folder), ("task=regression", *overrides)
    runs = [train(graph, folder / f"run{seed}", f"seed={seed}", *job) for seed in range(3)]
    errors, sets = [run.summary["test_rmse"] for run in runs], runs[0].predictions()["split"]
    print(
        f"Test RMSE: the mean {runs[0].summary['baseline']['test_rmse']:.3f}, "
        f"two biases {two_bias_rmse(ratings, sets):.3f}, "
        f"matrix factorisation {_factorisation_rmse(ratings, sets):.3f}, "
        f"QuietGNN {np.mean(errors):.3f} ± {np.std(errors):.3f}"
    )


def _factorisation_rmse(ratings: pd.DataFrame, sets: pd.Series) -> float:
    """Return the test error of the matrix factorisation that validates best."""
    pairs = np.stack([pd.factorize(ratings[name])[0] for name in ("userId", "movieId")])
    values = ratings["rating"].to_numpy(float)
    results = []
    for _, predictions in matrix_factorisation(pairs, values, (sets == "train").to_numpy()):
        squares = pd.Series((predictions - values) ** 2).groupby(sets).mean()
        results.append((squares["validation"], squares["test"]))
    return float(min(results)[1] ** 0.5)


def compare_warm_start(folder: Path, overrides: Sequence[str]) -> None:
    """Print the epochs that `init_from` and a cold start need, once ratings have grown by a tenth.

    The tenth is new users, new movies and new ratings of old ones. Both runs have the same split,
    and must reach the first run's best validation error, or come within 1% of it.
    """
    grown = generate(1030, 510, 44_000)
    old = grown[(grown["userId"] < 1000) & (grown["movieId"] < 500)]
    old = old.iloc[np.random.default_rng(0).permutation(len(old))[:40_000]]
    before, after = ratings_graph(old, folder), ratings_graph(grown, folder)
    job = *_REGRESSION, *overrides
    first = train(before, folder / "first", *job)
    cold = train(after, folder / "cold", *job)
    warm = train(after, folder / "warm", *job, f"init_from={first.folder}")
    error = f"val_{first.summary['metric']}"
    best = first.summary[error]
    for slack in (0, 0.01):
        goal = (1 + slack) * best
        print(
            f"Within {slack:.0%} of {best:.4f}: {_epochs_until(cold, error, goal)} epochs cold, "
            f"{_epochs_until(warm, error, goal)} warm"
        )


def _epochs_until(run: quietgnn.Run, error: str, goal: float) -> int | str:
    for count, epoch in enumerate(run.summary["epochs"], 1):
        if epoch[error] <= goal:
            return count
    return "never"


def compare_text(folder: Path, overrides: Sequence[str]) -> None:
    """Print the accuracy on WordNet with glosses as text, beside logistic regression on tf-idf.

    Both learn from the same training nodes. The regression's penalty is chosen on the validation
    nodes, as the run's best epoch is.
    """
    nodes = _write_wordnet_tables(folder)
    run = train("csv", folder / "run", f"dataset.path={folder}", *overrides)
    print(f"Test accuracy of QuietGNN: {run.metrics['test_accuracy']:.2%}", flush=True)
    nodes = nodes.merge(run.probabilities()[["id", "split"]])
    print(f"Test accuracy of logistic regression: {_regression_accuracy(nodes):.2%}")


def _write_wordnet_tables(folder: Path) -> pd.DataFrame:
    """Write the synsets and the pointers between them as CSV, and return the synsets."""
    source = Path(os.environ.get("QUIETGNN_DATA", "data")) / "wordnet"
    synsets = WordNet(name="wordnet", path=str(source)).synsets()
    ids = np.asarray(synsets.ids)
    nodes = pd.DataFrame({"id": ids, "label": synsets.files, "gloss": np.asarray(synsets.glosses)})
    nodes.to_csv(folder / "nodes.csv", index=False)
    edges = pd.DataFrame({"source": ids[synsets.pointers[0]], "target": ids[synsets.pointers[1]]})
    edges.to_csv(folder / "edges.csv", index=False)
    return nodes


def _regression_accuracy(nodes: pd.DataFrame) -> float:
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression

    training, validation, test = (
        nodes[nodes["split"] == name] for name in ("train", "validation", "test")
    )
    words = TfidfVectorizer(sublinear_tf=True)
    rows = words.fit_transform(training["gloss"])
    scored = []
    for inverse_penalty in _INVERSE_PENALTIES:
        model = LogisticRegression(C=inverse_penalty, max_iter=1000).fit(rows, training["label"])
        accuracy = model.score(words.transform(validation["gloss"]), validation["label"])
        print(f"Logistic regression, C={inverse_penalty}: validation {accuracy:.2%}")
        scored.append((accuracy, model))
    _, best = max(scored, key=lambda pair: pair[0])
    return best.score(words.transform(test["gloss"]), test["label"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("what", choices=["ratings", "warm-start", "text"])
    parser.add_argument("overrides", nargs="*", help="config overrides")
    parser.add_argument(
        "--file", help="ratings with userId, movieId, rating and perhaps timestamp; else generated"
    )
    options = parser.parse_intermixed_args()
    with tempfile.TemporaryDirectory() as name:
        if options.what == "ratings":
            ratings = pd.read_csv(options.file) if options.file else generate()
            compare_ratings(ratings, Path(name), options.overrides)
        elif options.what == "warm-start":
            compare_warm_start(Path(name), options.overrides)
        else:
            compare_text(Path(name), options.overrides)


if __name__ == "__main__":
    main()

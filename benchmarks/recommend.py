"""Compare our default recommender with the classics, and time its answers.

python -m benchmarks.recommend recall [--file RATINGS.csv] [--by-time] [--pyg]
python -m benchmarks.recommend side-tables --file RATINGS.csv [--users FILE] [--movies FILE]
python -m benchmarks.recommend serving
python -m benchmarks.recommend scale

`recall` needs pip install implicit. Everything but `scale` runs on one thread.
"""

import argparse
import io
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
import torch
from threadpoolctl import threadpool_limits

import quietgnn
from benchmarks import classic_recommenders as classics
from benchmarks.quality import train
from tests.support.ratings import LINKS, generate

_RATES = "user", "rates", "movie"
_SEEDS = 0, 1, 2
_TOP = 20
Sets = dict[str, scipy.sparse.csr_matrix]
"""The [users, movies] ratings of `train`, `validation` and `test`."""


def train_quietly(graph: quietgnn.Graph, run_dir: Path, *overrides: str) -> quietgnn.Run:
    with redirect_stdout(io.StringIO()):
        return train(graph, run_dir, LINKS, *overrides)


def sets_of(edges: pd.DataFrame) -> Sets:
    """Return the split that a run's predictions show."""
    ends = np.stack([pd.factorize(edges[end])[0] for end in ("source", "target")])
    shape = tuple(ends.max(1) + 1)
    return {
        name: scipy.sparse.csr_matrix((np.ones(len(rows), np.float32), ends[:, rows]), shape)
        for name, rows in edges.groupby("split").indices.items()
    }


def recall(scores: np.ndarray, sets: Sets, name: str) -> float:
    """Return the recall at 20 as a run counts it: the other sets' movies are no candidates."""
    held_out = sets[name].toarray() > 0
    is_other = ((sets["train"] + sets["validation"] + sets["test"]).toarray() > 0) & ~held_out
    best = np.argpartition(np.where(is_other, np.inf, -scores), _TOP)[:, :_TOP]
    hits, counts = np.take_along_axis(held_out, best, 1).sum(1), held_out.sum(1)
    return float(np.mean(hits[counts > 0] / counts[counts > 0]))


def print_peer(fit: Callable[..., classics.Fits], sets: Sets, seeds: Sequence[int]) -> None:
    """Print a peer's test recall with its best setting on validation, and the time of one fit."""
    chosen = []
    for seed in seeds:
        fits = [
            (recall(scores, sets, "validation"), recall(scores, sets, "test"), seconds, setting)
            for setting, scores, seconds in fit(sets["train"], seed)
        ]
        chosen.append(max(fits, key=lambda result: result[0]))
    _, tests, times, settings = zip(*chosen, strict=True)
    print(
        f"{fit.__name__}: {np.mean(tests):.1%} in {np.mean(times):.1f} s; {settings[0]}", flush=True
    )


def recall_of_newcomers(
    run: quietgnn.Run, edges: pd.DataFrame, folder: Path
) -> tuple[float, float]:
    """Return the test recall of the users under their own ids, and as newcomers with their edges.

    Both times, the model sees the training edges alone.
    """
    trained, tested = (edges[edges["split"] == name] for name in ("train", "test"))
    tables = {_RATES: trained[["source", "target"]]}
    histories = trained.groupby("source")["target"].agg(list)
    with redirect_stdout(io.StringIO()):
        scorer = run.scorer(quietgnn.from_pandas(None, tables, like=run, work_dir=folder / "work"))
    recalls = []
    for user, wanted in tested.groupby("source")["target"]:
        answers = scorer.top(user, _TOP), scorer.top_for(histories.get(user, []), _TOP)
        recalls.append([wanted.isin(answer["target"]).mean() for answer in answers])
    as_known, as_new = np.mean(recalls, axis=0)
    return as_known, as_new


def compare_recall(ratings: pd.DataFrame, folder: Path, options: argparse.Namespace) -> None:
    """Print our test recall over three seeds, and that of each peer on the same split."""
    times = "timestamp" if options.by_time else None
    columns = ["userId", "movieId", *filter(None, [times])]
    graph = quietgnn.from_pandas(
        None, {_RATES: ratings[columns]}, edge_times=times, work_dir=folder / "work"
    )
    recalls, seconds = [], []
    for seed in _SEEDS:
        start = time.process_time()
        run = train_quietly(graph, folder / f"run{seed}", f"seed={seed}", *options.overrides)
        seconds.append(time.process_time() - start)
        recalls.append(run.summary["test_recall_at_20"])
    each = ", ".join(f"{value:.1%}" for value in recalls)
    time_taken = f"{np.mean(seconds):.0f} s, and at most {max(seconds):.0f}"
    print(f"QuietGNN: {np.mean(recalls):.1%} ({each}) in {time_taken}")
    print(
        f"The run's own popularity: {run.summary['baseline']['test_recall_at_20']:.1%}", flush=True
    )
    edges = run.predictions()
    if not times:
        as_known, as_new = recall_of_newcomers(run, edges, folder)
        print(f"As newcomers: {as_new:.1%}, against {as_known:.1%} under their own ids")
    sets = sets_of(edges)
    print_peer(classics.als, sets, _SEEDS)
    for fit in (classics.ease, *([classics.pyg_lightgcn] if options.pyg else [])):
        print_peer(fit, sets, _SEEDS[:1])


def compare_side_tables(ratings: pd.DataFrame, folder: Path, options: argparse.Namespace) -> None:
    """Print the test metrics without and with tables of the nodes, on few ratings and on all."""
    files = {"user": options.users, "movie": options.movies}
    tables = {name: pd.read_csv(file) for name, file in files.items() if file}
    for share in (0.1, 1):
        edges = ratings.sample(frac=share, random_state=0)[["userId", "movieId"]]
        # Every arm has the same nodes, and so the same candidates.
        rated = {name: rows[rows["id"].isin(edges[f"{name}Id"])] for name, rows in tables.items()}
        arms = {"without": {name: rows[["id"]] for name, rows in rated.items()}, "with": rated}
        for arm, nodes in arms.items():
            graph = quietgnn.from_pandas(nodes, {_RATES: edges}, work_dir=folder / "work")
            runs = [
                train_quietly(graph, folder / f"{arm}-{share}-{seed}", f"seed={seed}")
                for seed in _SEEDS
            ]
            means = {
                name: f"{np.mean([run.summary[f'test_{name}'] for run in runs]):.1%}"
                for name in ("recall_at_20", "mrr", "roc_auc")
            }
            print(f"{share:.0%} of the ratings, {arm} the tables: {means}", flush=True)


def large_graph(users: int, movies: int, count: int, folder: Path) -> quietgnn.Graph:
    """Generate `count` ratings. Each user has two of 50 tastes, and a taste has popular movies."""
    rng, num_tastes = np.random.default_rng(0), 50
    activity = rng.lognormal(0, 1, users)
    pairs = np.empty(0, np.int64)
    while len(pairs) < count:
        user = rng.choice(users, count, p=activity / activity.sum())
        taste = np.where(rng.random(count) < 0.5, user, user // num_tastes) % num_tastes
        taste = np.where(rng.random(count) < 0.2, rng.integers(num_tastes, size=count), taste)
        place = (movies // num_tastes * rng.random(count) ** 3).astype(np.int64)
        pairs = np.union1d(pairs, user * movies + place * num_tastes + taste)
    edges = np.stack(np.divmod(rng.choice(pairs, count, replace=False), movies))
    counts = {"user": users, "movie": movies}
    return quietgnn.from_arrays({_RATES: edges}, num_nodes=counts, work_dir=folder / "work")


def time_serving(folder: Path) -> None:
    """Print the scorer's median and slowest times, and check its answers against `--top`."""
    for movies in (10_000, 1_000_000):
        graph = large_graph(10_000, movies, 500_000, folder)
        brief = "train.epochs=1", "train.steps_per_epoch=50", "train.evaluate=false"
        run, users = train_quietly(graph, folder / f"run{movies}", *brief), range(0, 10_000, 100)
        start = time.perf_counter()
        scorer = run.scorer()
        print(f"{movies:,} movies: loading takes {time.perf_counter() - start:.1f} s")
        questions: dict[str, tuple[Callable[..., pd.DataFrame], list[Any]]] = {
            "top": (scorer.top, list(users)),
            "top_for, with 20 targets": (scorer.top_for, [range(i, i + 20) for i in users]),
            "score, of 5 pairs": (scorer.score, [[(i, 5000 + j) for j in range(5)] for i in users]),
        }
        for title, (ask, arguments) in questions.items():
            times = []
            for argument in arguments:
                start = time.perf_counter()
                ask(argument)
                times.append(1000 * (time.perf_counter() - start))
            median, slow = np.quantile(times, [0.5, 0.95])
            print(f"  {title}: {median:.1f} ms, and {slow:.1f} at the 95th percentile", flush=True)
        with redirect_stdout(io.StringIO()):
            wanted = run.recommendations(sources=users)
        found = pd.concat(map(scorer.top, users), ignore_index=True)
        pd.testing.assert_frame_equal(found, wanted)
        print("  top equals --top")


def compare_ranks(folder: Path, overrides: Sequence[str]) -> None:
    """Print the bytes and the recall of 10 million ratings, at one global batch."""
    graph = large_graph(100_000, 20_000, 10_000_000, folder)
    four = "ranks=4", "train.batch_size=2048"
    arms = {
        "1 rank": ("train.batch_size=8192",),
        "4 ranks": four,
        "4 ranks, cached and int8": (*four, "cache=miss_penalty", "cache.budget=10%", "wire=int8"),
    }
    common = "train.epochs=1", "train.steps_per_epoch=300", "train.predict=false", *overrides
    lines = []
    for number, (title, arm) in enumerate(arms.items()):
        summary = train_quietly(graph, folder / f"run{number}", *arm, *common).summary
        epoch = summary["epochs"][-1]
        moved = {
            link: f"{sum(sizes.values()) / 1e9:.2f} GB" for link, sizes in epoch["bytes"].items()
        }
        recalls = summary["test_recall_at_20"], summary["baseline"]["test_recall_at_20"]
        lines.append(
            f"{title}: recall {recalls[0]:.2%} (popularity {recalls[1]:.2%}); training takes "
            f"{epoch['seconds']:.0f} s and moves {moved}; the run takes {summary['seconds']:.0f} s"
        )
    print("\n".join(lines))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("what", choices=["recall", "side-tables", "serving", "scale"])
    parser.add_argument("overrides", nargs="*", help="config overrides")
    parser.add_argument("--file", help="ratings with userId, movieId and timestamp; else generated")
    parser.add_argument("--users", help="a table of the users, with an id")
    parser.add_argument("--movies", help="a table of the movies, with an id")
    parser.add_argument("--by-time", action="store_true", help="test on the latest ratings")
    parser.add_argument("--pyg", action="store_true", help="also tune PyG's LightGCN, in minutes")
    options = parser.parse_intermixed_args()
    with tempfile.TemporaryDirectory() as name:
        if options.what == "scale":
            compare_ranks(Path(name), options.overrides)
            return
        torch.set_num_threads(1)
        with threadpool_limits(1):
            if options.what == "serving":
                time_serving(Path(name))
            elif options.what == "side-tables":
                compare_side_tables(read_or_generate(options.file), Path(name), options)
            else:
                compare_recall(read_or_generate(options.file), Path(name), options)


def read_or_generate(file: str | None) -> pd.DataFrame:
    """Return a file's ratings, or else 80,000 generated ones of users who arrive one by one."""
    if file:
        return pd.read_csv(file)
    ratings = generate(users=2000, movies=1500, each=40)
    delays = np.random.default_rng(0).exponential(300, len(ratings))
    return ratings.assign(timestamp=ratings["userId"] + delays)


if __name__ == "__main__":
    main()

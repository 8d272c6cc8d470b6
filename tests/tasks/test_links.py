"""Link prediction, against all pairs' scores worked out from the model's representations."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import quietgnn
from quietgnn.cli import main
from quietgnn.errors import QuietGNNError
from tests.support.graphs import TASKS
from tests.support.marks import exhaustive
from tests.support.ratings import LINKS, fit, generate, save_ratings

ENDS = {"user": "source", "movie": "target"}


@pytest.fixture(scope="module")
def ratings():
    table = generate(users=150, movies=120, each=15)
    return table.assign(userId="u" + table["userId"].astype(str), movieId=table["movieId"] * 3)


@pytest.fixture(scope="module")
def run(ratings, tmp_path_factory):
    folder = save_ratings(tmp_path_factory.mktemp("links"), ratings)
    return fit(folder, LINKS, "train.epochs=6", "train.batch_size=128", "train.fanout=[-1]")


def all_scores(run, graph=None):
    users, movies = (run.representations(graph, name, as_frame=True) for name in ("user", "movie"))
    return users @ movies.T


def ranking(scores, edges):
    """Filtered MRR and recall at 20, of the test edges. A tie counts half."""
    reciprocals, recalls = [], []
    for user, own in edges.groupby("source"):
        held = own["target"][own["split"] == "test"]
        rivals = scores.loc[user].drop(own["target"]).to_numpy()
        values = scores.loc[user, held].to_numpy()[:, None]
        ranks = np.sort(1 + ((rivals > values).sum(1) + (rivals >= values).sum(1)) / 2)
        reciprocals += list(1 / ranks)
        recalls += [np.mean(ranks + np.arange(len(ranks)) <= 20)] if len(ranks) else []
    return np.mean(reciprocals), np.mean(recalls)


def test_the_metrics_are_those_of_ranking_every_candidate(run, ratings, tmp_path):
    edges = run.predictions()
    assert list(edges)[:3] == ["source", "target", "prediction"] and len(edges) == len(ratings)
    trained = edges[edges["split"] == "train"]
    nodes = {name: pd.DataFrame({"id": edges[end].unique()}) for name, end in ENDS.items()}
    relation = {("user", "rates", "movie"): trained[["source", "target"]]}
    scores = all_scores(run, quietgnn.from_pandas(nodes, relation, like=run, work_dir=tmp_path))
    found = run.metrics["test_mrr"], run.metrics["test_recall_at_20"]
    assert found == pytest.approx(ranking(scores, edges), abs=1e-4)

    pairs = scores.stack()
    assert edges["prediction"].to_numpy() == pytest.approx(
        pairs[pd.MultiIndex.from_frame(edges[["source", "target"]])].to_numpy(), abs=1e-4
    )
    real = edges["prediction"][edges["split"] == "test"]
    others = pairs.drop(pd.MultiIndex.from_frame(edges[["source", "target"]]))
    area = roc_auc_score([1] * len(real) + [0] * len(others), [*real, *others])
    assert run.metrics["test_roc_auc"] == pytest.approx(area, abs=0.04)  # Non-edges are sampled.

    counts = trained["target"].value_counts().reindex(scores.columns, fill_value=0)
    baseline = run.summary["baseline"]
    popular = baseline["test_mrr"], baseline["test_recall_at_20"]
    assert popular == pytest.approx(ranking(0 * scores + counts, edges))
    assert found[1] > popular[1]


def test_recommendations_are_the_best_targets_without_an_edge(run, ratings, monkeypatch):
    monkeypatch.setattr("quietgnn.tasks.ranking._SCORES_AT_ONCE", 1000)
    assert main(["predict", str(run.folder), "--top", "4"]) == 0
    found = pd.read_csv(run.folder / "recommendations.csv", dtype={"target": str})
    known = pd.MultiIndex.from_frame(ratings[["userId", "movieId"]].astype(str))
    scores = all_scores(run).stack().drop(known).sort_values(ascending=False)
    assert list(found) == ["source", "target", "rank", "score", "unknown"] and len(found) == 4 * 150
    for user, own in found.groupby("source"):
        assert own["target"].tolist() == scores[user].index[:4].tolist()
        assert own["score"].tolist() == pytest.approx(scores[user].iloc[:4].tolist(), abs=1e-4)
        assert own["rank"].tolist() == [1, 2, 3, 4]


def test_pairs_may_have_the_columns_of_the_graphs_table_or_the_usual_ones(tmp_path, ratings):
    table = ratings.set_axis(["who", "what", "rating"], axis=1)
    folder = save_ratings(tmp_path, table, src_id_field="who", dst_id_field="what")
    run, pairs = fit(folder, LINKS, "train.epochs=1"), table[:3]
    usual = run.predictions(pairs=pairs.set_axis(["source", "target", "rating"], axis=1))
    pd.testing.assert_frame_equal(run.predictions(pairs=pairs), usual)


def test_given_pairs_are_scored_in_their_order(run, tmp_path):
    scores = all_scores(run)
    pairs = pd.DataFrame({"userId": ["u7", "u1", "u7"], "movieId": scores.columns[[5, 2, 5]]})
    pairs.to_csv(tmp_path / "pairs.csv", index=False)
    asked = ["--pairs", str(tmp_path / "pairs.csv"), "--output", str(tmp_path)]
    assert main(["predict", str(run.folder), *asked]) == 0
    wanted = pytest.approx([scores.loc[u, v] for u, v in pairs.to_numpy()], abs=1e-4)
    assert pd.read_csv(tmp_path / "predictions.csv")["prediction"].tolist() == wanted
    assert run.predictions(pairs=pairs)["prediction"].tolist() == wanted


@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("links", ""),
        exhaustive("later links", "train.sampler=native"),
        exhaustive("later links", "train.fanout=[3,3]"),
        exhaustive("edge amounts", "train.sampler=native"),
        exhaustive("edge amounts", "train.fanout=[3,3]"),
    ],
)
def test_two_ranks_learn_and_score_as_one_does_at_twice_the_batch(train, task, options):
    """Where seeds share a cutoff, `recent` is the same in any batch only with equal fan-outs."""
    job = *TASKS[task].split(), *options.split()
    one, two = (
        train(*job, f"train.batch_size={32 // size}", size=size, dataset="rated") for size in (1, 2)
    )
    for key in ("losses", *(own for own in one if own.startswith("test_"))):
        assert two[key] == pytest.approx(one[key], rel=1e-3), key


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (f"{LINKS} parallel=cagnet_1d", "parallel"),
        (f"{LINKS} train.metric=accuracy", "mrr"),
        (f"{LINKS} dataset.target=nothing", "one relation: to"),
        (f"{LINKS} dataset.split=time", "time_field"),
        ("task=regression", "classes, and not amounts"),
        ("dataset.target=to", "have no labels"),
    ],
)
def test_what_makes_no_sense_is_refused(train, options, message):
    with pytest.raises(QuietGNNError, match=message):
        train(*options.split(), dataset="directed")


@pytest.mark.exhaustive
def test_links_of_cora_are_told_from_non_edges(train, data_root):
    run = train(
        "dataset=cora", f"data_root={data_root}", LINKS, "train.epochs=8", dataset="as typed"
    )
    assert run["test_roc_auc"] > 0.9

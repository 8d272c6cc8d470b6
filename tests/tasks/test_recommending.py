"""Recommendations for some sources, for unknown ids and for newcomers, and the scorer's."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import yaml
from pandas.testing import assert_frame_equal

import quietgnn
from quietgnn.cli import main
from quietgnn.errors import QuietGNNError
from quietgnn.job.resolve import _TUNED_KEYS
from quietgnn.tracking.wandb_writer import flatten
from tests.support.commands import ROOT
from tests.support.marks import exhaustive
from tests.support.ratings import LINKS, fit, generate, save_ratings

RATES = "user", "rates", "movie"


@pytest.fixture(scope="module")
def ratings():
    table = generate(users=200, movies=150, each=20)
    return table.assign(userId="u" + table["userId"].astype(str), movieId=table["movieId"] * 3)


@pytest.fixture(scope="module")
def run(ratings, tmp_path_factory):
    folder = save_ratings(tmp_path_factory.mktemp("recommending"), ratings)
    return fit(folder, LINKS, "train.epochs=8", "train.batch_size=256")


@pytest.fixture(scope="module")
def scorer(run):
    with run.scorer() as loaded:
        yield loaded


def rows_of(table, *sources):
    return pd.concat([table[table["source"] == x] for x in sources], ignore_index=True)


def test_some_sources_get_their_rows_of_the_whole_table_in_their_order(run, scorer):
    wanted = rows_of(run.recommendations(5), "u9", "u2")
    assert_frame_equal(run.recommendations(5, sources=["u9", "u2", "u9"]), wanted)
    assert_frame_equal(
        pd.concat([scorer.top(x, 5) for x in ("u9", "u2")], ignore_index=True), wanted
    )
    assert not wanted["unknown"].any()


@pytest.mark.parametrize("text", ["u9\nu2\n", "userId\nu9\nu2\n", "age;source\n1;u9\n2;u2\n"])
def test_a_file_of_sources_leaves_the_whole_table_alone(run, tmp_path, text):
    (tmp_path / f"{len(text)}.csv").write_text(text)
    asked = "--top", "2", "--sources", str(tmp_path / f"{len(text)}.csv")
    assert main(["predict", str(run.folder), *asked]) == 0
    found = pd.read_csv(run.folder / f"predicted/{len(text)}.csv/recommendations.csv")
    assert found["source"].tolist() == ["u9", "u9", "u2", "u2"]
    assert not (run.folder / "recommendations.csv").exists()


def test_an_unknown_source_gets_the_popular_targets_and_is_marked(run, scorer, ratings, capsys):
    found = run.recommendations(8, sources=["nobody", "u2"])
    assert "1 of 2 ids, such as 'nobody', are no 'user'" in capsys.readouterr().err
    assert found["unknown"].tolist() == [True] * 8 + [False] * 8
    counts = ratings["movieId"].astype(str).value_counts()
    assert counts[found["target"][:8]].tolist() == counts[:8].tolist()
    assert_frame_equal(scorer.top("nobody", 8), found[:8])
    assert scorer.top_for([], 8)["target"].tolist() == found["target"][:8].tolist()


def test_an_unknown_id_in_a_pair_costs_no_other_pair(run, scorer, ratings):
    rated = tuple(ratings.iloc[0, :2])
    new = tuple(scorer.top("u5", 1).iloc[0, :2])
    pairs = pd.DataFrame(
        [rated, ("nobody", 3), new, ("u1", "nothing")], columns=["source", "target"]
    )
    found = run.predictions(pairs=pairs)
    assert found["unknown"].tolist() == [False, True, False, True]
    assert found[["source", "target"]].equals(pairs.astype(str))
    assert_frame_equal(found[::2].reset_index(drop=True), run.predictions(pairs=pairs[::2]))
    assert_frame_equal(scorer.score(pairs), found, atol=1e-5)
    assert scorer.score([new])["prediction"][0] == pytest.approx(scorer.top("u5")["score"][0])


def test_users_who_return_under_new_ids_are_known_by_their_edges(run, scorer):
    edges = run.predictions()
    histories = edges[edges["split"] == "train"].groupby("source")["target"].agg(list)
    wanted = edges[edges["split"] == "test"].groupby("source")["target"].agg(set)
    graph = edges[edges["split"] == "train"][["source", "target"]]
    copy = quietgnn.from_pandas(None, {RATES: graph}, like=run, work_dir=run.folder.parent)

    def recall(answer):
        return np.mean(
            [len(wanted[x] & set(answer(x)["target"])) / len(wanted[x]) for x in wanted.index]
        )

    with run.scorer(copy) as trained:
        as_known = recall(lambda user: trained.top(user, 20))
        as_new = recall(lambda user: trained.top_for(histories[user], 20))
        as_unknown = recall(lambda user: trained.top("nobody", 20))
    assert as_new > 0.9 * as_known > 1.5 * as_unknown

    renamed = graph.assign(source=graph["source"].str.replace("^u1", "new1", regex=True))
    copy = quietgnn.from_pandas(None, {RATES: renamed}, like=run, work_dir=run.folder.parent)
    table = run.recommendations(20, copy).replace({"source": "^new"}, "u", regex=True)
    assert recall(lambda user: rows_of(table, user)) > 0.9 * as_known


@pytest.mark.parametrize(
    ("options", "columns"),
    [
        ("model=rgcn model.layers=1", {"weight_field": "rating"}),
        exhaustive("model=sage model.layers=1 train.fanout=[-1]", {"time_field": "at"}),
        exhaustive("model=pyg model.layers=1 train.fanout=[-1]", {}),
    ],
)
def test_a_newcomer_is_answered_as_a_later_copy_would_answer_it(
    ratings, tmp_path, options, columns
):
    """In one layer, only the targets that it has edges to would differ."""
    table = ratings.assign(rating=ratings["rating"].abs(), at=np.arange(len(ratings)) % 97)
    run = fit(
        save_ratings(tmp_path / "g", table, **columns), LINKS, "train.epochs=1", *options.split()
    )
    new = pd.DataFrame({"userId": "new", "movieId": [3, 30, 60], "rating": 1.0, "at": 96})
    later = save_ratings(tmp_path / "later", pd.concat([table, new]), **columns)
    asked = "--top", "5", f"dataset.path={later}", "--output", str(tmp_path / "out")
    assert main(["predict", str(run.folder), *asked]) == 0
    wanted = rows_of(pd.read_csv(tmp_path / "out/recommendations.csv"), "new")
    found = run.scorer().top_for(["3", 30, 60.0, 3, "nothing"], 5)
    assert found["target"].astype(int).tolist() == wanted["target"].tolist()
    assert found["score"].tolist() == pytest.approx(wanted["score"].tolist(), abs=1e-4)
    assert found["unknown"].all()


def test_amounts_are_scored_for_unknown_nodes_that_have_features(ratings, tmp_path):
    users = pd.DataFrame({"id": ratings["userId"].unique()}).assign(age=lambda x: x.index / 9)
    graph = quietgnn.from_pandas(
        {"user": users}, {RATES: ratings}, edge_labels="rating", work_dir=tmp_path
    )
    job = "task=regression", "train.epochs=2", "reduction.dtype=int8", "wandb.mode=disabled"
    run = quietgnn.train(graph, *job, f"run_dir={tmp_path}/run")
    pairs = pd.DataFrame({"source": ["u1", "nobody", "=x"], "target": 3})
    found, scorer = run.predictions(pairs=pairs), run.scorer()
    assert found["prediction"][1] == found["prediction"][2] == pytest.approx(3.5, abs=1.5)
    assert_frame_equal(scorer.score(pairs), found, atol=1e-5)
    with pytest.raises(QuietGNNError, match="Only task=link_prediction ranks"):
        scorer.top("u1")


@pytest.mark.exhaustive
def test_two_ranks_answer_unknown_sources_and_pairs_at_once_as_the_scorer_does(ratings, tmp_path):
    users = pd.DataFrame({"id": ratings["userId"].unique()}).assign(age=lambda x: x.index / 9)
    graph = quietgnn.from_pandas({"user": users}, {RATES: ratings}, work_dir=tmp_path)
    job = LINKS, "train.epochs=1", "reduction.dtype=float16", "wandb.mode=disabled"
    run = quietgnn.train(graph, *job, f"run_dir={tmp_path}/run")
    (tmp_path / "sources.csv").write_text("source\nnobody\nu3\n")
    (tmp_path / "pairs.csv").write_text("source,target\na,3\nb,3\nu3,6\n")
    asked = [f"--{name}={tmp_path}/{name}.csv" for name in ("sources", "pairs")]
    assert (
        main(["predict", str(run.folder), "--top=3", *asked, f"--output={tmp_path}/out", "ranks=2"])
        == 0
    )
    scorer = run.scorer()
    top = pd.concat([scorer.top(source, 3) for source in ("nobody", "u3")])
    scores = scorer.score(pd.read_csv(tmp_path / "pairs.csv"))
    for name, column, wanted in (
        ("recommendations", "score", top),
        ("predictions", "prediction", scores),
    ):
        found = pd.read_csv(tmp_path / f"out/{name}.csv")
        assert found[column].tolist() == pytest.approx(wanted[column].tolist(), abs=1e-4)
        assert found["unknown"].tolist() == wanted["unknown"].tolist()


def test_threads_may_share_a_scorer(scorer):
    histories = [[3 * i, 3 * i + 30] for i in range(12)]
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(scorer.top_for, histories))
    for history, answer in zip(histories, answers, strict=True):
        assert_frame_equal(answer, scorer.top_for(history))


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda scorer: scorer.top("u1", 0), "k must be"),
        (lambda scorer: scorer.top(["u1", "u2"]), "top takes one id"),
        (lambda scorer: scorer.top_for("33"), "must be a list of ids"),
        (lambda scorer: scorer.score([("u1", 3, 4)]), r"\(source, target\) pairs"),
    ],
)
def test_a_question_of_the_wrong_shape_is_refused(scorer, ask, message):
    with pytest.raises(QuietGNNError, match=message):
        ask(scorer)


def test_a_run_of_another_model_goes_on_without_that_model_being_typed(ratings, tmp_path):
    folder = save_ratings(tmp_path, ratings)
    whole = fit(folder, LINKS, "model=sage", "train.epochs=2", name="whole")
    fit(folder, LINKS, "model=sage", "train.epochs=1")
    resumed = fit(folder, LINKS, "train.epochs=2", "resume=true")
    assert resumed.summary["epochs"][1]["loss"] == whole.summary["epochs"][1]["loss"]
    warm = fit(folder, LINKS, "train.epochs=1", f"init_from={whole.folder}", name="warm")
    assert warm.summary["epochs"][0]["loss"] < whole.summary["epochs"][0]["loss"]


def test_a_loader_keeps_the_settings_that_suit_any_model(ratings, tmp_path):
    graph = quietgnn.from_pandas(None, {RATES: ratings}, work_dir=tmp_path)
    with quietgnn.Loader(graph, LINKS) as loader:
        assert loader.widths == {"user": 64, "movie": 64}
        assert len(next(loader.batches()).negatives) == 128


def test_epochs_rank_a_sample_where_all_would_outweigh_them_and_the_end_ranks_all(
    ratings, tmp_path, monkeypatch
):
    folder, job = (
        save_ratings(tmp_path, ratings),
        (LINKS, "train.epochs=1", "train.inference=sampled"),
    )
    whole = fit(folder, *job, name="whole").summary
    monkeypatch.setattr("quietgnn.tasks.links._SCORES_A_TRAINING_EDGE", 1)
    sampled = fit(folder, *job).summary
    assert sampled["epochs"][0]["val_mrr"] != whole["epochs"][0]["val_mrr"]
    assert sampled["val_mrr"] == whole["val_mrr"] == whole["epochs"][0]["val_mrr"]


def test_users_who_choose_by_popularity_alone_are_served_as_well_as_by_popularity(tmp_path):
    rng = np.random.default_rng(1)
    liking = -np.log(np.arange(1, 301)) + rng.gumbel(size=(250, 300))
    seen = rng.permuted(np.argsort(-liking)[:, :25], axis=1).ravel()
    table = pd.DataFrame({"userId": np.arange(len(seen)) // 25, "movieId": seen})
    folder = save_ratings(tmp_path, table.assign(at=table.index), time_field="at")
    summary = fit(folder, LINKS, "train.epochs=3").summary
    assert summary["test_mrr"] > 0.9 * summary["baseline"]["test_mrr"]


def test_a_run_of_another_model_takes_back_every_key_that_lightgcn_sets():
    keys = flatten(yaml.safe_load((ROOT / "conf/tuning/lightgcn.yaml").read_text()), ".")
    assert {key for key in keys if not key.startswith("model.")} <= set(_TUNED_KEYS)

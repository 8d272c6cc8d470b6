"""`predict` and resuming replace only what the same request wrote, and leave nothing stale."""

import numpy as np
import pandas as pd
import pytest

from quietgnn.cli import main
from quietgnn.errors import QuietGNNError
from tests.support.ratings import LINKS, fit, generate, save_ratings
from tests.support.tables import save

JOB = LINKS, "train.epochs=1"


@pytest.fixture
def run(tmp_path):
    return fit(save_ratings(tmp_path / "ratings", generate(30, 20, 8)), *JOB)


def predict(run, *words):
    return main(["predict", str(run.folder), *map(str, words)])


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


def test_what_training_wrote_stays(run):
    before = files(run.folder)
    for words in ([], ["train.eval_fanout=1"], ["--representations", "train.eval_fanout=1"]):
        assert predict(run, *words) == 0
    assert predict(run, "--output", run.folder) == 1
    assert files(run.folder).items() > before.items()
    assert np.load(run.folder / "representations.npy").shape == (30, 130)
    assert len(list(run.folder.glob("predicted/*/predictions.csv"))) == 2


def test_two_requests_keep_their_answers_and_one_replaces_its_own(run, tmp_path):
    for day, user in (("monday", 1), ("tuesday", 2), ("monday", 3)):
        pairs = save(tmp_path / day, {"pairs.csv": f"userId,movieId\n{user},5\n"})
        assert predict(run, "--pairs", pairs / "pairs.csv") == 0
    answers = sorted(run.folder.glob("predicted/*/predictions.csv"))
    assert {path.parent.name: pd.read_csv(path)["source"].item() for path in answers} == {
        "pairs.csv": 3,
        "pairs.csv-2": 2,
    }
    for top in (3, 2, 3):
        assert predict(run, "--top", top) == 0
    assert sorted(len(pd.read_csv(path)) for path in run.folder.rglob("recomm*")) == [60, 90]


@pytest.mark.parametrize("name", ["predictions.csv", "predictions.parquet/notes.txt"])
def test_a_file_of_the_users_is_never_replaced(run, tmp_path, name, capsys):
    folder, words = tmp_path / "mine", ["--parquet"] if "parquet" in name else []
    for _ in range(2):
        assert predict(run, "--output", folder, *words) == 0
    before = files(save(folder, {name: "mine"}))
    assert predict(run, "--output", folder, *words) == 1
    assert "choose another --output" in capsys.readouterr().err and files(folder) == before


@pytest.mark.parametrize("name", ["recommendations.csv", "predictions.parquet/part.parquet"])
def test_training_takes_no_folder_in_which_it_could_delete_a_table(tmp_path, name):
    folder = save(save_ratings(tmp_path, generate(30, 20, 8)), {f"run/{name}": "mine"})
    with pytest.raises(QuietGNNError, match="would overwrite"):
        fit(folder, *JOB, "resume=true")
    assert (folder / "run" / name).read_text() == "mine"


def test_resuming_removes_the_older_models_answers_and_keeps_its_head(run):
    assert (
        predict(run, "--top", 2, "--representations") == predict(run, "--node-type", "movie") == 0
    )
    with pytest.raises(QuietGNNError, match=r"task\.temperature is 0\.2 in the run, but 0\.5"):
        fit(run.folder.parent, LINKS, "train.epochs=2", "resume=true", "task.temperature=0.5")
    assert len(list(run.folder.glob("re*"))) == 5
    fit(run.folder.parent, LINKS, "train.epochs=2", "resume=true", "task.num_negatives=4")
    assert not list(run.folder.glob("re*"))


def test_a_parquet_run_gives_the_predictions_that_it_saved(run, tmp_path):
    folder = save_ratings(tmp_path / "parts", generate(30, 20, 8))
    in_parts = fit(folder, *JOB, "train.output_format=parquet")
    (folder / "ratings.csv").unlink()
    pd.testing.assert_frame_equal(in_parts.predictions(), run.predictions(), atol=1e-6)


def test_a_shipped_folder_predicts_after_a_split_by_time(tmp_path):
    """It was prepared with no learned row for the movies, whose ids are not their places."""
    table = generate(30, 20, 8).assign(at=range(240), movieId=lambda rows: 100 - rows["movieId"])
    folder = save_ratings(tmp_path / "ratings", table, label_field="rating", time_field="at")
    meta = (folder / "meta.yaml").read_text() + "node_data: [{file_name: m.csv, ntype: movie}]\n"
    movies = pd.DataFrame({"id": range(81, 101), "length": np.arange(20) % 7 / 2})
    save(folder, {"meta.yaml": meta, "m.csv": movies})
    job = "task=regression", "parallel=partitioned", "ranks=1", "train.epochs=1"
    source = "dataset=csv", f"dataset.path={folder}", f"work_dir={tmp_path}/work"
    shipping = "model.learned_rows=featureless", "--machines", "1", "--output", str(tmp_path)
    assert main(["prepare", *source, *job, *shipping]) == 0
    run = fit(folder, *job, f"work_dir={tmp_path}/machine-0")
    assert predict(run, "--output", tmp_path / "again") == 0
    again = pd.read_csv(tmp_path / "again/predictions.csv")["prediction"]
    assert again.tolist() == pytest.approx(run.predictions()["prediction"].tolist(), abs=1e-5)

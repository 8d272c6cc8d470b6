import runpy
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch

import quietgnn
from quietgnn.cli import main
from quietgnn.graph.disk import open_graph
from tests.support.commands import ROOT, TINY
from tests.support.marks import exhaustive

QUIET = "wandb.mode=disabled", "device=cpu"
make_tables = runpy.run_path(str(ROOT / "examples/own_graph.py"))["make_tables"]


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_overrides_may_be_a_dict_and_torchs_defaults_are_the_callers_own(tmp_path, work_dir):
    job = "dataset.scale=0.05", "wandb.mode=disabled", f"work_dir={work_dir}"
    plain = quietgnn.train(
        "synthetic", *job, "train.epochs=1", "train.eval_fanout=[-1,-1]", f"run_dir={tmp_path}/a"
    )
    keys = {"train.epochs": 1, "train": {"eval_fanout": -1}, "run_dir": tmp_path / "b, c"}
    torch.set_default_dtype(torch.float64)
    try:
        with torch.no_grad():
            run = quietgnn.train("synthetic", *job, keys)
        hidden = run.representations()
        assert torch.get_default_dtype() is torch.float64
    finally:
        torch.set_default_dtype(torch.float32)
    assert run.metrics == plain.metrics and np.array_equal(hidden, plain.representations())
    with pytest.raises(quietgnn.QuietGNNError, match="not a list"):
        quietgnn.train("synthetic", ["train.epochs=1"])


def test_with_one_percent_positives_the_defaults_find_them(capsys):
    accounts, payments = make_tables(10_000)
    run = quietgnn.train(quietgnn.from_pandas(accounts, payments), "train.epochs=4", *QUIET)
    assert run.metrics["test_pr_auc"] > 0.2 and run.summary["metric"] == "pr_auc"
    said = run.predictions().set_index("id")["prediction"][accounts["id"]].to_numpy()
    assert (said[accounts["label"] == "fraud"] == "fraud").mean() > 0.5
    assert run.representations().shape == (10_000, 64) and "Warning" not in capsys.readouterr().err


def test_a_model_that_always_says_no_is_warned_of(capsys):
    rng = np.random.default_rng(0)
    graph = quietgnn.from_arrays(
        rng.integers(500, size=(2, 900)), np.ones((500, 2)), np.arange(500) < 15
    )
    quietgnn.train(
        graph, "train.class_weights=none", "train.metric=accuracy", "train.epochs=5", *QUIET
    )
    assert "no better than always answering the majority" in capsys.readouterr().err


def test_arrays_dgl_and_pyg_give_one_graph(dgl):
    edges, x, y = torch.randint(9, (2, 20)), torch.randn(9, 3), torch.arange(9) % 2
    train = torch.arange(9) < 5
    from_dgl = dgl.graph(tuple(edges), num_nodes=9)
    from_dgl.ndata.update({"feat": x, "label": y, "train_mask": train, "val_mask": ~train})
    data = SimpleNamespace(edge_index=edges, x=x, y=y, train_mask=train, val_mask=~train)
    split = {"train": np.arange(5), "validation": ~train.numpy()}
    graphs = (
        quietgnn.from_arrays(edges.T.numpy(), x.double(), y, split=split, reverse=False),
        quietgnn.from_dgl(from_dgl),
        quietgnn.from_pyg(data),
    )
    assert len({tuple(open_graph(graph.path).checksums.values()) for graph in graphs}) == 1


def test_a_failure_is_raised():
    with pytest.raises(quietgnn.QuietGNNError, match="NaN"):
        quietgnn.train("synthetic", *TINY, "train.lr=1e30", *QUIET)


def test_a_policy_from_outside_the_package_runs(train):
    folder = ROOT / "examples/own_policy"
    run = quietgnn.train("synthetic", *TINY, "cache=most_read", *QUIET, config_dir=folder)
    assert [e["loss"] for e in run.summary["epochs"]] == train(*TINY, dataset="as typed")["losses"]
    assert run.summary["epochs"][1]["hit_rates"]["features"] > 0.3


@pytest.mark.parametrize(
    ("options", "dataset", "size"),
    [
        (
            "reduction=meta_32_8 reduction.dtype=int8 cache=miss_penalty train.epochs=9",
            "awkward",
            2,
        ),
        exhaustive("parallel=partitioned model=rgat", "small", 3),
        exhaustive("parallel=cagnet_2d parallel.normalize=false", "directed", 4),
    ],
)
def test_predict_repeats_the_runs_own_predictions(train, options, dataset, size):
    folder = train(*options.split(), dataset=dataset, size=size)["folder"]
    assert main(["predict", str(folder), "--output", "again", "--representations"]) == 0
    first, again = (pd.read_csv(f"{own}/predictions.csv") for own in (folder, "again"))
    pd.testing.assert_frame_equal(first, again, atol=1e-4)
    assert len(np.load("again/representations.npy")) == len(first)


def test_a_later_copy_goes_through_the_stored_encoding_and_reduction(tmp_path, capsys):
    accounts, payments = make_tables(600)
    shops = pd.DataFrame({"id": [f"shop {n}" for n in range(20)]})
    visits = pd.DataFrame({"source": accounts["id"], "target": np.resize(shops["id"], 600)})
    meta = """
node_data: [{file_name: a.csv, ntype: account}, {file_name: s.csv, ntype: shop}]
edge_data:
  - {file_name: p.csv, etype: [account, pays, account]}
  - {file_name: v.csv, etype: [account, visits, shop]}
"""

    def save(name, **tables):
        (tmp_path / name).mkdir()
        (tmp_path / name / "meta.yaml").write_text(meta)
        for stem, table in {
            "a": accounts,
            "s": shops,
            "p": payments,
            "v": visits,
            **tables,
        }.items():
            table.to_csv(tmp_path / name / f"{stem}.csv", index=False)
        return f"dataset.path={name}"

    options = (
        "reduction=pca",
        "reduction.level=[3,3]",
        "reduction.dtype=int8",
        "train.fanout=[-1,-1]",
    )
    run = quietgnn.train("csv", save("old"), *options, "train.epochs=2", *QUIET)
    # Newcomers sort first, would shift every mean, and have a new category and no label column.
    new = pd.DataFrame({"id": ["a1", "a2"], "age_days": 1e6, "country": "XX", "night_share": 0.5})
    later = save(
        "new",
        a=pd.concat([new, accounts.drop(columns="label")]).iloc[::-1, ::-1],
        s=pd.concat([pd.DataFrame({"id": ["a new shop"]}), shops]),
    )
    before = run.predictions()
    assert main(["predict", str(run.folder), later]) == 0
    assert "1 new 'shop' nodes" in capsys.readouterr().out
    (path,) = run.folder.glob("predicted/*/predictions.csv")
    found = pd.read_csv(path)
    assert found["id"][:2].tolist() == ["a1", "a2"] and run.predictions().equals(before)
    pd.testing.assert_frame_equal(found[2:].reset_index(drop=True), before, atol=1e-5)

    assert main(["predict", str(run.folder), save("bad", a=accounts.drop(columns="country"))]) == 1
    assert "no column 'country'" in capsys.readouterr().err


def test_frames_as_people_have_them():
    ids = np.arange(40) + 10**10
    columns = {"id": ids, "fraud": ids % 2, "band": pd.cut(ids, 3), "extra": [{"a": 1}] * 40}
    nodes = pd.DataFrame(columns).set_index("id", drop=False)
    edges = pd.DataFrame({"source": ids.astype(float), "target": ids[::-1]})
    run = quietgnn.train(
        quietgnn.from_pandas(nodes, edges, label="Fraud"), "train.epochs=1", *QUIET
    )
    later = nodes.assign(band=nodes["band"].to_numpy()[::-1].astype(str)).drop(columns="fraud")
    assert len(run.predictions(quietgnn.from_pandas(later, edges, label="fraud", like=run))) == 40
    with pytest.raises(quietgnn.QuietGNNError, match="like=run"):
        run.predictions(
            quietgnn.from_pandas(
                nodes.assign(band=list("abcd" * 10)).replace("d", "c"), edges, label="fraud"
            )
        )
    graph = open_graph(quietgnn.from_arrays([[0], [1]], labels=["a", "b", np.nan, None, -1]).path)
    assert graph.target.labels.tolist() == [0, 1, -1, -1, -1]


@pytest.mark.parametrize("resume", ["false", "true"])
def test_a_users_own_files_in_run_dir_are_never_overwritten(tmp_path, resume):
    (tmp_path / "inputs").mkdir()
    with pytest.raises(quietgnn.QuietGNNError, match="would overwrite inputs"):
        quietgnn.train("synthetic", "run_dir=.", f"resume={resume}")

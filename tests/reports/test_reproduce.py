"""Every artifact at a tiny size, with its numbers checked against the runs' own summaries."""

import contextlib
import json
import re
import runpy
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
import yaml

from quietgnn.cli import main
from quietgnn.config.compose import group_options
from quietgnn.errors import QuietGNNError
from quietgnn.reports import Logs, NoRunsError
from quietgnn.reports.claims import KINDS
from quietgnn.reports.tables import to_html, to_latex, to_markdown
from quietgnn.reproduce.baselines.launch import can_run, run_baseline
from quietgnn.reproduce.job_folders import job_folders
from quietgnn.reproduce.selection import JobSelection
from tests.support.commands import ROOT

ARMS_TRIED = 1
ARTIFACTS = JobSelection.parse("all", []).artifacts
SHAPE_A_LINK = (
    "PATH=$PATH:/usr/sbin:/sbin; command -v ip && "
    "unshare -rn tc qdisc add dev lo root tbf rate 1gbit burst 256kb latency 100ms"
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory, work_dir):
    folder = tmp_path_factory.mktemp("papers")
    places = f"run_dir={folder}", f"work_dir={work_dir}"
    assert main(["reproduce", "all", "scale=tiny", "device=cpu", *places]) == 0
    return folder


@pytest.fixture(scope="module")
def jobs(folder):
    found = []
    for path in folder.glob("jobs/*/summary.json"):
        config = yaml.safe_load(path.with_name("config.yaml").read_text())
        found.append(
            {**json.loads(path.read_text()), **config["tag"], "model": config["model"]["name"]}
        )
    return found


@pytest.fixture(scope="module")
def logs(folder):
    return Logs.read(str(folder))


def mean(job, *path):
    """Over the epochs. A last key of None sums all that is there."""
    values = job["epochs"]
    for key in path:
        values = [sum(own.values()) if key is None else own[key] for own in values]
    return np.mean(values)


def rows_mb(job):
    return (
        sum(mean(job, "bytes", "host", own) for own in ("features", "embeddings", "optimizer"))
        / 1e6
    )


def moments_gib(job):
    fills = np.mean([epoch["fetches"].get("optimizer/fill_bytes", 0) for epoch in job["epochs"]])
    return (mean(job, "bytes", "host", "optimizer") - fills) / 2**30


def seconds(job):
    return job["epochs"][1]["seconds"]


def rate(job):
    return job["epochs"][1]["seeds"] / seconds(job)


def phase(name):
    return lambda job: job["epochs"][1]["phases"][name]


def megabytes(link, purpose=None):
    return lambda job: mean(job, "bytes", link, purpose) / 1e6


def update_share(job):
    phases = job["epochs"][1]["phases"]
    written = mean(job, "bytes", "host", "optimizer") / 2
    bus = ((1e6 * rows_mb(job) - written) / 2.7e9 + written / 1.6e9) / job["ranks"]
    bus += mean(job, "bytes", "peer", "embeddings") / 27.09e9
    return 100 * phases["push"] / (sum(phases.values()) + bus)


def last(key, scale=1):
    return lambda job: scale * job["epochs"][-1][key]


def fetched(job):
    return mean(job, "fetches", "features/rows")


def accuracy(job):
    return 100 * job["test_accuracy"]


SPEED, RAPID = "mecache_speed", "rapidgnn_speed"
CHECKS = {  # The study, the arm, a column, and how a summary gives its value.
    "mecache_fig3": (SPEED, "Heta", "update %", update_share),
    "mecache_fig4": ("mecache_accuracy", "PCA", "accuracy %", accuracy),
    "mecache_fig8": (SPEED, "MeCache", "seeds a second", rate),
    "mecache_fig9": (SPEED, "FC", "moments, host GiB", moments_gib),
    "mecache_fig10": ("mecache_allocation", "MR + O first", "host rows MB", rows_mb),
    "mecache_fig10_disk": (
        "mecache_disk",
        "rapid",
        "the ledger's MB a step",
        lambda job: job["epochs"][1]["bytes"]["disk"]["features"] / job["epochs"][1]["steps"] / 1e6,
    ),
    "mecache_fig11": ("mecache_accuracy", "MeCache", "accuracy %", last("val_accuracy", 100)),
    "mecache_fig12": (SPEED, "MR", "update s", phase("push")),
    "mecache_table3": (SPEED, "QuietGNN", "host rows MB", rows_mb),
    "mecache_table4": (SPEED, "MR", "feature MB", megabytes("host", "features")),
    "mecache_table5": (SPEED, "FC", "host rows MB", rows_mb),
    "rapidgnn_speedup": (RAPID, "On demand, GCN", "seconds an epoch", seconds),
    "rapidgnn_fetches": ("rapidgnn_batches", "RapidGNN", "remote rows", fetched),
    "rapidgnn_accesses": (
        RAPID,
        "RapidGNN",
        "remote rows",
        lambda j: sum(e["fetches"].get("features/used/1", 0) for e in j["epochs"]) / 2,
    ),
    "rapidgnn_cache_size": ("rapidgnn_budgets", "RapidGNN", "remote rows an epoch", fetched),
    "rapidgnn_scaling": (RAPID, "QuietGNN", "seeds a second", rate),
    "rapidgnn_energy": (RAPID, "RapidGNN", "CPU seconds", lambda job: job["energy"]["cpu_seconds"]),
    "rapidgnn_accuracy": ("rapidgnn_accuracy", "RapidGNN", "accuracy %", last("val_accuracy", 100)),
    "cagnet_time": ("cagnet_speed", "2D", "sparse s", phase("sparse")),
    "cagnet_words": (
        "cagnet_speed",
        "2D",
        "million words",
        lambda j: sum(j["published_bytes"].values()) / 4e6,
    ),
    "cagnet_replication": ("cagnet_speed", "1.5D, any c", "MB an epoch", megabytes("peer")),
    "cagnet_sparse": (
        "cagnet_speed",
        "1D sparse",
        "activation MB an epoch",
        megabytes("peer", "activations"),
    ),
    "cagnet_loss": ("cagnet_loss", "1.5D", "loss", last("loss")),
    "coded_communication": (
        "coded",
        "Halo, coded",
        "multicast MB an epoch",
        megabytes("multicast", "features"),
    ),
    "coded_runtime": ("coded", "No copies", "seconds an epoch", seconds),
    "coded_model": (
        "coded",
        "Halo, coded",
        "MB (modelled)",
        lambda j: j["coded"]["modelled_epoch_bytes"] / 1e6,
    ),
    "coded_storage": (
        "coded",
        "Halo, coded",
        "copies of each row",
        lambda job: job["coded"]["copies"],
    ),
    "frontier_accuracy": (
        "frontier",
        "1D",
        "MB sent in training",
        lambda j: 2 * megabytes("peer")(j),
    ),
    "frontier_savings": (
        "frontier_savings",
        "and PowerSGD",
        "MB between ranks, an epoch",
        megabytes("peer"),
    ),
    "frontier_link": ("frontier_link", "RapidGNN", "seconds an epoch", seconds),
}
CHECKED_ROWS = {  # Elsewhere, each of the arm's rows must be a different run's.
    **dict.fromkeys(("mecache_fig11", "rapidgnn_accuracy", "cagnet_loss"), "epoch == epoch.max()"),
    "rapidgnn_accesses": "batches == '1'",
    "coded_storage": "`size`.isna()",
}


def test_every_artifact_has_an_experiment_a_script_and_a_check():
    others = {"cache_policies", "cagnet_reddit", "stand_ins"}
    assert set(CHECKS) == set(ARTIFACTS) == set(group_options()["experiment"]) - others


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", CHECKS)
def test_the_plotted_numbers_are_the_runs(folder, jobs, name):
    study, arm, column, expected = CHECKS[name]
    own = [job for job in jobs if (job["study"], job["arm"]) == (study, arm)]
    if name == "frontier_link":
        if subprocess.run(SHAPE_A_LINK, shell=True, capture_output=True).returncode:
            pytest.skip("this system does not let a link be shaped")
        assert all(job["shaped_bits_per_second"] == 1e9 for job in own)
    table = pd.read_csv(folder / f"tables/{name}.csv")
    rows = table[table.get("arm", pd.Series(arm, table.index)) == arm]
    plotted = (rows.query(CHECKED_ROWS[name]) if name in CHECKED_ROWS else rows)[column]
    matches = np.isclose(plotted.to_numpy()[:, None], list(map(expected, own)))
    assert len(plotted) and matches.any(axis=1).all() and matches.any(axis=0).sum() >= len(plotted)
    assert (plotted > 0).any(), "zeros would match whatever the script plots"
    assert table["status"].isna().all()
    kinds = [f"tables/{name}.md", f"tables/{name}.tex"]
    kinds += [f"figures/{name}.{own}" for own in ("png", "pdf", "txt") if "table" not in name]
    assert all((folder / kind).stat().st_size for kind in kinds)


@pytest.mark.exhaustive
def test_figures_embed_truetype_fonts_and_are_a_column_or_a_page_wide(folder):
    figures = [path.read_bytes() for path in folder.glob("figures/*.pdf")]
    assert figures and all(b"/FontFile2" in own and b"/Type3" not in own for own in figures)
    points = {float(re.search(rb"/MediaBox \[ 0 0 (\S+)", own)[1]) for own in figures}
    assert points == {244.8, 504}


@pytest.mark.exhaustive
def test_a_sweeps_count_at_the_trained_setting_is_the_trained_runs(folder):
    trained, counted = (
        pd.read_csv(folder / f"tables/rapidgnn_fetches{own}.csv") for own in ("", "_sweep")
    )
    as_trained = counted[(counted["budget %"] != 5) & (counted["fills"] == "counted")]
    both = trained.merge(as_trained, on=["graph", "batch", "arm"])
    assert set(both["arm"]) == {"On demand", "RapidGNN"}
    for value in ("remote rows", "feature MB"):
        assert both[f"{value}_y"].tolist() == pytest.approx(both[f"{value}_x"].tolist(), rel=1e-3)


@pytest.mark.exhaustive
def test_stock_dgl_trains_the_same_seeds_and_reads_about_as_many_rows(jobs):
    if not can_run("dgl"):
        pytest.skip("needs DGL, and namespaces")
    arms = {(job["arm"], job["model"]): job for job in jobs if job["study"] == SPEED}
    for model in ("rgcn", "rgat"):
        theirs, ours = arms["DGL", model], arms["No cache", model]
        assert mean(theirs, "seeds") == mean(ours, "seeds")
        rows = megabytes("host", "features")
        assert rows(theirs) == pytest.approx(rows(ours), rel=0.1)


@pytest.mark.exhaustive
def test_distdgl_trains_the_same_seeds(jobs):
    if not can_run("distdgl"):
        pytest.skip("needs DGL, and namespaces with a bridge")
    arms = {job["arm"]: job for job in jobs if job["study"] == RAPID and job["ranks"] == 4}
    assert mean(arms["DistDGL"], "seeds") == mean(arms["On demand"], "seeds")


@pytest.mark.exhaustive
def test_a_baseline_that_does_not_end_is_stopped(configure, tmp_path):
    if not can_run("dgl"):
        pytest.skip("needs DGL, and namespaces")
    config = configure("tag.runner=dgl", "train.timeout_seconds=0.05")
    with pytest.raises(QuietGNNError, match=r"stopped after 0\.2 s"):
        run_baseline(config, tmp_path)


@pytest.mark.exhaustive
def test_the_logs_alone_give_the_same_tables_and_a_lost_run_is_a_gap(folder, tmp_path):
    for path in folder.glob("jobs/*/wandb/offline-run-*/*.wandb"):
        tag = yaml.safe_load((path.parents[2] / "config.yaml").read_text())["tag"]
        if tag["study"].startswith(("coded", "cagnet")) and tag["arm"] != "Designed, uncoded":
            (copy := tmp_path / path.relative_to(folder)).parent.mkdir(parents=True)
            shutil.copy(path, copy)
    assert main(["report", str(tmp_path)]) == 0
    rebuilt = [*tmp_path.glob("tables/cagnet_*"), *tmp_path.glob("tables/coded_model.*")]
    assert len(rebuilt) == 18
    assert all(
        path.read_bytes() == (folder / "tables" / path.name).read_bytes() for path in rebuilt
    )
    gap = (
        pd.read_csv(tmp_path / "tables/coded_communication.csv")
        .set_index("arm")
        .loc["Designed, uncoded"]
    )
    assert gap["status"] == "missing" and np.isnan(gap["multicast MB an epoch"])


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", CHECKS)
def test_no_absent_arm_crashes_a_figure_or_is_missing_where_nobody_asked(logs, name):
    script, study = runpy.run_path(str(ROOT / f"plots/{name}.py")), CHECKS[name][0]
    own = logs.raw[logs.raw["tag.study"] == study]
    assert logs.were_made_for(name) and not Logs(
        own.assign(**{"tag.experiment": "x"})
    ).were_made_for(name)
    for arm in own["tag.arm"].unique()[:ARMS_TRIED]:
        for left in (own[own["tag.arm"] != arm], own[own["tag.arm"] == arm]):
            with contextlib.suppress(NoRunsError):
                table = script["tabulate"](Logs(left))
                script.get("claims", id)(table)
                for shown in (table, table[table["status"] != "missing"]):
                    script.get("draw", id)(shown)


@pytest.mark.exhaustive
def test_a_second_run_skips_what_is_finished_and_other_settings_are_refused(
    folder, work_dir, tmp_path, capsys
):
    command = ["reproduce", "coded_model", "scale=tiny", "device=cpu", f"work_dir={work_dir}"]
    selection = JobSelection.parse("coded", command[2:])
    assert all(
        (folder / "jobs" / name / "summary.json").exists()
        for name in job_folders(selection.jobs(), folder / "jobs")
    )
    names = list(
        job_folders(JobSelection.parse("coded_model", command[2:]).jobs(), folder / "jobs")
    )
    for name in names:
        shutil.copytree(folder / "jobs" / name, tmp_path / "jobs" / name, symlinks=True)
    shutil.copy(folder / "reproduce.json", tmp_path)
    command.append(f"run_dir={tmp_path}")

    def written():
        return {n: (tmp_path / "jobs" / n / "summary.json").stat().st_mtime_ns for n in names}

    before = written()
    assert main([*command, "train.epochs=3"]) == 1
    assert "another run_dir" in capsys.readouterr().err
    assert len(list(tmp_path.glob("jobs/*"))) == len(names) > 1

    shutil.rmtree(tmp_path / "jobs" / names[0])
    assert main(command) == 0
    assert f"of which {len(names) - 1} are finished" in capsys.readouterr().out
    assert [name for name, time in written().items() if time != before[name]] == names[:1]


def test_one_artifact_has_its_runs_losses_and_is_drawn_again_without_training(
    tmp_path, work_dir, capsys, monkeypatch
):
    monkeypatch.setattr("quietgnn.reports.report.artifact_names", lambda: ["cagnet_loss"])
    options = "scale=tiny", "ranks=[1]", "device=cpu", f"work_dir={work_dir}", f"run_dir={tmp_path}"
    for finished in (0, 2):
        assert main(["reproduce", "cagnet_loss", *options]) == 0
        assert f"of which {finished} are finished" in capsys.readouterr().out
    summaries = [json.loads(path.read_text()) for path in tmp_path.glob("jobs/*/summary.json")]
    trained = sorted(epoch["loss"] for summary in summaries for epoch in summary["epochs"])
    table = pd.read_csv(tmp_path / "tables/cagnet_loss.csv")
    assert sorted(table["loss"].dropna()) == pytest.approx(trained)


@pytest.mark.exhaustive
def test_a_job_that_runs_out_of_memory_is_drawn_as_that(tmp_path, work_dir, capsys):
    options = "scale=tiny", "ranks=[1]", "model.hidden=100000000000", f"work_dir={work_dir}"
    assert main(["reproduce", "cagnet_loss", *options, f"run_dir={tmp_path}"]) == 1
    table = pd.read_csv(tmp_path / "tables/cagnet_loss.csv").set_index("arm")
    assert table.loc["Serial", "status"] == "out of memory" and table["loss"].isna().all()


def test_a_dry_run_lists_a_part_of_the_papers_jobs(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)  # Where runs/ and work/ would be made.
    part = "datasets=[ogbn_mag]", "ranks=[4]", f"data_root={tmp_path}"
    assert main(["reproduce", "mecache_fig9", "scale=paper", *part, "--dry-run"]) == 0
    said = capsys.readouterr().out
    assert said.startswith("2 jobs") and "to download from" in said and not list(tmp_path.iterdir())


@pytest.mark.exhaustive
def test_the_report_is_self_contained_and_verdicts_follow_the_figures(folder):
    page = (folder / "report.html").read_text()
    assert set(re.findall(r'(?:src|href)="(\w+):', page)) == {"data"} and "needs GPUs" in page
    sources = re.findall(r'(?:src|href)="([^"]{0,22})', page)
    assert sources == ["data:image/png;base64,"] * len(list(folder.glob("figures/*.png")))
    claims = pd.read_csv(folder / "tables/claims.csv")["verdict"]
    shown = {kind: page.count(f'<tr class="{kind.replace(" ", "-")}">') for kind in KINDS}
    assert shown == {kind: claims.str.startswith(kind).sum() for kind in KINDS}
    assert sum(shown.values()) == len(claims)
    # No graph here is a paper's or a checked stand-in, so no claim can be refuted.
    assert {kind for kind in KINDS if not shown[kind]} == {"contradicted", "inconsistent"}


def test_names_stay_text():
    table = pd.DataFrame({"a_b": [r"<b>R&D</b> 5% \input{x} | [l](u)"]})
    assert "<b>" not in to_html(table) + to_markdown(table) and r"\| \[l\]" in to_markdown(table)
    assert all("&lt;b&gt;R&amp;D&lt;/b&gt;" in form(table) for form in (to_html, to_markdown))
    assert r"R\&D" in to_latex(table) and r"5\% \textbackslash{}input\{x\}" in to_latex(table)

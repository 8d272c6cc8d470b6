"""Features on disk: the same results, bytes that the kernel confirms, and a budget that holds."""

import json
import os
import shutil
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import torch

import quietgnn
from quietgnn.cli import main
from quietgnn.comm.peers import Peers
from quietgnn.errors import QuietGNNError
from quietgnn.job import train as training
from quietgnn.parallel.memory import Machine, within_memory
from quietgnn.store.base import Access
from quietgnn.store.cache.degree import Degree
from quietgnn.store.cache.lookahead import Lookahead
from tests.support.jobs import assembled, run_job
from tests.support.marks import exhaustive

WIDE = (
    *("dataset=synthetic_igbh", "dataset.scale=0.002", "model.hidden=8", "train.fanout=[3,3]"),
    *("train.batch_size=32", "train.epochs=2", "train.steps_per_epoch=12", "train.evaluate=false"),
)
GB = 10**9


@pytest.fixture(scope="module")
def wide(train):
    return lambda *overrides, **options: train(*WIDE, *overrides, dataset="as typed", **options)


def last_disk_bytes(run):
    return run["epochs"][-1]["bytes"]["disk"]["features"]


def test_features_that_fit_are_mapped_and_others_are_read_as_the_kernel_counts(wide):
    mapped, on_disk = wide(), wide("disk.budget=10%")
    assert "disk" not in mapped and "disk" not in mapped["bytes"]
    assert on_disk["losses"] == mapped["losses"]
    epoch = on_disk["epochs"][-1]
    assert last_disk_bytes(on_disk) == epoch["fetches"]["disk/row_bytes"] > 0
    assert epoch["bytes"]["host"]["features"] == mapped["epochs"][-1]["bytes"]["host"]["features"]
    missed_share = last_disk_bytes(on_disk) / epoch["bytes"]["host"]["features"]
    assert epoch["hit_rates"]["memory"] == pytest.approx(1 - missed_share)
    if not epoch["system"]["read_bytes"]:
        pytest.skip("the kernel counts no reads of this file system")
    assert epoch["system"]["read_bytes"] == pytest.approx(last_disk_bytes(on_disk), rel=0.05)


def test_the_default_looks_ahead_and_no_policy_reads_less(wide):
    default, uncached = wide("disk.budget=20%"), wide("disk.budget=0")
    read = {}
    for policy in ("lookahead", "lru", "degree", "miss_penalty", "rapid", "vip", "heta"):
        run = wide("disk.budget=20%", f"cache={policy}", "cache.profile_epochs=1")
        assert run["losses"] == default["losses"]
        read[policy] = run["bytes"]["disk"]
    assert default["bytes"]["disk"] == read["lookahead"] == min(read.values())
    assert max(read.values()) < uncached["bytes"]["disk"]
    assert len(set(read.values())) >= 5


def test_a_machines_ranks_share_the_budget(wide):
    one, two = (wide("disk.budget=4MB", size=size)["disk"] for size in (1, 2))
    assert (one["budget_bytes"], two["budget_bytes"]) == (4_000_000, 2_000_000)


def test_memory_behind_another_cache_keeps_no_row_past_its_use(wide):
    alone = wide("disk.budget=4MB", "train.epochs=4")
    behind = wide("disk.budget=5MB", "cache=lru", "cache.budget=1MB", "train.epochs=4")
    assert behind["disk"]["budget_bytes"] == 4_000_000
    assert last_disk_bytes(behind) <= 1.02 * last_disk_bytes(alone)


def test_an_owner_looks_ahead_for_the_rows_that_others_will_ask_of_it(wide):
    sharded = "parallel=partitioned", "parallel.partitioner=random", "train.epochs=3"
    uncached, cached = (wide(*sharded, f"disk.budget={share}", size=3) for share in ("0", "90%"))
    assert cached["losses"] == uncached["losses"]
    assert last_disk_bytes(cached) < 0.15 * last_disk_bytes(uncached)


@pytest.mark.parametrize(
    "options",
    [
        "cache=miss_penalty cache.budget=10%",
        exhaustive("parallel=partitioned cache=lookahead cache.budget=10% parallel.pushdown=true"),
        exhaustive("parallel=coded cache=rapid cache.budget=10%"),
    ],
)
def test_a_devices_cache_wraps_the_memorys(train, options):
    job = *options.split(), "train.rows_on=host", "train.kernels=triton", "train.epochs=1"
    size = 3 if "parallel" in options else 1
    mapped, on_disk = (
        train(*job, f"disk.budget={budget}", size=size, dataset="awkward", device="stand-in")
        for budget in ("auto", "30%")
    )
    assert on_disk["losses"] == mapped["losses"] and on_disk["bytes"]["disk"] > 0
    assert on_disk["cache"]["budget_bytes"] == mapped["cache"]["budget_bytes"]


def test_auto_goes_by_the_memory_that_is_available(configure):
    def decide(features, available, *overrides, ranks=1, has_gpus=False):
        setup = assembled(configure(*overrides)).setup
        return within_memory(setup, Machine(ranks, features, available, has_gpus), True)

    assert decide(9 * GB, 10 * GB).memory_cache is None
    assert decide(9_550_000_000, 10 * GB).memory_cache  # That leaves no room for the batches.
    assert decide(1000, 10**6).memory_cache is None
    for ranks in (1, 4):
        cache = decide(50 * GB, 10 * GB, ranks=ranks).memory_cache
        assert isinstance(cache.policy, Lookahead) and 5 * GB < ranks * cache.budget.size < 8 * GB
    depths = [decide(50 * GB, size * 10**6).prefetch for size in (500, 660, 2000)]
    assert depths == [0, 1, 2]  # A batch is taken to have 67 MB, and a rank 400 MB besides.
    on_cpu, on_gpu = (decide(50 * GB, GB, "cache=degree", has_gpus=gpu) for gpu in (False, True))
    assert on_cpu.caching is None and isinstance(on_cpu.memory_cache.policy, Degree)
    assert isinstance(on_gpu.caching.policy, Degree)
    assert isinstance(on_gpu.memory_cache.policy, Lookahead)


def test_short_memory_is_noticed_with_no_setting_unless_the_files_are_in_memory(
    configure, tmp_path
):
    def summary(work_dir, name):
        config = configure(*WIDE, f"work_dir={work_dir}", dataset="as typed")
        with mock.patch("quietgnn.parallel.sampled.available_memory", return_value=20_000_000):
            return run_job(config, tmp_path / name, Peers(), torch.device("cpu"))

    with tempfile.TemporaryDirectory(prefix="test_", dir="/dev/shm") as folder:
        assert "disk" not in summary(folder, "in memory")
    with mock.patch("quietgnn.parallel.memory.lies_in_memory", return_value=False):
        disk = summary(tmp_path / "work", "on disk")["disk"]
    assert 0 < disk["budget_bytes"] < 20_000_000 < disk["bytes"]


def test_the_planner_puts_features_on_disk_that_exceed_its_memory(work_dir, capsys):
    def plan(memory):
        job = "dataset=synthetic_igbh_small", "dataset.scale=0.01", "train.fanout=[3,3]"
        assert main(["plan", "--json", "--memory", memory, *job, f"work_dir={work_dir}"]) == 0
        return json.loads(capsys.readouterr().out)

    roomy, short = plan("10GB"), plan("100MB")
    assert roomy["disk_seconds"] == 0 and "disk_bytes_per_epoch" not in roomy
    assert 0 < short["disk_bytes_per_epoch"] < short["host_bytes_per_epoch"]
    assert short["memory"]["features"] < 10**8 < roomy["memory"]["features"]
    assert short["epoch_seconds"] > short["disk_seconds"] > 0


def test_a_full_graph_job_refuses_a_budget(configure):
    with pytest.raises(QuietGNNError, match="none can stay on disk"):
        configure("parallel=cagnet_1d", "disk.budget=10%", dataset="directed")


@pytest.mark.exhaustive
def test_a_shard_that_one_rank_cannot_open_ends_the_job_at_once(tmp_path, capfd):
    job = *WIDE, "ranks=2", "parallel=partitioned", f"work_dir={tmp_path}", "wandb.mode=disabled"
    assert main(["prepare", *job]) == 0
    path = sorted(tmp_path.glob("shards/*/rows.npy"))[0]
    os.truncate(path, 5000)
    start = time.monotonic()
    assert main(["train", *job, "train.timeout_seconds=300", f"run_dir={tmp_path}/run"]) == 1
    assert f"{path} is damaged" in capfd.readouterr().err and time.monotonic() - start < 200


def test_learned_rows_that_do_not_fit_are_refused_with_their_sizes(work_dir):
    refusal = r"needs .* \(.*B for learned rows, .*B for their optimizer state\), and there is 10.0"
    with (
        mock.patch("quietgnn.parallel.memory.available_memory", return_value=10_000),
        pytest.raises(QuietGNNError, match=refusal),
    ):
        quietgnn.Loader("synthetic", "dataset.scale=0.05", f"work_dir={work_dir}")


def test_no_mapped_feature_is_read(configure):
    """A read through the mapping would be a bus error here, had the file been cut short."""
    loader = assembled(configure("disk.budget=0")).make_trainer().loader
    tables = loader.features.tables
    expected = {name: table.clone() for name, table in tables.items()}
    tables.clear()
    batch = loader.plan(loader.sampling.steps(0)[0], Access.READ)
    for name, rows in loader.features.fetch(batch.features, Peers()).items():
        assert torch.equal(
            rows.buffers[0][rows.index], expected[name][batch.blocks[0].sources[name]]
        )


def test_a_file_cut_short_ends_the_job_by_name_and_the_run_resumes(configure, tmp_path):
    config = configure("disk.budget=10%", "train.checkpoint_every=1", f"work_dir={tmp_path}/work")
    cpu = torch.device("cpu")
    clean = run_job(config, tmp_path / "clean", Peers(), cpu)
    (path,) = tmp_path.glob("work/graphs/*/features_0.npy")
    shutil.copyfile(path, tmp_path / "spare")
    after_epoch = training._Training.after_epoch

    def cut_short(self):
        after_epoch(self)
        os.truncate(path, 5000)

    with (
        mock.patch.object(training._Training, "after_epoch", cut_short),
        pytest.raises(QuietGNNError, match=rf"{path} has been cut short"),
    ):
        run_job(config, tmp_path / "run", Peers(), cpu)
    Path(tmp_path / "spare").replace(path)
    resumed = run_job(config.updated({"resume": True}), tmp_path / "run", Peers(), cpu)
    assert resumed["resumes"] == 1
    assert [epoch["loss"] for epoch in resumed["epochs"]] == [e["loss"] for e in clean["epochs"]]


def test_predictions_and_the_loaders_rows_are_those_of_mapped_features(tmp_path, capsys):
    rng = np.random.default_rng(0)
    items = pd.DataFrame(rng.normal(size=(40, 5)), columns=list("abcde")).assign(id=range(40))
    views = pd.DataFrame({"user": rng.integers(30, size=400), "item": rng.integers(40, size=400)})
    edges = {("user", "saw", "item"): views}
    graph = quietgnn.from_pandas({"item": items}, edges, work_dir=tmp_path / "work")
    job = "task=link_prediction", "train.epochs=2", "wandb.mode=disabled"
    pairs = pd.DataFrame({"user": [1, 2, 3], "item": [4, 1000, 5]})  # One item is unknown.
    answers, rows = [], []
    for budget in ("auto", "30%"):
        run = quietgnn.train(graph, *job, f"disk.budget={budget}", f"run_dir={tmp_path / budget}")
        answers.append((run.predictions(), run.predictions(pairs=pairs)))
        with quietgnn.Loader(graph, job[0], f"disk.budget={budget}") as loader:
            rows.append([batch.to_pyg()["item"].x.detach() for batch in loader.batches("train")])
            assert ("disk" in loader.bytes) == (budget != "auto")
    assert all(mapped.equals(read) for mapped, read in zip(*answers, strict=True))
    assert all(torch.equal(mapped, read) for mapped, read in zip(*rows, strict=True))

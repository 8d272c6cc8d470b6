import json
import shlex
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import torch

from quietgnn.cli import main
from quietgnn.config.compose import compose_jobs
from quietgnn.errors import QuietGNNError
from quietgnn.parallel.setup import Strategy
from quietgnn.planner import sample, scaling
from quietgnn.planner.forecast import Cluster
from quietgnn.planner.plan import plan_job
from quietgnn.store.shards import ShardStore
from quietgnn.tracking.console import Console
from tests.support.commands import ROOT
from tests.support.graphs import TASKS
from tests.support.jobs import run_job
from tests.support.marks import exhaustive

SOCIAL = "dataset=synthetic_social dataset.scale=0.002 model=gcn"

RATED = "dataset._target_=tests.support.graphs.Rated dataset.name=rated dataset.scale=5"


def forecast(config, size, machines=1, rate=1e9, **options):
    cluster = Cluster(size, machines, rate, 1e-4)
    return plan_job(config, cluster, torch.device("cpu"), Console(False), **options)


def moved(run, link):
    return np.mean([sum(epoch["bytes"][link].values()) for epoch in run["epochs"]])


@pytest.mark.parametrize(
    ("options", "size"),
    [
        ("cache=miss_penalty", 2),
        exhaustive("cache=rapid", 3),
        ("disk.budget=30%", 2),
        exhaustive("disk.budget=30% cache=miss_penalty", 2),
        exhaustive("disk.budget=30% parallel=partitioned cache=lookahead", 3),
        exhaustive("cache=heta model=rgat", 2),
        exhaustive("parallel=partitioned cache=lookahead model=pyg", 2),
        exhaustive("parallel=partitioned cache=degree reduction.dtype=int8", 3),
        ("parallel=partitioned cache=rapid parallel.pushdown=true", 3),
        exhaustive(f"{SOCIAL} parallel=partitioned cache=lookahead parallel.pushdown=true", 4),
        exhaustive("parallel=coded cache=rapid", 3),
        ("parallel=partitioned train.first_layer=stored train.sync_every=3 wire=int8", 3),
        ("parallel=partitioned model=sign train.sync_every=2 wire.dense=powersgd", 2),
        exhaustive("model=sign wire=int8 reduction.dtype=int8 disk.budget=30%", 2),
        exhaustive("parallel=partitioned model=sign wire=int4 train.sync_every=8", 4),
        exhaustive("parallel=coded train.first_layer=stored model=gcn cache=degree", 3),
        exhaustive("train.first_layer=stored cache=miss_penalty train.sync_every=4", 2),
        exhaustive(
            f"{SOCIAL} parallel=partitioned train.first_layer=stored cache=lookahead "
            "parallel.pushdown=true reduction.dtype=int8 disk.budget=20%",
            4,
        ),
        exhaustive(
            "parallel=partitioned cache=lru wire=int4 train.sampler=labor train.sampler_period=8", 3
        ),
        exhaustive("cache=vip wire=lossless wire.dense=powersgd", 2),
        exhaustive(f"{SOCIAL} parallel=bns parallel.rate=0.5 wire=int8 wire.dense=bfloat16", 3),
        exhaustive(f"{RATED} {TASKS['links']} cache=miss_penalty", 2),
        exhaustive(f"{RATED} {TASKS['edge amounts']} parallel=partitioned cache=lookahead", 3),
        exhaustive(f"{SOCIAL} parallel=coded parallel.scheme=designed", 4),
        exhaustive(f"{SOCIAL} parallel=cagnet_1d parallel.sparse=true reduction.dtype=float16", 3),
        exhaustive(
            f"{SOCIAL} parallel=cagnet_15d parallel.order=published parallel.sparse=true", 4
        ),
        (f"{SOCIAL} parallel=cagnet_2d parallel.order=published", 4),
        exhaustive(f"{SOCIAL} parallel=cagnet_3d model.layers=3 train.fanout=[1,1,1]", 8),
    ],
)
def test_predicted_bytes_are_within_one_percent_between_ranks_and_two_elsewhere(
    train, configure, options, size
):
    options = [*options.split(), "train.epochs=5", "train.evaluate=false"]
    run, load = train(*options, size=size), forecast(configure(*options), size).load
    for link in run["bytes"]:
        assert load.total(link) == pytest.approx(
            moved(run, link), rel=0.01 if link == "peer" else 0.02
        ), link


@pytest.mark.parametrize(
    "options",
    [
        "dataset.target=user parallel=partitioned cache=lookahead",
        exhaustive("dataset.target=rates task=link_prediction cache=miss_penalty"),
    ],
)
def test_seeds_with_their_own_times_are_planned_as_closely(train, configure, options):
    options = [*options.split(), "train.evaluate=false"]
    run = train(*options, size=2, dataset="dated")
    load = forecast(configure(*options, dataset="dated"), 2).load
    for link in run["bytes"]:
        assert load.total(link) == pytest.approx(moved(run, link), rel=0.02), link


@pytest.mark.exhaustive
def test_a_sample_of_the_steps_is_nearly_as_good_as_all(configure, monkeypatch):
    config = configure("parallel=partitioned", "train.batch_size=4")
    whole = forecast(config, 3).load
    monkeypatch.setattr(sample, "_MOST_BATCHES", 45)
    part = forecast(config, 3).load
    assert part.basis.startswith("15 of 2") and part.total("peer") == pytest.approx(
        whole.total("peer"), rel=0.05
    )


def test_a_slower_link_costs_the_time_of_the_bytes_that_training_sends(train, configure):
    options = "train.prefetch=0", "train.evaluate=false"
    fast, slow = (forecast(configure(*options), 2, rate=rate).seconds for rate in (1e9, 1e7))
    extra = 8 * moved(train(*options, size=2), "peer") * (1e-7 - 1e-9)
    assert slow["epoch"] - slow["compute"] - fast["network"] == pytest.approx(extra, rel=0.01)


def _on_two_machines(peers, config, folder):
    with mock.patch.dict("os.environ", GROUP_RANK=str(peers.rank // 2)):
        return run_job(config, folder, peers, torch.device("cpu"))


@pytest.mark.exhaustive
def test_a_second_machine_costs_what_it_does_in_training(ranks, configure, tmp_path):
    config = configure("cache=miss_penalty", "cache.budget=2%", "train.evaluate=false")
    run = ranks(4, _on_two_machines, config, tmp_path)[0]
    one, two = (forecast(config, 4, machines).load.total("peer") for machines in (1, 2))
    assert two == pytest.approx(moved(run, "peer"), rel=0.01) and two > 1.1 * one


def test_a_users_own_home_is_planned_by_its_own_plans(train, configure, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples/own_home")
    own, plain = "parallel._target_=resident.Resident", train()
    run, planned = train(own), forecast(configure(own), 1).load.total("host")
    assert run["losses"] == plain["losses"]
    assert planned == pytest.approx(moved(run, "host"), rel=0.01) and planned < 0.9 * moved(
        plain, "host"
    )


def test_a_rank_that_fails_while_planning_ends_the_others_with_its_cause(configure):
    def failing(store, requests, access, peers):
        if peers.rank == 1:
            raise QuietGNNError("the cause")
        return plan(store, requests, access, peers)

    plan = ShardStore.plan
    with (
        mock.patch.object(ShardStore, "plan", failing),
        pytest.raises(QuietGNNError, match="the cause"),
    ):
        forecast(configure("parallel=partitioned", "cache=rapid"), 3)


class OwnStrategy(Strategy):
    prepare = build = None


def test_a_strategy_that_it_does_not_know_is_refused(configure):
    config = configure("parallel.name=own", f"parallel._target_={__name__}:OwnStrategy")
    with pytest.raises(QuietGNNError, match="does not know what parallel=own moves"):
        forecast(config, 2)


def test_json_is_one_line_and_nothing_is_trained(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["plan", "--json", "dataset.scale=0.02", "ranks=2", "cache=miss_penalty"]) == 0
    (line,) = capsys.readouterr().out.splitlines()
    assert json.loads(line)["peer_bytes_per_epoch"] > 0 and not (tmp_path / "runs").exists()


@pytest.mark.exhaustive
def test_compare_keeps_families_apart_and_within_the_memory_limit(
    tmp_path, work_dir, capsys, monkeypatch
):
    monkeypatch.setattr(scaling, "RANKS", (2, 64))
    options = [*SOCIAL.split(), "dataset.scale=0.0005", "train.epochs=2", "train.fanout=[2,2]"]
    options += ["link=10mbit", "disk.budget=100%", f"work_dir={work_dir}", f"run_dir={tmp_path}"]

    def compare(*more):
        assert main(["plan", "--compare", "--json", "--no-trial", *more, *options]) == 0
        families = json.loads(capsys.readouterr().out)["families"]
        return families, {
            x["command"]: x["memory_bytes_per_rank"] for own in families.values() for x in own
        }

    families, sizes = compare("--no-scaling")
    limit = int(np.median(list(sizes.values())))
    fitting = {command for command, size in sizes.items() if size <= limit}
    assert set(compare("--memory", str(limit))[1]) == fitting < set(sizes)
    assert len(families) == 4
    for family, plans in families.items():
        assert plans[0]["run_seconds"] <= 1.05 * min(own["run_seconds"] for own in plans)
        config = compose_jobs(shlex.split(plans[0]["command"])[2:])[0].config
        exact = config.reduction.dtype == config.wire.dense == "float32"
        exact &= (config.train.sync_every, config.train.first_layer) == (1, "sampled")
        assert (exact and config.parallel.name != "bns") == ("lossless" in family)
        assert plans[0]["advised"] == ("lossless" in family)
    assert set(pd.read_csv(tmp_path / "predicted_scaling.csv")["ranks"]) == {2, 64}
    assert main(["plan", "--compare", "--memory", "1kB", *options, "parallel=data"]) == 1
    assert "No setting fits in 1.0 kB" in capsys.readouterr().err

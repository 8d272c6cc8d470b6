import json
import shlex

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
from quietgnn.tracking.console import Console

SOCIAL = "dataset=synthetic_social dataset.scale=0.002 model=gcn"


def forecast(config, size, machines=1, rate=1e9, **options):
    cluster = Cluster(size, machines, rate, 1e-4)
    return plan_job(config, cluster, torch.device("cpu"), Console(False), **options)


def moved(run, link):
    return np.mean([sum(epoch["bytes"][link].values()) for epoch in run["epochs"]])


@pytest.mark.parametrize(
    ("options", "size"),
    [
        ("cache=miss_penalty", 2),
        ("cache=rapid", 3),
        ("cache=heta model=rgat", 2),
        ("parallel=partitioned cache=degree reduction.dtype=int8", 3),
        ("parallel=partitioned cache=rapid parallel.pushdown=true", 3),
        (f"{SOCIAL} parallel=partitioned cache=lookahead parallel.pushdown=true", 4),
        ("parallel=coded cache=rapid", 3),
        (f"{SOCIAL} parallel=coded parallel.scheme=designed", 4),
        (f"{SOCIAL} parallel=cagnet_1d parallel.sparse=true reduction.dtype=float16", 3),
        (f"{SOCIAL} parallel=cagnet_15d parallel.order=published parallel.sparse=true", 4),
        (f"{SOCIAL} parallel=cagnet_2d parallel.order=published", 4),
        (f"{SOCIAL} parallel=cagnet_3d model.layers=3 train.fanout=[1,1,1]", 8),
    ],
)
def test_predicted_bytes_are_within_one_percent_of_the_ledger(train, configure, options, size):
    options = [*options.split(), "train.epochs=5", "train.evaluate=false"]
    run, load = train(*options, size=size), forecast(configure(*options), size).load
    for link in run["bytes"]:
        assert load.total(link) == pytest.approx(moved(run, link), rel=0.01), link


def test_a_sample_of_the_steps_is_nearly_as_good_as_all(configure, monkeypatch):
    config = configure("parallel=partitioned", "train.batch_size=4")
    whole = forecast(config, 3).load
    monkeypatch.setattr(sample, "_MOST_BATCHES", 45)
    part = forecast(config, 3).load
    assert part.basis.startswith("15 of 2") and part.total("peer") == pytest.approx(
        whole.total("peer"), rel=0.05
    )


def test_a_slower_link_and_more_machines_cost_what_they_should(configure):
    config = configure("train.prefetch=0")
    fast, slow = (forecast(config, 2, rate=rate) for rate in (1e9, 1e7))
    extra = slow.seconds["network"] - fast.seconds["network"]
    assert extra == pytest.approx(8 * fast.load.total("peer") * (1e-7 - 1e-9))
    assert forecast(config, 2, machines=2).load.bytes["peer"]["embeddings"] > 0


class OwnStrategy(Strategy):
    prepare = build = None


def test_a_strategy_that_it_does_not_know_is_refused(configure):
    config = configure()
    config.parallel.name, config.parallel._target_ = "own", f"{__name__}:OwnStrategy"
    with pytest.raises(QuietGNNError, match="does not know what parallel=own moves"):
        forecast(config, 2)


def test_json_is_one_line_and_nothing_is_trained(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["plan", "--json", "dataset.scale=0.02", "ranks=2", "cache=miss_penalty"]) == 0
    (line,) = capsys.readouterr().out.splitlines()
    assert json.loads(line)["peer_bytes_per_epoch"] > 0 and not (tmp_path / "runs").exists()


def test_compare_keeps_families_apart_and_within_the_memory_limit(
    tmp_path, work_dir, capsys, monkeypatch
):
    monkeypatch.setattr(scaling, "RANKS", (2, 64))
    options = [*SOCIAL.split(), "dataset.scale=0.0005", "train.epochs=2", "train.fanout=[2,2]"]
    options += ["link=10mbit", f"work_dir={work_dir}", f"run_dir={tmp_path}"]
    assert main(["plan", "--compare", "--json", "--memory", "3MB", *options]) == 0
    families = json.loads(capsys.readouterr().out)["families"]
    assert len(families) == 4
    for family, plans in families.items():
        assert all(own["memory_bytes_per_rank"] <= 3e6 for own in plans)
        assert plans[0]["epoch_seconds"] <= 1.02 * min(own["epoch_seconds"] for own in plans)
        config = compose_jobs(shlex.split(plans[0]["command"])[2:])[0].config
        assert (config.reduction.dtype == "float32") == ("lossless" in family)
    assert set(pd.read_csv(tmp_path / "predicted_scaling.csv")["ranks"]) == {2, 64}
    assert main(["plan", "--compare", "--memory", "1kB", *options, "parallel=data"]) == 1
    assert "No setting fits in 1.0 kB" in capsys.readouterr().err

import re

import pytest

from quietgnn.config.compose import compose_jobs, group_options
from quietgnn.errors import QuietGNNError
from tests.support.marks import exhaustive

OPTIONS = [f"{group}={name}" for group, names in group_options().items() for name in names]


def one(*arguments):
    (job,) = compose_jobs(arguments)
    return job.config


@pytest.mark.parametrize(
    "option", [exhaustive(x) if x.startswith(("experiment=", "dataset=")) else x for x in OPTIONS]
)
def test_every_option_composes_alone(option):
    group, name = option.split("=")
    task = ["task=link_prediction"] if name == "lightgcn" else []
    jobs = compose_jobs([option, *task, "scale=counted" if name == "stand_ins" else "scale=tiny"])
    if group == "experiment":
        assert jobs[-1].config != one()
    else:
        assert getattr(jobs[0].config, group).name == name


def test_a_dataset_brings_its_settings_and_what_is_typed_wins():
    assert (one("dataset=cora").model.name, one("dataset=cora").train.epochs) == ("gcn", 200)
    config = one("model=sage", "train.epochs=7", "dataset=cora")
    assert (config.model.name, config.train.epochs) == ("sage", 7)


def test_layers_and_fanouts_follow_whichever_is_typed():
    assert one("train.fanout=[5,10,15]").model.layers == 3
    assert one("model.layers=3").train.fanout == [10, 10, 10]
    assert one("dataset=amazon_photo", "train.fanout=[1,2,3]").train.eval_fanout == [-1, -1, -1]


def test_a_sweep_is_the_product_of_its_values():
    jobs = compose_jobs(["train.fanout=[1],[2,2]", "seed=range(2)", "train.lr=1"], multirun=True)
    found = [(job.number, job.config.train.fanout, job.config.seed) for job in jobs]
    assert found == [(0, [1], 0), (1, [1], 1), (2, [2, 2], 0), (3, [2, 2], 1)]
    assert jobs[1].label == "train.fanout=[1] seed=1"


def test_a_sweep_over_a_key_that_no_job_takes_is_refused_though_it_starts_at_null():
    with pytest.raises(QuietGNNError, match="Type cache=lookahead"):
        compose_jobs(["cache.window=null,4"], multirun=True)


def test_a_boolean_stands_for_its_name_where_text_is_wanted():
    config = one("dataset=csv", "dataset.path=x", "dataset.unlabelled=[false,0]", "tag.arm=true")
    assert (config.dataset.extras["unlabelled"], config.tag.arm) == (["False", "0"], "True")


def test_typed_values_narrow_an_experiments_sweep():
    jobs = compose_jobs(["experiment=cache_policies", "seed=5", "cache=none,miss_penalty"])
    assert [(j.config.cache.name, j.config.seed) for j in jobs] == [
        ("none", 5),
        ("miss_penalty", 5),
    ]


@pytest.mark.parametrize("path", ["my runs/a", "données (2)/x=1", "2024", "it's", "a ${b"])
def test_paths_need_no_hydra_quoting(path):
    assert one(f"run_dir={path}").run_dir == path


def test_options_can_come_from_the_users_folder(tmp_path):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment" / "mine.yaml").write_text(
        "# @package _global_\ntrain:\n  epochs: 77\n"
    )
    assert compose_jobs(["experiment=mine"], config_dir=tmp_path)[0].config.train.epochs == 77


@pytest.mark.parametrize("multirun", [False, True])
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("reduction.level=32,8", "reduction.level=[32,8]"),
        ("reduction.level=32_8", "reduction.level=[32,8]"),
        ("reduction=meta reduction.level=16", "reduction.level=[16,16]"),
        ("reduction=meta reduction.level=[0,8]", "the predicted type is zero"),
        ("reduction=meta reduction.level=[32,-8]", "the other types is negative"),
        ("reduction=meta reduction.level=[32,x]", "the other types is not a whole number"),
        ("reduction=meta reduction.level=[32]", "not two widths"),
        ("reduction=meta reduction.level=null", "needs a reduction.level"),
        ("reduction=pca reduction.level=[32,8]", "reduction=meta"),
        ("reduction.level=[32,8]", "Type reduction=meta"),
        ("reduction.dtype=fp16", "float16"),
        ("optimizer.betas=[0.9]", "too few entries"),
        ("cache=heta cache.prefer=E", "Type cache=miss_penalty"),
        ("cache=miss_penalty cache.prefer=eo", "Did you mean EO?"),
        ("cache=striped parallel=partitioned", "Type parallel=data"),
        ("cache=striped parallel=coded", "Type parallel=data"),
        ("cache=striped parallel=cagnet_1d", "Type cache=none"),
        ("model=rgat model.hidden=10", "model.hidden=12"),
        ("parallel.pushdown=true", "Type parallel=partitioned"),
        ("parallel=partitioned parallel.pushdown=true model=rgat", "attention"),
        ("parallel=partitioned parallel.partitioner=metys", "Did you mean metis?"),
        ("train.fanout=5,10,15", "train.fanout=[5,10,15]"),
        ("cache=miss_penality", "Did you mean miss_penalty?"),
        ("dataset=dblp", "hgb_dblp"),
        ("train.epoch=3", "Did you mean train.epochs?"),
        ("+train.epoch=3", "Did you mean train.epochs?"),
        ("epochs=3", "Did you mean train.epochs?"),
        ("modle=gcn", "Did you mean model?"),
        ("train.sampler=dlg", "Did you mean dgl?"),
        ("train.epochs=many", "train.epochs=many"),
        ("train.epochs=0", "above 0"),
        ("train.lr=nan", "0 or more"),
        ("model.dropout=1", "below 1"),
        ("train.fanout=[0,5]", "-1 for all"),
        ("train.fanout=[]", "-1 for all"),
        ("train.fanout=[5,5] model.layers=3", "train.fanout=[5,5,5]"),
        ("cache.budget=lots", "64MB"),
        ("dataset=cora dataset.scale=2", "takes no dataset.scale"),
        ("cache=null", "none"),
        ("run_dir=a hydra.run.dir=b hydra.sweep.dir=b", "two folders"),
        ("epochs", "key=value"),
        ("+epochs=3", "Did you mean train.epochs?"),
        ("cache=lookahead cache.windows=3", "Did you mean cache.window?"),
        ("cache=lookahead cache.window=0", "above 0"),
        ("cache=lookahead cache.window=wide", "cache.window=wide"),
        ("optimizer.lr=1", "train.lr"),
        ("optimizer.momentum=0.5", "Type optimizer=sgd"),
        ("scheduler=plateau train.evaluate=false", "train.evaluate=true"),
        ("parallel=cagnet_2d model.norm=layer", "parallel=cagnet_1d"),
        ("model=pyg model.norm=l2", "its own layers"),
        ("resume=true", "run_dir=FOLDER"),
        ("train.metric=prauc", "Did you mean pr_auc?"),
        ("train.class_weights=[1,-1]", "a weight for each class"),
        ("dataset=igbh_tiny dataset.classes=20", "19 or 2983"),
        pytest.param("train.fanout=" + "[" * 5000, "nests over 8", id="deep"),
    ],
)
def test_mistakes_are_refused_with_what_to_type(arguments, message, multirun):
    with pytest.raises(QuietGNNError, match=re.escape(message)):
        compose_jobs(arguments.split(), multirun)


def test_a_sweep_needs_the_flag_and_one_bad_value_refuses_it_whole():
    with pytest.raises(QuietGNNError, match="--multirun"):
        compose_jobs(["seed=0,1"])
    with pytest.raises(QuietGNNError, match="miss_penalty"):
        compose_jobs(["cache=none,miss_penality"], multirun=True)


def test_an_endless_sweep_is_refused_at_once():
    with pytest.raises(QuietGNNError, match="10,000 jobs"):
        compose_jobs(["seed=range(1000000000000)"], multirun=True)

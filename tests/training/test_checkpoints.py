import errno
import json
import shutil
from unittest import mock

import numpy as np
import pytest
import torch

from quietgnn.errors import Interrupted, QuietGNNError
from quietgnn.job.signals import Signals
from quietgnn.tracking.wandb_reader import read_epochs
from quietgnn.training import checkpoint_files
from quietgnn.training.checkpoints import Checkpoints
from quietgnn.training.local_steps import LocalTrainer
from quietgnn.training.loop import Trainer
from tests.support.graphs import TASKS
from tests.support.jobs import assembled, run_job
from tests.support.marks import exhaustive

CPU = torch.device("cpu")
EACH_EPOCH = "train.checkpoint_every=1"


def _cut_short(peers, config, folder, steps, crash):
    """After that many steps, the last rank is signalled, or all ranks crash."""
    trainer = LocalTrainer if config.train.sync_every > 1 else Trainer
    signals, step, taken = Signals(), trainer.step, []

    def counting(*arguments):
        if len(taken) == steps and crash:
            raise Interrupted(9)
        taken.append(1)
        signals.received = 15 * (len(taken) >= steps and peers.rank == peers.size - 1 and not crash)
        return step(*arguments)

    # A rank may cancel a fetch that another has begun. A failed job then closes its connections,
    # which wakes that one. Ours stay open, so all ranks finish their fetches.
    finishing = mock.patch("concurrent.futures.Future.cancel")
    counted = mock.patch.object(trainer, "step", counting)
    with signals, finishing, counted, pytest.raises(Interrupted):
        run_job(config, folder, peers, CPU, signals)


@pytest.mark.parametrize(
    ("options", "dataset", "size", "steps", "crash"),
    [
        ("cache=miss_penalty", "small", 2, 9, True),
        exhaustive("cache=lookahead", "small", 2, 5, False),
        exhaustive("cache=striped", "small", 2, 5, False),
        (
            "train.sync_every=3 parallel=partitioned wire.dense=powersgd train.batch_size=16",
            "small",
            3,
            4,
            False,
        ),
        exhaustive("train.sync_every=4 optimizer=sgd wire=int8", "small", 2, 9, True),
        exhaustive(
            "train.sync_every=2 model=sign parallel=partitioned train.batch_size=16",
            "small",
            2,
            2,
            False,
        ),
        exhaustive(
            "train.first_layer=stored parallel=partitioned parallel.pushdown=true cache=lookahead",
            "small",
            3,
            4,
            False,
        ),
        exhaustive(
            "parallel=partitioned cache=lookahead parallel.pushdown=true", "small", 3, 4, False
        ),
        exhaustive(
            "parallel=partitioned cache=lookahead parallel.pushdown=true cache.window=2",
            "small",
            3,
            7,
            True,
        ),
        exhaustive(
            "parallel=partitioned cache=rapid parallel.pushdown=true cache.budget=5%",
            "small",
            3,
            4,
            False,
        ),
        exhaustive(
            "optimizer=sgd scheduler=cosine train.clip_norm=0.5 model.norm=layer",
            "small",
            2,
            9,
            False,
        ),
        exhaustive(
            "optimizer=adamw scheduler=plateau scheduler.patience=0 scheduler.threshold=9 "
            "train.epochs=4",
            "small",
            1,
            25,
            True,
        ),
        exhaustive("parallel=coded", "small", 3, 4, False),
        exhaustive(
            "parallel=partitioned cache=lru parallel.pushdown=true wire=int4", "small", 3, 7, False
        ),
        exhaustive(
            "wire.dense=powersgd train.sampler=labor train.sampler_period=4", "small", 2, 9, False
        ),
        exhaustive(
            "parallel=bns parallel.rate=0.5 wire=int8 wire.dense=bfloat16", "directed", 3, 2, True
        ),
        exhaustive(f"{TASKS['links']} cache=lookahead", "rated", 2, 17, False),
        exhaustive(
            f"{TASKS['edge amounts']} parallel=partitioned cache=rapid", "rated", 2, 17, False
        ),
        exhaustive("parallel=cagnet_1d", "directed", 3, 2, True),
        exhaustive("parallel=cagnet_15d", "directed", 4, 1, False),
        ("parallel=cagnet_2d", "directed", 4, 2, True),
        exhaustive("parallel=cagnet_3d", "directed", 8, 2, True),
    ],
)
def test_a_resumed_run_equals_the_uninterrupted_one_bit_for_bit(
    ranks, train, configure, tmp_path, options, dataset, size, steps, crash
):
    options = [*options.split(), EACH_EPOCH]
    whole = train(*options, size=size, dataset=dataset)
    ranks(size, _cut_short, configure(*options, dataset=dataset), tmp_path, steps, crash)
    assert any("step" in p.name for p in tmp_path.glob("checkpoints/*")) == (
        not crash and steps > 1
    )
    resumed = train(*options, "resume=true", size=size, dataset=dataset, folder=tmp_path)
    assert resumed["resumes"] == 1 and len(list(tmp_path.glob("checkpoints/*"))) == 2
    for key in ("losses", "best_epoch", *(own for own in whole if own.startswith("test_"))):
        assert resumed[key] == whole[key]
    assert [e["seeds"] for e in resumed["epochs"]] == [e["seeds"] for e in whole["epochs"]]
    assert len({(run["folder"] / "predictions.csv").read_bytes() for run in (whole, resumed)}) == 1


@pytest.mark.exhaustive
def test_residuals_of_another_group_of_ranks_are_dropped(train, tmp_path):
    job, place = ["parallel=cagnet_15d", "wire=int8"], {"dataset": "directed", "folder": tmp_path}
    first = train(*job, "train.epochs=1", size=4, **place)
    resumed = train(*job, "parallel.replication=1", "resume=true", size=4, **place)
    assert resumed["losses"][:1] == first["losses"] and len(resumed["losses"]) == 3


@pytest.mark.exhaustive
def test_the_best_model_so_far_survives_and_the_log_has_each_epoch_once(train, tmp_path):
    whole = train("train.epochs=12", size=2, dataset="awkward")
    assert whole["best_epoch"] < 9
    for epochs in (10, 12):
        options = f"train.epochs={epochs}", "resume=true", "wandb.mode=offline"
        resumed = train(*options, size=2, dataset="awkward", folder=tmp_path)
    assert (tmp_path / "predictions.csv").read_text() == (
        whole["folder"] / "predictions.csv"
    ).read_text()
    log = read_epochs(tmp_path)
    assert log["loss"].tolist() == resumed["losses"] == whole["losses"] and log["finished"].all()


def _state(peers, config, root, save):
    trainer = assembled(config, peers).make_trainer()
    checkpoints = Checkpoints(root, trainer, {"model.norm": "none"}, None, [{}])
    if save:
        trainer.fit(2, None)
        checkpoints.save(0)
    else:
        checkpoints.resume()
    dense = {**trainer.algorithm.model.state_dict(), **trainer.optimizer.state_dict()}
    rows = {
        (name, node): row.numpy()
        for name, own in trainer.loader.owned().items()
        for node, row in zip(own.ids.tolist(), torch.cat(own[1:], 1), strict=True)
    }
    return {**{key: x.clone().numpy() for key, x in dense.items()}, **rows}


@pytest.mark.parametrize("other", [exhaustive("cache=heta"), "parallel=partitioned"])
def test_dirty_rows_saved_on_two_ranks_load_equal_on_three(ranks, configure, tmp_path, other):
    def merged(size, save, *options):
        parts = ranks(size, _state, configure(*options, dataset="awkward"), tmp_path, save)
        return {key: values for part in parts for key, values in part.items()}

    saved = merged(2, True, "cache=miss_penalty", "cache.budget=100%")
    assert saved["user", 0][-1] > 0  # Its step count, so the moments came out of the cache.
    np.testing.assert_equal(merged(3, False, other), saved)


@pytest.fixture(scope="module")
def finished(train):
    return train(EACH_EPOCH)


@pytest.mark.parametrize(
    "name",
    [exhaustive("manifest.json"), exhaustive("dense-0.safetensors"), "rows-0-1-0.safetensors"],
)
def test_a_damaged_checkpoint_is_named_and_the_one_before_used(
    train, finished, tmp_path, capsys, name
):
    shutil.copytree(finished["folder"], tmp_path, dirs_exist_ok=True)
    path = tmp_path / "checkpoints/epoch-000003" / name
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
    assert train("resume=true", folder=tmp_path)["losses"] == finished["losses"]
    said = capsys.readouterr()
    assert f"{path} is damaged" in said.err and "epoch-000002" in said.out


def test_with_none_intact_the_run_is_left_alone(train, finished, tmp_path):
    shutil.copytree(finished["folder"], tmp_path, dirs_exist_ok=True)
    for path in tmp_path.glob("checkpoints/*/dense-0.safetensors"):
        path.unlink()
    with pytest.raises(QuietGNNError, match="No checkpoint can be used"):
        train("resume=true", folder=tmp_path)
    assert len(list(tmp_path.glob("checkpoints/*/manifest.json"))) == 2


@pytest.mark.parametrize("where", ["write_rows", exhaustive("write_manifest")])
def test_after_a_full_disk_the_previous_checkpoint_loads(train, finished, tmp_path, where):
    train("train.epochs=2", folder=tmp_path)
    full = OSError(errno.ENOSPC, "No space left on device")
    with mock.patch.object(checkpoint_files, where, side_effect=full), pytest.raises(OSError):
        train("resume=true", folder=tmp_path)
    assert train("resume=true", folder=tmp_path)["losses"] == finished["losses"]


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ("model.hidden=32", "model.hidden is 64 in the checkpoint, but 32 now"),
        exhaustive("dataset.scale=0.04", "'paper' nodes is 500 in the checkpoint, but 400 now"),
        exhaustive("dataset.split=random", "dataset.split"),
    ],
)
def test_a_changed_model_or_dataset_is_refused_with_the_difference(train, finished, change, named):
    before = (finished["folder"] / "config.yaml").read_text()
    with pytest.raises(QuietGNNError, match=named):
        train(change, "resume=true", folder=finished["folder"])
    assert (finished["folder"] / "config.yaml").read_text() == before


def test_a_later_format_is_not_taken_for_damage(train, finished, tmp_path):
    shutil.copytree(finished["folder"], tmp_path, dirs_exist_ok=True)
    (tmp_path / "checkpoints/epoch-000003/manifest.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(QuietGNNError, match="Upgrade"):
        train("resume=true", folder=tmp_path)


def test_a_job_that_cannot_fit_is_told_so_with_sizes(train):
    with pytest.raises(QuietGNNError, match=r"needs .* TB of memory .* for embeddings"):
        train("model.embedding_dim=1000000000")
    with (
        mock.patch("shutil.disk_usage", return_value=mock.Mock(free=10**6)),
        pytest.raises(QuietGNNError, match=r"3 checkpoint.* MB.* 1.0 MB free"),
    ):
        train(EACH_EPOCH)


def test_a_finished_run_without_checkpoints_is_not_trained_over(train, finished, tmp_path):
    shutil.copytree(finished["folder"], tmp_path, dirs_exist_ok=True)
    shutil.rmtree(tmp_path / "checkpoints")
    with pytest.raises(QuietGNNError, match="is finished"):
        train("resume=true", "seed=5", folder=tmp_path)


def test_automatic_widths_stay_when_the_batches_change(train, tmp_path):
    options = "reduction=auto", "reduction.ratio=4", "train.evaluate=false"
    first = train(*options, "train.epochs=1", folder=tmp_path)
    options += "train.batch_size=1", "train.steps_per_epoch=1"
    assert train(*options)["reduction"] != first["reduction"]
    assert train(*options, "resume=true", folder=tmp_path)["reduction"] == first["reduction"]

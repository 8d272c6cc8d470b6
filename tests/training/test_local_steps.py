"""`train.sync_every`: ranks step alone, and exchange the change in their dense parameters."""

from collections import Counter
from copy import deepcopy
from unittest import mock

import numpy as np
import pytest
import torch
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from quietgnn.errors import QuietGNNError
from quietgnn.graph.graph import Target
from quietgnn.sampling.mixing import mixed_owners, skew
from tests.support.jobs import assembled
from tests.support.marks import exhaustive

ONE_TYPE = "dataset.scale=150", "model=sage", "train.batch_size=4"
"""On `directed`, an epoch of 7 steps on 3 ranks."""


def _beside_plain_replicas(peers, config, period):
    """Return the parameters after an epoch of our trainer, and after one written out by hand."""
    trainer = assembled(config, peers).make_trainer()
    model = deepcopy(trainer.model)
    parameters, adaptive = list(model.parameters()), config.optimizer.name == "adam"
    optimizer = (
        torch.optim.Adam(parameters, 0.01) if adaptive else torch.optim.SGD(parameters, 0.01, 0.9)
    )
    start, seeds = parameters_to_vector(parameters).detach(), 0
    with trainer.loader.training(0) as batches:
        for number, batch in enumerate(batches.items, 1):
            if len(batch.seeds):
                optimizer.zero_grad()
                optimizer.param_groups[0]["lr"] = 0.01 * min(1, number / (2 * period))
                logits = model(batch.blocks, batch.rows, batch.key)
                torch.nn.functional.cross_entropy(
                    logits, trainer.task.labels(batch.seeds)
                ).backward()
                optimizer.step()
            seeds += len(batch.seeds)
            if number % period == 0 or number == batches.length:
                change = parameters_to_vector(parameters).detach() - start
                changes = torch.tensor(peers.share(change.tolist()))
                counts = torch.tensor(peers.share(seeds))
                shares = counts / counts.sum()
                mean = shares @ changes
                start, seeds = start + mean, 0
                vector_to_parameters(start.clone(), parameters)
    trainer.fit(1, None)
    return parameters_to_vector(trainer.model.parameters()).detach().numpy(), start.numpy()


@pytest.mark.parametrize(
    "options", ["optimizer=adam parallel=partitioned", "optimizer=sgd parallel=data"]
)
def test_ranks_end_with_one_model_which_is_that_of_replicas_averaged_by_hand(
    ranks, configure, options
):
    config = configure(*ONE_TYPE, *options.split(), "train.sync_every=3", dataset="directed")
    results = ranks(3, _beside_plain_replicas, config, 3)
    assert len({ours.tobytes() for ours, _ in results}) == 1
    np.testing.assert_allclose(*results[0], atol=1e-5)


def _bytes_after_each_step(peers, config):
    trainer, sent = assembled(config, peers).make_trainer(), []
    step = trainer.step

    def counted(*arguments):
        before = peers.ledger.read()
        outcome = step(*arguments)
        sent.append((peers.ledger.read() - before)["messages"] > 0)
        return outcome

    trainer.step = counted
    trainer.fit(2, None)
    return sent


def test_nothing_is_sent_but_once_in_so_many_steps_and_at_the_end_of_an_epoch(
    ranks, train, configure
):
    options = *ONE_TYPE, "train.prefetch=0"
    config = configure(*options, "train.sync_every=3", dataset="directed")
    for sent in ranks(3, _bytes_after_each_step, config):
        assert sent == [False, False, True, False, False, True, True] * 2
    every, third = (
        train(*options, f"train.sync_every={period}", size=3, dataset="directed")["epochs"][1]
        for period in (1, 3)
    )
    sizes = [epoch["bytes"]["peer"]["gradients"] for epoch in (every, third)]
    assert sizes[1] / sizes[0] == pytest.approx(3 / 7, rel=0.02)


def test_an_epochs_loss_has_every_step_of_every_rank(train):
    options = *ONE_TYPE, "train.lr=0", "train.epochs=1"
    every, third = (
        train(*options, f"train.sync_every={period}", size=3, dataset="directed")
        for period in (1, 3)
    )
    assert third["losses"] == pytest.approx(every["losses"], rel=1e-5)


@pytest.mark.parametrize(("size", "batch_size"), [(1, 4), (3, 100)])
def test_one_rank_or_one_step_an_epoch_trains_as_ever(train, size, batch_size):
    options = *ONE_TYPE, f"train.batch_size={batch_size}", "parallel=partitioned"
    plain, local = (
        train(*options, f"train.sync_every={period}", size=size, dataset="directed")
        for period in (1, 8)
    )
    assert plain["losses"] == local["losses"]


def _meet_a_nan(peers, config):
    """The last rank's loss is NaN at the second step. Return the error, and what is finite."""
    trainer, calls = assembled(config, peers).make_trainer(), Counter()
    loss_sum = trainer.task.loss_sum

    def spoilt(*arguments):
        calls["loss"] += 1
        return loss_sum(*arguments) * (torch.nan if (calls["loss"], peers.rank) == (2, 1) else 1)

    trainer.task.loss_sum = spoilt
    with mock.patch("concurrent.futures.Future.cancel"), pytest.raises(QuietGNNError) as error:
        trainer.fit(1, None)
    rows = [shard.values for shard in trainer.loader.owned().values()]
    finite = [bool(x.isfinite().all()) for x in (*rows, *trainer.model.parameters())]
    return str(error.value), calls["loss"], len(rows) > 0 and all(finite)


@pytest.mark.parametrize("options", ["parallel=partitioned", exhaustive("wire=int8")])
def test_a_nan_reaches_no_weight_and_no_row_and_stops_all_at_the_next_exchange(
    ranks, configure, options
):
    config = configure(options, "train.sync_every=4")
    for message, steps, finite in ranks(2, _meet_a_nan, config):
        assert "NaN or infinite in steps 1 to 4 of epoch 1" in message
        assert (steps, finite) == (4, True)


@pytest.mark.parametrize("kind", ["classes", "several classes", "amounts"])
def test_seeds_are_mixed_as_far_as_their_parts_differ(kind):
    rng, seeds = np.random.default_rng(0), np.arange(0, 8000, 2)
    owners = rng.integers(4, size=8000).astype(np.int16)

    def mixed(classes):
        target = {
            "classes": Target("node", classes, tuple("abcd"), None),
            "several classes": Target(
                "node", np.eye(4, dtype=np.int8)[classes], tuple("abcd"), None
            ),
            "amounts": Target("node", classes + rng.random(8000) / 2, (), None, scale=(0, 1)),
        }[kind]
        return mixed_owners(owners, seeds, target, 4)

    by_part = owners.astype(np.int64)
    assert skew(by_part[seeds], owners[seeds], 4) == pytest.approx(0.75, abs=0.01)
    dealt = mixed(by_part)
    assert skew(by_part[seeds], dealt[seeds], 4) < 0.05
    assert np.array_equal(np.bincount(dealt[seeds]), np.bincount(owners[seeds]))
    assert np.array_equal(dealt[1::2], owners[1::2])
    assert np.mean(mixed(rng.integers(4, size=8000))[seeds] != owners[seeds]) < 0.08


@pytest.mark.exhaustive
def test_parts_that_follow_the_classes_cost_little_only_if_seeds_are_mixed(train, data_root):
    job = "dataset=amazon_photo", f"data_root={data_root}", "parallel=partitioned"
    job += "train.batch_size=128", "train.epochs=20", "train.eval_fanout=[10,25]"
    every, mixed, unmixed = (
        train(*job, *options.split(), size=4, dataset="as typed")["val_accuracy"]
        for options in ("", "train.sync_every=8", "train.sync_every=8 train.mix_classes=false")
    )
    assert mixed > every - 0.01 and mixed > unmixed + 0.01

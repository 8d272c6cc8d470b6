"""What every store promises: a plan says what will move, and fetched rows are valid at once."""

from collections import Counter
from unittest import mock

import numpy as np
import pytest

from quietgnn.kernels.aggregate import gather
from quietgnn.store.base import Access
from tests.support.jobs import assembled
from tests.support.marks import exhaustive


def _loader(peers, config):
    return assembled(config, peers).make_trainer().loader


def _planned_and_moved(peers, config, machines):
    with mock.patch.dict("os.environ", GROUP_RANK=str(peers.rank % machines)):
        loader, planned, moved = _loader(peers, config), Counter(), Counter()
    with loader.features.epoch(0):
        for step in loader.sampling.steps(0):
            batch = loader.plan(step, Access.TRAIN)
            planned += batch.traffic()
            before = peers.ledger.read()
            loader.features.fetch(batch.features, peers)
            batch.learned |= loader.embeddings.fetch(batch.embeddings)
            loader.step(batch)
            loader.features.release(batch.features)
            moved += peers.ledger.read() - before
    return planned, moved


@pytest.mark.parametrize(
    ("options", "machines"),
    [
        ("cache=miss_penalty", 1),
        exhaustive("cache=miss_penalty", 2),
        ("cache=heta reduction.dtype=int8", 2),
        exhaustive("cache=lookahead", 1),
        ("cache=striped cache.budget=2% wire=int4 reduction.dtype=float16", 1),
        ("parallel=partitioned cache=lookahead parallel.pushdown=true model=gcn", 1),
        exhaustive(
            "parallel=partitioned cache=rapid parallel.pushdown=true reduction.dtype=float16", 1
        ),
        exhaustive("parallel=coded cache=degree", 1),
        ("cache=vip wire=int4", 2),
        exhaustive("parallel=partitioned cache=lru parallel.pushdown=true wire=int4", 1),
        exhaustive("parallel=partitioned parallel.pushdown=true model=gcn wire=lossless", 1),
        ("parallel=coded wire=int8 reduction.dtype=float16", 1),
        exhaustive("parallel=coded parallel.scheme=designed", 1),
        ("parallel=partitioned parallel.pushdown=true model=gcn disk.budget=30%", 1),
        exhaustive("cache=lru disk.budget=90%", 2),
        exhaustive("parallel=coded parallel.scheme=designed disk.budget=30% wire=int8", 1),
    ],
)
def test_the_plans_add_up_to_the_ledger_to_the_byte(ranks, configure, options, machines):
    config = configure("cache.budget=10%", "train.epochs=1", *options.split())
    parts = zip(*ranks(3, _planned_and_moved, config, machines), strict=True)
    planned, moved = (sum(own, Counter()) for own in parts)
    links = "peer/", "host/", "multicast/", "disk/"
    assert planned["peer/gradients"] > 0 and planned["host/features"] > 0
    others = {key.partition("/")[0] for key in planned if not key.startswith(links)}
    assert others <= {"rounds", "written", "updated", "fetches", "misses"}
    assert {k: n for k, n in planned.items() if k.startswith(links)} == {
        key: size for key, size in moved.items() if key.startswith(links)
    }


@pytest.mark.parametrize("held", [1, 3, 50])
def test_lookaheads_rows_are_right_from_their_fetch_to_their_release(ranks, configure, held):
    config = configure("cache=lookahead", "cache.budget=2%", "train.batch_size=8")
    assert ranks(1, _hold_batches, config, held)[0] > 100


def _hold_batches(peers, config, held):
    def check(batch, rows):
        for name, own in rows.items():
            ids = batch.blocks[0].sources[name].numpy()
            assert np.array_equal(
                gather(own), loader.sampling.sampler.topology.graph.features[name][ids]
            )

    loader, waiting = _loader(peers, config), []
    with loader.features.epoch(0):
        for step in loader.sampling.steps(0):
            batch = loader.plan(step, Access.TRAIN)
            waiting.append((batch, loader.features.fetch(batch.features, peers)))
            check(*waiting[-1])
            if len(waiting) > held:
                check(*waiting[0])
                loader.features.release(waiting.pop(0)[0].features)
    return peers.ledger.read()["hits/features"]

import numpy as np
import pytest

import quietgnn
from quietgnn.graph.disk import open_graph
from quietgnn.sampling.labor import LaborSampler
from quietgnn.sampling.native import NativeSampler
from quietgnn.sampling.schedule import Schedule
from quietgnn.sampling.seeding import Query
from tests.support.marks import exhaustive

NODES, DEGREE, FANOUT, SEEDS = 400, 40, 5, np.arange(30)


@pytest.fixture(scope="module")
def graph(work_dir):
    rng = np.random.default_rng(0)
    sources = rng.random((NODES, NODES)).argsort(1)[:, :DEGREE].ravel()
    edges = np.stack([sources, np.repeat(np.arange(NODES), DEGREE)])
    values = rng.normal(size=(NODES, 1))
    made = quietgnn.from_arrays(
        edges, values, np.arange(NODES) % 2, reverse=False, work_dir=work_dir
    )
    return open_graph(made.path)


def neighbors(sampler, steps, period=1):
    """[steps, seeds, fan-out]."""
    found = []
    for step in Schedule(0, 1, 1, period=period).training(np.arange(steps), 0):
        query = Query({"node": SEEDS}, drift=step.drift)
        (block,) = sampler.sample(query, [FANOUT], step.key)
        (edges,) = block.edges.values()
        found.append(block.sources["node"][edges.sources].view(len(SEEDS), FANOUT).numpy())
    return np.array(found)


@pytest.mark.parametrize("period", [1, exhaustive(3)])
def test_the_mean_has_no_bias_and_the_variance_of_plain_sampling(graph, period):
    ((_, indices),), values = graph.adjacency.values(), graph.features["node"][:, 0]
    whole = values[indices.reshape(NODES, DEGREE)[SEEDS]]
    variance = whole.var(1) / FANOUT * (DEGREE - FANOUT) / (DEGREE - 1)
    for sampler, steps in ((NativeSampler(graph), 1500), (LaborSampler(graph), 1500 * period)):
        means = values[neighbors(sampler, steps, period)].mean(2)
        assert (np.abs(means.mean(0) - whole.mean(1)) < 4 * np.sqrt(variance / 1500)).all()
        assert means.var(0) == pytest.approx(variance, rel=0.15)


def test_targets_take_distinct_neighbors_and_agree_on_them(graph):
    plain, shared = (neighbors(kind(graph), 20) for kind in (NativeSampler, LaborSampler))
    ((_, indices),) = graph.adjacency.values()
    for seed in SEEDS:
        own = np.sort(shared[:, seed])
        assert np.isin(own, indices.reshape(NODES, DEGREE)[seed]).all() and np.diff(own).all()
    distinct = [np.mean([len(np.unique(step)) for step in own]) for own in (plain, shared)]
    assert distinct[1] < 0.55 * distinct[0]


def test_with_a_period_samples_drift_from_alike_to_independent(graph):
    def overlap(found, gap):
        return (found[gap:, ..., None] == found[:-gap, :, None]).any(3).mean()

    drifting, chance = neighbors(LaborSampler(graph), 640, 16), FANOUT / DEGREE
    assert overlap(drifting, 1) > 0.85
    assert overlap(drifting, 32) == pytest.approx(chance, abs=0.03)
    assert overlap(neighbors(LaborSampler(graph), 200), 1) == pytest.approx(chance, abs=0.02)


def test_a_period_needs_this_sampler(configure):
    with pytest.raises(quietgnn.QuietGNNError, match=r"Type train\.sampler=labor"):
        configure("train.sampler_period=4")

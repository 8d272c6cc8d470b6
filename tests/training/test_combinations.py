"""Options compose, or refuse."""

import math
import random
from itertools import combinations, product

from quietgnn.errors import QuietGNNError
from quietgnn.launch.job import run_job
from tests.training.test_checkpoints import CPU

AXES = {
    "dataset": ["small", "awkward", "directed"],
    "model": ["rgcn", "rgat", "hgt", "sage", "gcn"],
    "cache": ["none", "miss_penalty", "heta", "degree", "rapid", "lookahead"],
    "reduction": ["none", "meta", "meta_32_8", "meta_128_8", "pca", "auto"],
    "parallel": [
        "data",
        "partitioned",
        "coded",
        "cagnet_1d",
        "cagnet_15d",
        "cagnet_2d",
        "cagnet_3d",
    ],
    "ranks": [1, 2, 3, 4],
}


def pairs(case):
    return set(combinations(case.items(), 2))


def refusal_expected(case):
    if not case["parallel"].startswith("cagnet"):
        return case["parallel"] == "coded" and case["ranks"] < 3
    unfit = {"cagnet_15d": [3], "cagnet_2d": [3], "cagnet_3d": [2, 3, 4]}.get(case["parallel"], [])
    plain = (case["dataset"], case["model"], case["cache"]) == ("directed", "gcn", "none")
    return not plain or case["ranks"] in unfit


def covering(cases, needed, rng):
    while needed:
        goal = rng.choice(sorted(needed, key=str))
        fitting = [case for case in cases if all(case[key] == value for key, value in goal)]
        best = max(rng.sample(fitting, min(60, len(fitting))), key=lambda c: len(pairs(c) & needed))
        needed -= pairs(best)
        yield best


def _outcome(peers, config, folder):
    try:
        return run_job(config, folder, peers, CPU)["epochs"][0]["loss"]
    except QuietGNNError as error:
        return str(error)


def test_every_pair_of_options_trains_or_is_refused_with_a_reason(ranks, configure, tmp_path):
    """A pair that can train at all is covered by a case that does."""
    everything = [dict(zip(AXES, own, strict=True)) for own in product(*AXES.values())]
    valid, rng = [case for case in everything if not refusal_expected(case)], random.Random(0)
    possible, every = (set().union(*map(pairs, cases)) for cases in (valid, everything))
    cases = [*covering(valid, set(possible), rng), *covering(everything, every - possible, rng)]
    for number, case in enumerate(cases):
        options = [f"{key}={value}" for key, value in case.items() if key != "dataset"]
        options += [
            "train.epochs=1",
            "train.steps_per_epoch=2",
            "model.hidden=8",
            "train.evaluate=false",
        ]
        if case["dataset"] != "directed" and case["parallel"].startswith("cagnet"):
            options.append("dataset=synthetic")
        try:
            config = configure(*options, dataset=case["dataset"])
            outcome = ranks(case["ranks"], _outcome, config, tmp_path / str(number))[0]
        except QuietGNNError as error:
            outcome = str(error)
        if refusal_expected(case):
            assert "Type " in outcome or "Use " in outcome, case
        else:
            assert isinstance(outcome, float) and math.isfinite(outcome), (case, outcome)

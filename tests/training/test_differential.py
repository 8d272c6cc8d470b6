"""Options compose, or refuse: any job learns what it would with every lossless option off.

Every new option joins `AXES` or `TRAINING`. One that must not change the result also joins `EXACT`
or `ROUNDING`. The quick suite has the few cases that between them reach every option.
"""

import random
from importlib.util import find_spec
from itertools import combinations, cycle, product

import pytest

from quietgnn.errors import QuietGNNError
from tests.support.graphs import TASKS, TIMED_TASKS
from tests.support.marks import exhaustive
from tests.support.partitioners import is_installed

SAMPLED = ["data", "partitioned", "coded"]
LAYOUTS = {
    "cagnet_1d": [1, 2, 3, 4],
    "cagnet_15d": [1, 2, 4],
    "cagnet_2d": [1, 2, 4],
    "cagnet_3d": [1],
}
"""With the numbers of ranks, up to 4, that each can use."""
AXES = {
    "dataset": ["small", "awkward", "directed"],
    "parallel": [*SAMPLED, *LAYOUTS],
    "ranks": [1, 2, 3, 4],
    "model": ["rgcn", "rgat", "hgt", "sage", "gcn", "pyg"],
    "train.sampler": ["native", "subgraph", "labor"],
    "model.self_term": [True, False],
    "cache": ["none", "miss_penalty", "heta", "degree", "rapid", "lookahead", "lru", "vip"],
    "cache.budget": ["3%", "25%", "1GB"],
    "reduction": ["none", "meta", "meta_32_8", "meta_128_8", "pca", "auto"],
    "reduction.dtype": ["float32", "float16", "int8"],
    "parallel.pushdown": [False, True],
    "parallel.sparse": [False, True],
    "wire": ["none", "lossless", "int8", "int4"],
    "train.prefetch": [0, 1, 3],
    "train.precision": ["float32", "bfloat16"],
    "train.kernels": ["auto", "reference"],
}
TRAINING = {
    "optimizer": ["adam", "adamw", "sgd"],
    "scheduler": ["none", "cosine", "plateau"],
    "train.clip_norm": ["null", 0.5],
    "model.norm": ["none", "layer", "l2"],
    "wire.dense": ["float32", "bfloat16", "int8", "powersgd"],
}
"""These know nothing of where rows lie, so they are dealt out among the cases, and add none."""
PARTITIONERS, INFERENCE = ["auto", "kaminpar", "stream"], ["layerwise", "layerwise", "sampled"]
LEARNED_ROWS, EDGE_WEIGHTS = ["auto", "all", "auto", "featureless", "auto"], [True] * 3 + [False]
"""So are these, where they apply."""
EXACT = {"cache": "none", "train.prefetch": 0}
"""How to turn off those that change no bit. So do coding and `wire=lossless`."""
ROUNDING = {"parallel.pushdown": False, "parallel.sparse": False, "train.kernels": "auto"}
"""And those that change the order of sums. So does another of CAGNET's layouts."""
MEETING = [
    {"cache": cache, "reduction.dtype": dtype, "parallel": way, "parallel.pushdown": pushdown}
    for cache, dtype in product(AXES["cache"][:-1], AXES["reduction.dtype"])
    for way, pushdown in [*((way, False) for way in SAMPLED), ("partitioned", True)]
]
"""These all decide where a row lies, so every mix of them is tried, with prefetching."""
SIGN = {"model": "sign"}
ONCE = [{"train.first_layer": "stored"}, SIGN, {"train.sync_every": 3}]
"""These do some work once, or seldom, and change what is learned."""
LOSSY = ("int8", "int4")
LOSSY_TOLERANCE = 2e-2


def refused(case):
    if case["parallel"] in SAMPLED:
        return case["parallel"] == "coded" and case["ranks"] < 3
    plain = (case["dataset"], case["model"], case["cache"]) == ("directed", "gcn", "none")
    return not plain or case["ranks"] not in LAYOUTS[case["parallel"]]


def draw(rng, fixed):
    """A job that must train."""
    case = {key: rng.choice(values) for key, values in AXES.items()}
    if case["parallel"] in LAYOUTS and not fixed:
        case |= {"dataset": "directed", "model": "gcn", "cache": "none"}
    case["parallel.pushdown"] &= case["parallel"] == "partitioned"
    case |= fixed
    case["parallel.pushdown"] &= case["parallel"] == "partitioned"
    case["parallel.sparse"] &= case["parallel"] in ("cagnet_1d", "cagnet_15d")
    if case["model"] == "pyg":
        case |= {"train.sampler": "subgraph", "train.precision": "float32"}
    unfit = case["parallel.pushdown"] and case["model"] in ("rgat", "hgt", "pyg")
    unfit |= (case["model"], case["dataset"]) == ("pyg", "awkward")  # Too much for to_hetero.
    return draw(rng, fixed) if unfit or refused(case) else case


def pairs(case):
    return set(combinations(case.items(), 2))


def goals(case):
    """Its pairs of options, and its mix of `MEETING` if rows travel, are cached and are evicted."""
    busy = case["train.prefetch"] and case["ranks"] > 1 and case["cache.budget"] == "25%"
    busy = busy and case["dataset"] == "small" and case["wire"] not in LOSSY
    mix = tuple(case[key] for key in MEETING[0])
    return pairs(case) | ({mix} if busy and case["cache"] != "vip" else set())


def covering(cases, goals_of):
    """Few of the cases, which between them reach every goal that any does."""
    by_goal, rng = {}, random.Random(0)
    for case, own in zip(cases, map(goals_of, cases), strict=True):
        for goal in own:
            by_goal.setdefault(goal, []).append((case, own))
    needed = set(by_goal)
    for goal in sorted(by_goal, key=lambda goal: (len(by_goal[goal]), str(goal))):
        if goal in needed:
            fitting = rng.sample(by_goal[goal], min(60, len(by_goal[goal])))
            case, own = max(fitting, key=lambda found: len(found[1] & needed))
            needed -= own
            yield case


def overrides(case):
    takes = {
        "model.self_term": case["model"] == "rgat",
        "parallel.pushdown": case["parallel"] == "partitioned",
        "parallel.sparse": case["parallel"] in ("cagnet_1d", "cagnet_15d"),
    } | dict.fromkeys(("dataset", "ranks", "task"), False)
    typed = [f"{key}={value}" for key, value in case.items() if takes.get(key, True)]
    return [*typed, *(TASKS | TIMED_TASKS).get(case.get("task"), "").split()]


def name(case):
    return " ".join(str(value) for value in case.values())


def chosen_cases():
    rng, busy = random.Random(0), {"dataset": "small", "cache.budget": "25%"}
    drawn = [draw(rng, mix | busy) for mix in MEETING for _ in range(24)]
    cases = list(covering([*drawn, *(draw(rng, {}) for _ in range(1000))], goals))
    deal(rng, cases)
    rated = [
        {"dataset": "rated", "task": task, "parallel": way} for task, way in product(TASKS, SAMPLED)
    ]
    drawn = [draw(rng, fixed) for fixed in rated for _ in range(200)]
    return cases + deal(rng, list(covering(drawn, task_goals)))


def striped_cases():
    """Draw the jobs of `cache=striped` apart, as it goes with `parallel=data` alone."""
    rng, striped = random.Random(0), {"cache": "striped", "parallel": "data"}
    kinds = [{}, *({"dataset": "rated", "task": task} for task in TASKS)]
    drawn = [draw(rng, striped | kind) for kind in kinds for _ in range(100)]
    return deal(rng, list(covering(drawn, striped_goals)))


def striped_goals(case):
    """List the case's options, and its row type on its wire, if its rows pass between ranks."""
    if case["ranks"] == 1:
        return {("ranks", 1)}
    return options_reached(case) | {(case["wire"], case["reduction.dtype"])}


def timed_cases():
    """Draw the jobs whose seeds have their own times apart, as those refuse push-down."""
    rng, drawn = random.Random(0), []
    for task, way, _ in product(TIMED_TASKS, SAMPLED, range(20)):
        fixed = {"dataset": "dated", "task": task, "parallel": way, "parallel.pushdown": False}
        if way == "data" and rng.random() < 0.3:
            fixed["cache"] = "striped"
        case = draw(rng, fixed)
        if case["ranks"] > 1:
            drawn.append(case | ({"train.sampler": "recent"} if rng.random() < 0.7 else {}))
    return deal(rng, list(covering(drawn, timed_goals)))


def timed_goals(case):
    """List the case's options, and its task and its cache with its way of keeping rows."""
    return options_reached(case) | {(case[key], case["parallel"]) for key in ("task", "cache")}


def lightgcn_cases():
    """Draw the jobs of `model=lightgcn` apart, as it predicts only links."""
    rng, drawn = random.Random(0), []
    for task, way, _ in product(TASKS | TIMED_TASKS, SAMPLED, range(20)):
        fixed = {"dataset": "rated", "model": "lightgcn", "task": task, "parallel": way}
        if task in TIMED_TASKS:
            fixed |= {"dataset": "dated", "parallel.pushdown": False}
        case = draw(rng, fixed)
        if "links" in task and case["ranks"] > 1:
            drawn.append(case)
    return deal(rng, list(covering(drawn, options_reached)))


def disk_cases():
    """Draw the jobs whose features stay on disk apart, as only mini-batches can read them so."""
    rng, drawn = random.Random(0), []
    kinds = [{"dataset": "small"}, {"dataset": "awkward"}]
    kinds += [{"dataset": "rated", "task": task} for task in TASKS]
    kinds += [{"dataset": "dated", "task": t, "parallel.pushdown": False} for t in TIMED_TASKS]
    for kind, way, _ in product(kinds, SAMPLED, range(15)):
        fixed = kind | {"parallel": way, "disk.budget": rng.choice(["0", "30%", "90%"])}
        if way == "data":  # Without a budget of its own, the cache is the memory's.
            fixed["cache.budget"] = rng.choice(["auto", "auto", "3%"])
            fixed["cache"] = rng.choice([*AXES["cache"], "striped"])
        drawn.append(draw(rng, fixed))
    return deal(rng, list(covering(drawn, disk_goals)))


def disk_goals(case):
    """List the case's options, and what meets the disk in each way of keeping rows."""
    way = case["parallel"]
    if case["ranks"] == 1 or case["disk.budget"] == "0":
        return {("ranks", case["ranks"]), ("disk.budget", case["disk.budget"], way)}
    meeting = {(key, case[key], way) for key in ("reduction.dtype", "wire", "parallel.pushdown")}
    if case["cache.budget"] == "auto":
        meeting.add(("in memory", case["cache"]))
    return options_reached(case) | meeting


def once_cases():
    """Draw the jobs that store sums or step alone apart, as only some mini-batch jobs can."""
    rng, drawn = random.Random(0), []
    for dataset, way, once, _ in product(
        ["small", "awkward", "directed"], SAMPLED, ONCE, range(25)
    ):
        fixed = {"dataset": dataset, "parallel": way, "train.sync_every": rng.choice([1, 3])} | once
        fixed["disk.budget"] = rng.choice(["auto", "auto", "30%"])
        if "train.first_layer" in once:
            fixed["model"] = rng.choice(["rgcn", "sage", "gcn"])
            fixed["train.sampler"] = rng.choice(["native", "labor"])
        if once == SIGN:
            fixed |= {"parallel.pushdown": False, "train.sampler": "native"}
            fixed |= {} if way == "data" else {"cache": "none"}
        case = draw(rng, fixed)
        if case["ranks"] > 1 and (once != SIGN or way != "coded"):
            drawn.append(case)
    cases = deal(rng, list(covering(drawn, once_goals)))
    return [
        case | {"model.learned_rows": "auto"} if case["model"] == "sign" else case for case in cases
    ]


def once_goals(case):
    """List the options about rows that meet stored sums, SIGN and local steps in a case."""
    features = [key for key, value in case.items() if {key: value} in ONCE]
    if case["train.sync_every"] > 1:
        features.append("train.sync_every")
    keys = (
        "parallel",
        "cache",
        "wire",
        "reduction.dtype",
        "parallel.pushdown",
        "disk.budget",
        "model",
    )
    return {(feature, key, case[key]) for feature in features for key in (*keys, "train.kernels")}


def task_goals(case):
    return {(case["task"], key, case[key]) for key in AXES}


def deal(rng, cases):
    for case, (partitioner, inference) in zip(cases, cycle(product(PARTITIONERS, INFERENCE))):
        if case["parallel"] in ("partitioned", "coded") or case["parallel.sparse"]:
            case["parallel.partitioner"] = partitioner if is_installed(partitioner) else "auto"
        case["train.inference"] = "sampled" if case["model"] in ("pyg", "sign") else inference
        case |= {key: rng.choice(values) for key, values in TRAINING.items()}
        if case["wire"] not in LOSSY:  # Those are compared to rounding, which it would amplify.
            case["wire.dense"] = "float32"
        if case["model"] == "pyg" or case["parallel"] in ("cagnet_2d", "cagnet_3d"):
            case["model.norm"] = "none"
    for case, rows, weights in zip(cases, cycle(LEARNED_ROWS), cycle(EDGE_WEIGHTS)):
        if case["parallel"] in SAMPLED:
            case["model.learned_rows"] = rows
        if case["dataset"] in ("rated", "dated"):  # PyG's GraphSAGE takes no weights.
            case["model.edge_weights"] = weights and case["model"] != "pyg"
    return cases


def options_reached(case):
    """List the case's options, without those that have no effect on such a job."""
    idle = set()
    if case["ranks"] == 1:
        idle |= {"wire", "wire.dense", "parallel.partitioner", "parallel.pushdown"}
        idle |= {"parallel.sparse"}
    if case["ranks"] == 1 and LAYOUTS.get(case["parallel"]) != [1]:
        idle |= {"parallel"}
    if case["parallel"] in LAYOUTS:
        idle |= {"train.sampler", "train.prefetch", "train.inference", "model", "cache"}
    if case["cache"] == "none":
        idle |= {"cache.budget"}
    if case["model"] != "rgat":
        idle |= {"model.self_term"}
    return {(key, value) for key, value in case.items() if key not in idle}


CASES = chosen_cases()
QUICK_CASES = list(covering(CASES, options_reached))
STRIPED_CASES = striped_cases()
CASES += STRIPED_CASES
QUICK_CASES.append(
    next(
        c
        for c in STRIPED_CASES
        if c["ranks"] > 1 and c["wire"] in LOSSY and c["cache.budget"] != "1GB"
    )
)
TIMED_CASES = timed_cases()
CASES += TIMED_CASES
QUICK_CASES.append(next(c for c in TIMED_CASES if c["cache"] == "lookahead"))
LIGHTGCN_CASES = lightgcn_cases()
CASES += LIGHTGCN_CASES
QUICK_CASES.append(next(c for c in LIGHTGCN_CASES if c["parallel.pushdown"]))
DISK_CASES = disk_cases()
CASES += DISK_CASES
QUICK_CASES.append(next(c for c in DISK_CASES if c["parallel"] == "coded"))
ONCE_CASES = once_cases()
CASES += ONCE_CASES
QUICK_CASES.append(
    next(c for c in ONCE_CASES if c.get("train.first_layer") and c["train.sync_every"] > 1)
)
QUICK_CASES.append(next(c for c in ONCE_CASES if c["model"] == "sign"))
SHORT = "train.epochs=2", "train.steps_per_epoch=4", "model.hidden=8", "train.predict=false"


def outcome(train, case):
    common = *SHORT, *(["train.batch_size=16"] if case["dataset"] == "small" else [])
    run = train(*overrides(case), *common, size=case["ranks"], dataset=case["dataset"])
    return run["losses"], {
        key: own for key, own in run.items() if key.startswith(("val_", "test_"))
    }


def test_the_draws_have_every_value_and_the_options_that_meet():
    assert len(CASES) >= 60
    assert all(
        {case[key] for case in CASES} >= set(values) for key, values in (AXES | TRAINING).items()
    )
    assert {tuple(mix.values()) for mix in MEETING} <= set().union(*map(goals, CASES))
    tasks = set().union(*(task_goals(case) for case in CASES if "task" in case))
    for key in ("cache", "reduction", "model", "ranks", "parallel.pushdown", "wire"):
        assert set(product(TASKS, [key], AXES[key])) <= tasks


def test_the_striped_draws_have_every_value_that_goes_with_that_cache():
    reached = set().union(*map(striped_goals, STRIPED_CASES))
    fixed = "cache", "parallel", "parallel.pushdown", "parallel.sparse"
    for key, values in (AXES | {"task": TASKS}).items():
        assert key in fixed or set(product([key], values)) <= reached
    assert set(product(AXES["wire"], AXES["reduction.dtype"])) <= reached


def test_the_timed_draws_have_every_task_model_cache_and_sampler():
    reached = set().union(*map(timed_goals, TIMED_CASES))
    assert set(product(TIMED_TASKS, SAMPLED)) | set(product(AXES["cache"], SAMPLED)) <= reached
    for key in ("model", "train.sampler", "wire", "reduction.dtype", "train.kernels"):
        assert set(product([key], AXES[key])) <= reached
    assert {("train.sampler", "recent"), ("cache", "striped")} <= reached


def test_the_disk_draws_have_every_cache_in_memory_and_every_row_type_in_every_home():
    reached = set().union(*map(disk_goals, DISK_CASES))
    assert set(product(["in memory"], AXES["cache"])) <= reached
    for key in ("reduction.dtype", "wire"):
        assert set(product([key], AXES[key], SAMPLED)) <= reached


def test_stored_sums_sign_and_local_steps_meet_every_wire_row_type_and_cache():
    reached = set().union(*map(once_goals, ONCE_CASES))
    for key in ("wire", "reduction.dtype", "cache"):
        features = "train.first_layer", "model", "train.sync_every"
        assert set(product(features, [key], AXES[key])) <= reached


def test_the_quick_cases_reach_every_option():
    partitioners = list(filter(is_installed, PARTITIONERS))
    dealt = {"parallel.partitioner": partitioners, "train.inference": INFERENCE, "task": TASKS}
    dealt |= {"model.learned_rows": LEARNED_ROWS, "model.edge_weights": EDGE_WEIGHTS}
    options = {
        (key, value) for key, values in (AXES | TRAINING | dealt).items() for value in values
    }
    assert options <= set().union(*map(options_reached, QUICK_CASES))
    assert len(QUICK_CASES) <= 22


def by_other_means(case):
    """Return the job with the other kernels and no codec, and a full-graph one as a mini-batch."""
    kernels = "auto" if case["train.kernels"] == "reference" else "reference"
    other = case | ROUNDING | {"wire": "none", "wire.dense": "float32", "train.kernels": kernels}
    if case["parallel"] in LAYOUTS:
        other.pop("parallel.partitioner", None)
        other |= {"parallel": "data", "ranks": 1, "train.sampler": "native"}
        other |= {"train.fanout": "[-1,-1]", "train.batch_size": 1000}
    return other


@pytest.mark.parametrize(
    "case",
    [pytest.param(c, marks=() if c in QUICK_CASES else pytest.mark.exhaustive) for c in CASES],
    ids=name,
)
def test_a_job_learns_what_it_would_with_the_lossless_options_off(train, case):
    found = outcome(train, case)
    # Push-down sums around what the cache holds, so with it a cache too changes the rounding.
    exact = case | EXACT | ({"cache": case["cache"]} if case["parallel.pushdown"] else {})
    if "disk.budget" in case:
        exact["disk.budget"] = "auto"
    if case["wire"] not in LOSSY:
        exact |= {"parallel": case["parallel"].replace("coded", "partitioned"), "wire": "none"}
    elif case["parallel"] == "coded":  # Its copies of rows are not rounded, so they must stay.
        exact["parallel.coding"] = False
    if exact != case:
        assert found == outcome(train, exact)

    plain, tolerance = exact, 1e-4 if case["train.precision"] == "float32" else 1e-2
    if case["wire"] not in LOSSY:  # With those, another order of sums draws other roundings.
        plain = exact | EXACT | ROUNDING
        if case["parallel"] in LAYOUTS:
            plain["parallel"] = "cagnet_1d"
    if plain != exact:
        assert found[0] == pytest.approx(outcome(train, plain)[0], rel=tolerance)

    if case == exact == plain:  # It has no lossless option to turn off.
        if case["wire"] in LOSSY and case["ranks"] > 1:
            tolerance = LOSSY_TOLERANCE
        assert found[0] == pytest.approx(outcome(train, by_other_means(case))[0], rel=tolerance)


@pytest.mark.exhaustive
@pytest.mark.parametrize("dtype", ["float16", "int8"])
def test_prefetching_reads_no_slot_before_an_earlier_step_has_filled_it(train, dtype):
    job = (
        *("dataset=synthetic_social", "dataset.scale=0.005", "train.batch_size=64"),
        *("train.epochs=2", "train.evaluate=false", f"reduction.dtype={dtype}", "cache=lookahead"),
        *("parallel=partitioned", "parallel.partitioner=block", "parallel.pushdown=true"),
    )
    runs = [train(*job, f"train.prefetch={depth}", size=2, dataset="as typed") for depth in (0, 2)]
    assert runs[0]["losses"] == runs[1]["losses"]


@pytest.mark.skipif(not find_spec("triton"), reason="Triton is not installed")
@pytest.mark.parametrize(
    ("options", "dataset"),
    [
        ("model=rgcn cache=miss_penalty reduction.dtype=float16", "awkward"),
        exhaustive("model=rgat model.heads=2", "directed"),
        exhaustive("model=hgt model.heads=2", "directed"),
        exhaustive(
            "parallel=partitioned parallel.pushdown=true reduction.dtype=int8",
            "directed",
        ),
        exhaustive("parallel=cagnet_2d", "directed"),
        exhaustive("dataset.target=rates cache=degree", "dated"),
        exhaustive(TASKS["links"], "rated"),
    ],
)
def test_a_job_on_tritons_kernels_learns_what_it_does_on_numbas(train, options, dataset):
    job = *options.split(), *SHORT, "train.batch_size=5", "train.evaluate=false"
    runs = [train(*job, f"train.kernels={k}", size=2, dataset=dataset) for k in ("auto", "triton")]
    assert runs[1]["losses"] == pytest.approx(runs[0]["losses"], rel=1e-4)
    assert [set(run["kernels"]["cpu"].values()) for run in runs] == [{"numba"}, {"triton"}]


@pytest.mark.exhaustive
def test_a_pair_of_options_that_cannot_train_is_refused_with_what_to_type(train):
    keys = ("dataset", "parallel", "ranks", "model", "cache")
    cases = [dict(zip(keys, own, strict=True)) for own in product(*(AXES[key] for key in keys))]
    possible = set().union(*(pairs(case) for case in cases if not refused(case)))
    for case in covering(list(filter(refused, cases)), lambda case: pairs(case) - possible):
        # Only a named dataset is known to be heterogeneous before it is read.
        named = ["dataset=synthetic"] * (case["dataset"] != "directed")
        with pytest.raises(QuietGNNError, match=r"Type |Use "):
            train(*overrides(case), *named, f"ranks={case['ranks']}", dataset=case["dataset"])

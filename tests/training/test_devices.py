"""Whole jobs on a device: the stand-in everywhere, and CUDA where there is a GPU.

Ranks talk by NCCL if each has a GPU, and else share them over Gloo.
"""

import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
import torch

from quietgnn.comm.bus import Bus
from quietgnn.errors import QuietGNNError
from tests.support.graphs import TIMED_TASKS
from tests.support.jobs import run_job
from tests.support.marks import exhaustive
from tests.support.stand_in import pinning, stand_in_device

DEVICES = ["stand-in", pytest.param("cuda", marks=pytest.mark.cuda)]
CACHED = "cache=miss_penalty cache.host_gb_per_second=6 cache.peer_gb_per_second=9"


def on_both(train, device, options, size, budget="30%"):
    """The job on the CPU and on the device, after checking that they learn the same."""
    host, there = (
        train(
            f"train.kernels={'triton' if name == 'cuda' else 'auto'}",
            "train.rows_on=host",
            *(own for own in options.split() if name != "cpu" or "kernels" not in own),
            f"cache.budget={budget}",
            "train.epochs=2",
            size=size,
            dataset="directed" if "cagnet" in options else "awkward",
            device=name,
        )
        for name in ("cpu", device)
    )
    assert there["hardware"]["device"] != "cpu"
    assert there["losses"] == pytest.approx(host["losses"], rel=1e-3)
    return host, there


def _mix(peers):
    on_device = torch.ones(3).to(stand_in_device())
    for mistake in (lambda: on_device + torch.ones(3), on_device.numpy):
        with pytest.raises((RuntimeError, TypeError)):
            mistake()
    return (on_device + 1).cpu().tolist()


def _across_streams(peers):
    bus = Bus(stand_in_device(), peers.ledger)
    with bus.ahead():
        sent = bus.to_device(torch.ones(3), "blocks")
        unrecorded = (sent + 1)[1:]
        with pytest.raises(RuntimeError, match="still be writing"), ThreadPoolExecutor(1) as main:
            main.submit(sent.sum).result()
    with pytest.raises(RuntimeError, match="no record_stream"):
        unrecorded.sum()
    return (sent.sum() + bus.for_compute(unrecorded).sum()).item()


def test_the_stand_in_refuses_a_side_streams_tensor_that_is_unfinished_or_unrecorded(ranks):
    assert ranks(1, _across_streams, device="stand-in") == [7]


def test_the_stand_in_refuses_to_mix_with_the_host(ranks):
    assert ranks(1, _mix, device="stand-in") == [[2, 2, 2]]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("options", "size"),
    [
        exhaustive("model=rgcn", 1),
        (f"model=rgcn {CACHED}", 2),
        exhaustive(f"model=gcn reduction.dtype=float16 {CACHED}", 1),
        exhaustive("model=sage cache=heta cache.host_gb_per_second=6", 2),
        exhaustive(f"model=rgat reduction=meta reduction.dtype=int8 {CACHED}", 2),
        exhaustive("model=hgt train.sampler=subgraph", 2),
        exhaustive("cache=lookahead reduction.dtype=int8", 1),
        exhaustive("cache=striped reduction.dtype=float16", 2),
        exhaustive("parallel=partitioned parallel.pushdown=true cache=lookahead model=gcn", 2),
        exhaustive(
            "parallel=partitioned parallel.pushdown=true cache=rapid reduction.dtype=int8", 2
        ),
        exhaustive("parallel=coded cache=lookahead reduction.dtype=float16", 4),
        exhaustive(f"train.first_layer=stored reduction.dtype=int8 {CACHED}", 2),
        exhaustive("train.first_layer=stored parallel=partitioned cache=lookahead model=gcn", 2),
        exhaustive("train.sync_every=2 wire.dense=powersgd", 2),
        exhaustive("model=sign reduction.dtype=int8", 2),
        exhaustive("model=sign parallel=partitioned train.sync_every=2 wire=int8", 2),
        ("parallel=cagnet_1d parallel.sparse=true reduction.dtype=int8", 2),
        exhaustive("parallel=cagnet_15d", 4),
        exhaustive("parallel=cagnet_2d parallel.order=published", 4),
        exhaustive("parallel=cagnet_3d", 8),
    ],
)
def test_a_device_learns_and_moves_what_the_cpu_does(train, device, options, size):
    if device == "cuda":  # A bare GPU machine has no METIS.
        options += " parallel.partitioner=block" * ("parallel=" in options)
    host, there = on_both(train, device, options, size)
    assert device != "cuda" or bodies(there) == {"triton"}
    for ours, theirs in zip(host["epochs"], there["epochs"], strict=True):
        if device == "cuda" and 1 < size <= torch.cuda.device_count():
            # NCCL carries ids uncompressed, and each device updates its own shard.
            assert ours["bytes"]["peer"]["gradients"] == theirs["bytes"]["peer"]["gradients"]
            continue
        assert ours["bytes"]["peer"] == theirs["bytes"]["peer"]
        for purpose in ("features", "embeddings", "optimizer"):
            assert ours["bytes"]["host"][purpose] == theirs["bytes"]["host"][purpose]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("options", "size"),
    [
        exhaustive(f"reduction.dtype=int8 {CACHED}", 1),
        ("wire=int8 cache=heta cache.host_gb_per_second=6", 2),
        exhaustive("model=rgat cache=striped", 2),
        exhaustive("parallel=partitioned parallel.partitioner=block cache=lookahead", 2),
    ],
)
def test_tables_that_fit_live_on_the_device_and_change_no_bit(train, device, options, size):
    options = *options.split(), "train.epochs=2"
    on_host, resident = (
        train(*options, f"train.rows_on={place}", size=size, dataset="awkward", device=device)
        for place in ("host", "auto")
    )
    assert resident["rows_on_device"]["learned"] and not on_host["rows_on_device"]["bytes"]
    if "partitioned" in options[0]:  # The host's Adam rounds otherwise than the device's.
        assert resident["losses"] == pytest.approx(on_host["losses"], rel=1e-4)
        return
    assert resident["losses"] == on_host["losses"]
    assert resident["test_accuracy"] == on_host["test_accuracy"]
    moved = resident["epochs"][-1]["bytes"]["host"]
    assert moved["features"] == moved["embeddings"] == moved["optimizer"] == 0
    assert not resident["cache"]["used_bytes"]


def _with_free_memory(peers, config, folder, free_bytes):
    with (
        mock.patch.object(Bus, "free_bytes", return_value=free_bytes),
        mock.patch("quietgnn.job.preflight.require_memory"),
        pinning(),
    ):
        return run_job(config, folder, peers, stand_in_device())


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("options", "size"),
    [
        (f"{CACHED} cache.budget=2kB", 1),
        ("model=rgat reduction.dtype=int8 cache=lookahead cache.budget=2kB", 1),
        ("model=gcn parallel=partitioned parallel.pushdown=true", 2),
    ],
)
def test_rows_that_do_not_fit_go_in_pieces_to_the_same_loss(
    train, ranks, configure, tmp_path, options, size
):
    options = *options.split(), "train.epochs=1", "train.steps_per_epoch=3"
    summary = ranks(
        size, _with_free_memory, configure(*options), tmp_path, 60_000, device="stand-in"
    )[0]
    on_cpu = train(*options, size=size)
    assert summary["rows_on_device"]["features"] == ["venue"]  # It has only 20 nodes.
    assert summary["epochs"][0]["loss"] == pytest.approx(on_cpu["losses"][0], rel=1e-4)
    assert summary["test_accuracy"] == pytest.approx(on_cpu["test_accuracy"], abs=0.01)


def _as_by_nccl(peers, config, folder):
    """Gloo carries the tensors. It notes where they lie, and which threads use the job's group."""
    seen, start = set(), peers.start_all_to_all

    def noting(rows, sending, receiving, purpose):
        seen.add((purpose, rows.device.type, threading.current_thread() is threading.main_thread()))
        return start(rows, sending, receiving, purpose)

    with mock.patch.multiple(peers, nccl=True, start_all_to_all=noting), pinning():
        return run_job(config, folder, peers, stand_in_device()), seen


@pytest.mark.parametrize(
    ("options", "size"),
    [
        (f"train.rows_on=host {CACHED} cache.budget=30%", 2),
        exhaustive("train.rows_on=host cache=heta cache.host_gb_per_second=6 wire=int8", 3),
        exhaustive("train.rows_on=host cache=striped cache.budget=2%", 2),
        exhaustive("train.rows_on=auto", 3),
        exhaustive("train.rows_on=host parallel=partitioned cache=degree", 2),
        exhaustive("parallel=partitioned wire=int4 cache=degree", 2),
        exhaustive("parallel=partitioned parallel.pushdown=true cache=lookahead model=gcn", 2),
        exhaustive("train.rows_on=host parallel=partitioned parallel.pushdown=true cache=rapid", 2),
        exhaustive("parallel=coded train.prefetch=0", 3),
    ],
)
def test_with_nccl_ids_and_rows_go_between_devices_on_one_thread_to_gloos_loss(
    train, ranks, configure, tmp_path, options, size
):
    options = *options.split(), "train.epochs=2"
    config = configure(*options, dataset="awkward")
    summary, seen = ranks(size, _as_by_nccl, config, tmp_path, device="stand-in")[0]
    # A row's last bit decides all of its rounding, so rounded jobs need the same kernels.
    rounds = any("wire=" in option for option in options)
    by_gloo = train(*options, size=size, dataset="awkward", device="stand-in" if rounds else "cpu")
    for ours, theirs in zip(summary["epochs"], by_gloo["epochs"], strict=True):
        assert ours["loss"] == pytest.approx(theirs["loss"], rel=1e-4)
        same = ["gradients"] if rounds else ["gradients", "features"]
        for purpose in same:
            assert ours["bytes"]["peer"][purpose] == theirs["bytes"]["peer"][purpose]
    assert all(on_main for _, _, on_main in seen)
    assert {("ids", "standin", True), ("gradients", "standin", True)} <= seen
    assert {purpose for purpose, device, _ in seen if device == "cpu"} <= {"control", "ids"}


def _sampled_from_pinned_edges(peers, config, folder):
    with mock.patch.object(Bus, "has_room", return_value=False):
        return _pinning_on_the_stand_in(peers, config, folder)


@pytest.mark.exhaustive
def test_a_device_samples_from_its_own_edges_or_pinned_ones(train, ranks, configure, tmp_path):
    options = "train.epochs=1", "train.evaluate=false", "train.fanout=[8,8]"
    pinned = ranks(1, _sampled_from_pinned_edges, configure(*options), tmp_path, device="stand-in")[
        0
    ]
    resident, on_host = (train(*options, device=name) for name in ("stand-in", "cpu"))
    assert pinned["epochs"][0]["loss"] == resident["losses"][0]
    assert resident["losses"] == pytest.approx(on_host["losses"], rel=1e-4)
    assert all("sample_neighbors" in run["kernels"]["standin"] for run in (pinned, resident))
    assert pinned["epochs"][0]["bytes"]["host"]["blocks"] > 4 * 300 * 8  # Each seed's edges.


def _pinning_on_the_stand_in(peers, config, folder):
    with pinning():
        return run_job(config, folder, peers, stand_in_device())


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    "options",
    [
        CACHED,
        "cache=heta cache.host_gb_per_second=6",
        "cache=striped",
        "parallel=coded cache=lookahead",
    ],
)
def test_pinned_rows_give_what_staged_rows_do(train, ranks, configure, tmp_path, options):
    options = *options.split(), "cache.budget=30%", "train.epochs=2", "train.rows_on=host"
    size = 4 if "parallel=coded" in options else 2
    staged = train(*options, size=size, dataset="awkward", device="stand-in")
    config = configure(*options, dataset="awkward")
    pinned = ranks(size, _pinning_on_the_stand_in, config, tmp_path, device="stand-in")[0]
    assert pinned["pinned_bytes"] and not staged["pinned_bytes"]
    for ours, theirs in zip(pinned["epochs"], staged["epochs"], strict=True):
        for epoch in (ours, theirs):
            del epoch["bytes"]["host"]["blocks"]  # Ids go to the device in place of rows.
        assert (ours["loss"], ours["bytes"]) == (theirs["loss"], theirs["bytes"])


def bodies(run):
    return set(run["kernels"]["cuda"].values())


@pytest.mark.cuda
@pytest.mark.parametrize("kernels", ["auto", "reference"])
def test_tables_are_pinned_for_triton_and_staged_for_the_reference(train, kernels):
    run = on_both(train, "cuda", f"train.kernels={kernels} {CACHED}", 1)[1]
    assert bodies(run) == {"triton" if kernels == "auto" else kernels}
    assert bool(run["pinned_bytes"]) == (kernels == "auto")


def _without_pinning(peers, config, folder):
    with mock.patch("quietgnn.comm.bus.memory_limit", return_value=1):
        return run_job(config, folder, peers, torch.device("cuda", 0))


@pytest.mark.cuda
def test_tables_too_large_to_pin_are_staged_to_the_same_bits(train, ranks, configure, tmp_path):
    pinned = train("train.kernels=triton", "train.rows_on=host", device="cuda")
    config = configure("train.kernels=triton", "train.rows_on=host")
    staged = ranks(1, _without_pinning, config, tmp_path / "run", device="cuda")[0]
    assert pinned["pinned_bytes"] and not staged["pinned_bytes"]
    assert [epoch["loss"] for epoch in staged["epochs"]] == pinned["losses"]


@pytest.mark.cuda
@pytest.mark.parametrize(
    ("common", "cache", "size"),
    [
        ("model=rgcn", CACHED, 2),
        ("model=rgat train.precision=bfloat16", CACHED, 1),
        ("parallel=partitioned parallel.partitioner=block", "cache=rapid", 2),
        ("reduction.dtype=int8", "cache=lookahead", 1),
    ],
)
def test_a_cache_and_prefetching_change_no_bit_on_a_gpu(train, common, cache, size):
    common = *common.split(), "train.kernels=triton", "train.rows_on=host", "cache.budget=20%"
    plain = train(*common, "train.prefetch=0", size=size, device="cuda")
    cached = train(*common, *cache.split(), size=size, device="cuda")
    assert cached["losses"] == plain["losses"]
    assert cached["test_accuracy"] == plain["test_accuracy"]


@pytest.mark.cuda
def test_a_gpu_run_resumes_exactly_from_pinned_tables_and_dirty_caches(train, tmp_path):
    options = "train.kernels=triton", "train.rows_on=host", *CACHED.split(), "cache.budget=20%"
    train(*options, "train.epochs=1", size=2, device="cuda", folder=tmp_path)
    resumed = train(*options, "resume=true", size=2, device="cuda", folder=tmp_path)
    assert resumed["resumes"] == 1
    assert resumed["losses"] == train(*options, size=2, device="cuda")["losses"]


def _nccl_on_one_gpu(peers):
    torch.cuda.set_device(0)
    with (
        mock.patch("quietgnn.comm.peers._gpu_name", return_value=peers.rank),
        pytest.raises(QuietGNNError) as caught,
        peers.channel(torch.device("cuda", 0), 60) as job,
    ):
        job.all_reduce(torch.ones(1, device="cuda"), "gradients")
    return str(caught.value)


@pytest.mark.cuda
def test_a_fault_of_nccls_own_keeps_its_cause(ranks):
    for message in ranks(2, _nccl_on_one_gpu, device="cuda"):
        assert "Duplicate GPU" in message and "Lost contact" not in message


@pytest.mark.exhaustive
@pytest.mark.parametrize("device", DEVICES)
def test_link_speeds_are_measured_on_a_device_only(train, device):
    host, there = (run["cache"] for run in on_both(train, device, "cache=miss_penalty", 2))
    assert list(host["bytes_per_second"].values()) == [6e9, 6e9, 30e9]
    for link, speed in there["bytes_per_second"].items():
        assert 0 < speed != host["bytes_per_second"][link]


@pytest.mark.cuda
def test_the_automatic_budget_comes_from_free_gpu_memory(train):
    budget = on_both(train, "cuda", "cache=miss_penalty", 1, "auto")[1]["cache"]["budget_bytes"]
    assert 1e8 < budget < torch.cuda.mem_get_info(0)[1]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    "task", ["timed edges", exhaustive("timed nodes"), exhaustive("timed links")]
)
def test_a_device_samples_from_history_as_the_cpu_does(train, device, task):
    options = *TIMED_TASKS[task].split(), "train.epochs=1", "train.evaluate=false"
    on_cpu, there = (train(*options, dataset="dated", device=name) for name in ("cpu", device))
    assert there["losses"] == pytest.approx(on_cpu["losses"], rel=1e-3)
    assert {"count_before", "take_latest"} <= set(there["kernels"][device.replace("-", "")])

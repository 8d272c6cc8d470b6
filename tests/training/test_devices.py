"""Whole jobs on a device: the stand-in everywhere, and CUDA with NCCL where there are GPUs."""

import pytest
import torch

from tests.support.stand_in import stand_in_device

DEVICES = ["stand-in", pytest.param("cuda", marks=pytest.mark.cuda)]
CACHED = "cache=miss_penalty cache.host_gb_per_second=6 cache.peer_gb_per_second=9"


def on_both(train, device, options, size, budget="30%"):
    """The job on the CPU and on the device, after checking that they learn the same."""
    if device == "cuda" and torch.cuda.device_count() < size:
        pytest.skip(f"needs {size} GPUs")
    host, there = (
        train(
            *options.split(),
            "train.epochs=2",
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


def test_the_stand_in_refuses_to_mix_with_the_host(ranks):
    assert ranks(1, _mix, device="stand-in") == [[2, 2, 2]]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("options", "size"),
    [
        ("model=rgcn", 1),
        (f"model=rgcn {CACHED}", 2),
        (f"model=gcn reduction.dtype=float16 {CACHED}", 1),
        ("model=sage cache=heta cache.host_gb_per_second=6", 2),
        (f"model=rgat reduction=meta reduction.dtype=int8 {CACHED}", 2),
        ("model=hgt", 2),
        ("cache=lookahead reduction.dtype=int8", 1),
        ("parallel=partitioned parallel.pushdown=true cache=lookahead model=gcn", 2),
        ("parallel=partitioned parallel.pushdown=true cache=rapid reduction.dtype=int8", 2),
        ("parallel=coded cache=lookahead reduction.dtype=float16", 4),
        ("parallel=cagnet_1d parallel.sparse=true reduction.dtype=int8", 2),
        ("parallel=cagnet_15d", 4),
        ("parallel=cagnet_2d parallel.order=published", 4),
        ("parallel=cagnet_3d", 8),
    ],
)
def test_a_device_learns_and_moves_what_the_cpu_does(train, device, options, size):
    for ours, theirs in zip(
        *(run["epochs"] for run in on_both(train, device, options, size)), strict=True
    ):
        for purpose in ("features", "embeddings", "optimizer"):
            assert ours["bytes"]["host"][purpose] == theirs["bytes"]["host"][purpose]
        assert ours["bytes"]["peer"] == theirs["bytes"]["peer"]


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

import shutil
import subprocess

import pytest
import torch

from benchmarks.kernel_bytes import ISOLATED, compare
from quietgnn.comm.ledger import Traffic


def _exchange(peers):
    rank = peers.rank
    total = torch.full((250,), rank + 1.0)
    peers.all_reduce(total, "gradients")
    sending = [(rank + other) % 3 for other in range(3)]
    rows = torch.full((sum(sending), 10), float(rank))
    arrived = peers.all_to_all(rows, sending, peers.swap_counts(sending), "features")
    everyone = peers.all_gather(torch.arange(rank, dtype=torch.int32), "ids")
    values = total[0].item(), arrived[:, 0].tolist(), [part.tolist() for part in everyone]
    return values, peers.ledger.read()


def test_collectives_deliver_and_charge_only_what_leaves_a_rank(ranks):
    values, readings = zip(*ranks(3, _exchange), strict=True)
    assert values[0] == (6, [1, 2, 2], [[], [0], [0, 1]])
    assert values[2] == (6, [0, 0, 2], [[], [0], [0, 1]])
    sent = Traffic.over(readings).bytes["peer"]
    assert (sent["gradients"], sent["features"], sent["ids"]) == (4 * 1000, 6 * 40, 2 * 3 * 4)


@pytest.mark.parametrize(
    "overrides",
    [
        "ranks=3 cache=miss_penalty train.epochs=3",
        "ranks=2 dataset.scale=0.05 train.batch_size=2 model.hidden=4 model.embedding_dim=4",
    ],
    ids=["large messages", "tiny messages"],
)
def test_the_ledger_agrees_with_the_kernel(work_dir, overrides):
    if (
        not shutil.which("unshare")
        or subprocess.run([*ISOLATED, "true"], capture_output=True).returncode
    ):
        pytest.skip("network namespaces are not available")
    result = compare(["train.epochs=8", *overrides.split(), "device=cpu", f"work_dir={work_dir}"])
    assert result.agrees, result

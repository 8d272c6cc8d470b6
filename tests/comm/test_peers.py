import pytest
import torch

from benchmarks.kernel_bytes import compare
from quietgnn.comm.ledger import Ledger
from quietgnn.comm.peers import Parcel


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
    sent = Ledger().total(readings).bytes["peer"]
    assert (sent["gradients"], sent["features"], sent["ids"]) == (4 * 1000, 6 * 40, 2 * 3 * 4)


def _parcels(rank):
    kinds = [(torch.int8, 3), (torch.float32, 2), (torch.float16, 5)]
    for number, (dtype, width) in enumerate(kinds):
        sending = [(rank * other + number) % 3 for other in range(3)]
        rows = (torch.arange(sum(sending) * width) + 20 * rank).to(dtype).view(-1, width)
        yield Parcel(rows, sending, sending)


def _mixed_exchange(peers):
    return [part.numpy() for part in peers.exchange(list(_parcels(peers.rank)), "features")]


def test_one_exchange_delivers_parcels_of_any_width_and_type(ranks):
    for rank, arrived in enumerate(ranks(3, _mixed_exchange)):
        for part, parcels in zip(arrived, zip(*map(_parcels, range(3)), strict=True), strict=True):
            expected = torch.cat([p.rows.split(p.sending)[rank] for p in parcels])
            assert torch.equal(torch.from_numpy(part), expected)


@pytest.mark.parametrize(
    "overrides",
    [
        "ranks=3 cache=miss_penalty train.epochs=3",
        "ranks=2 dataset.scale=0.05 train.batch_size=2 model.hidden=4 model.embedding_dim=4",
        "ranks=3 parallel=partitioned parallel.pushdown=true cache=rapid train.epochs=3",
        "ranks=4 parallel=coded parallel.scheme=designed train.epochs=3",
        "ranks=4 parallel=cagnet_2d parallel.order=published dataset.scale=0.01",
    ],
    ids=["large messages", "tiny messages", "partitioned", "coded", "full graph"],
)
def test_the_ledger_agrees_with_the_kernel(namespaces, work_dir, overrides):
    result = compare(["train.epochs=8", *overrides.split(), "device=cpu", f"work_dir={work_dir}"])
    assert result.agrees, result

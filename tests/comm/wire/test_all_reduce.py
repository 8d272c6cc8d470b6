import pytest
import torch
from torch.testing import assert_close

from quietgnn.comm.wire.wire import Wire

SHAPES = [(40, 30), (30,), (), (3, 20, 10), (2, 3)]
SIZE, STEPS, RANKS = 1837, 30, 3
WAYS = ["bfloat16", "int8", "powersgd", "powersgd int8"]


def _reduce(peers, dense, terms):
    """The sums of [steps, ranks, words], and the bytes that were sent and foretold."""
    parameters = [torch.zeros(shape, requires_grad=True) for shape in SHAPES]
    dense, _, factors = dense.partition(" ")
    all_reduce = Wire(dense=dense, rank=2, factors=factors or "float32").all_reduce(
        parameters, 2, peers.size
    )
    sums = terms[:, peers.rank].clone()
    for flat in sums:
        all_reduce(flat, peers)
    return sums.numpy(), peers.ledger.read()["peer/gradients"], all_reduce.step_bytes


def reduced(ranks, dense, terms):
    sums, sent, foretold = zip(*ranks(RANKS, _reduce, dense, terms), strict=True)
    assert len({own.tobytes() for own in sums}) == 1 and sum(sent) == len(terms) * foretold[0]
    return torch.from_numpy(sums[0]), foretold[0] / (2 * (RANKS - 1) * 4 * SIZE)


@pytest.fixture
def terms():
    return torch.randn(STEPS, RANKS, SIZE + 2, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize(
    ("dense", "share", "error"), [("bfloat16", 0.51, 0.06), ("int8", 0.26, 0.15)]
)
def test_errors_do_not_add_up_over_the_steps(ranks, terms, dense, share, error):
    sums, sent = reduced(ranks, dense, terms)
    errors = sums - terms.sum(1)
    assert sent < share and errors.cumsum(0).abs().max() < error
    assert errors.sum(0).std() < 1.3 * errors[0].std()  # Without feedback it is 5 times that.


def test_powersgd_is_exact_on_low_rank_and_delivers_the_rest_later(ranks, terms):
    low = terms.clone()
    for start, rows, columns in ((0, 40, 30), (1231, 60, 10)):
        left, right = terms[0, 0, : 2 * rows].view(-1, 2), terms[1, 0, : 2 * columns]
        product = left * (3 + terms[..., None, :2]) @ right.view(2, -1)
        low[..., start : start + rows * columns] = product.flatten(2)
    sums, sent = reduced(ranks, "powersgd", low)
    assert sent < 0.2
    assert_close(sums, low.sum(1), atol=0.02, rtol=0)
    terms[1:] = 0
    sums, _ = reduced(ranks, "powersgd", terms)
    assert (sums[0] - terms[0].sum(0)).std() > 1
    assert_close(sums.sum(0), terms[0].sum(0), atol=1e-3, rtol=0)


@pytest.mark.parametrize(("factors", "share"), [("int8", 0.3), ("bfloat16", 0.55)])
def test_narrow_factors_are_shorter_and_their_errors_do_not_add_up(ranks, terms, factors, share):
    terms[1:] = 0
    sums, sent = reduced(ranks, f"powersgd {factors}", terms)
    assert sent < share * reduced(ranks, "powersgd", terms)[1]
    assert_close(sums.sum(0), terms[0].sum(0), atol=0.03, rtol=0)


def test_powersgd_recovers_from_a_step_without_a_gradient(ranks, terms):
    terms[0], terms[2:], terms[..., :90] = 0, 0, 0
    sums, _ = reduced(ranks, "powersgd", terms)
    assert_close(sums.sum(0), terms[1].sum(0), atol=1e-3, rtol=0)


@pytest.mark.parametrize("dense", WAYS)
def test_the_last_words_are_exact_and_a_nan_is_not_lost(ranks, terms, dense):
    terms[..., -2:] = (1e6 * terms[..., -2:]).round()
    terms[-1, 1, 5] = torch.nan
    sums, _ = reduced(ranks, dense, terms)
    assert torch.equal(sums[:, -2:], terms[..., -2:].sum(1))
    assert sums.sum(1).isnan().tolist() == [False] * (STEPS - 1) + [True]

from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from quietgnn.kernels.adam import adam_step, state_width
from quietgnn.kernels.aggregate import aggregate, gather
from quietgnn.kernels.convolve import Term, convolve
from quietgnn.kernels.dropout import relu_dropout
from quietgnn.kernels.edges import Edges
from quietgnn.kernels.rows import Rows
from tests.support import plain
from tests.support.marks import exhaustive

CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def scattered(matrix, device=CPU):
    """The same rows, shuffled over several buffers, one of them empty."""
    order = torch.randperm(len(matrix))
    buffers = matrix.cpu()[order].tensor_split([len(matrix) // 3] * 2)
    return Rows(
        tuple(own.to(device, copy=True) for own in buffers), order.argsort().int().to(device)
    )


def random_edges(targets, sources, weighted=False, most=6, device=CPU):
    offsets = torch.cat([torch.zeros(1), torch.randint(most + 1, (targets,)).cumsum(0)]).int()
    weights = torch.randn(offsets[-1]) if weighted else None
    edges = Edges(offsets, torch.randint(sources, (offsets[-1],)).int(), weights)
    return edges.moved(lambda tensor: tensor.to(device))


@pytest.mark.parametrize("width", [exhaustive(1), 3, 128, exhaustive(768)])
@pytest.mark.parametrize("weighted", [False, True])
def test_sums_do_not_depend_on_where_rows_lie(device, width, weighted):
    matrix, edges = torch.randn(30, width).to(device), random_edges(20, 30, weighted, 6, device)
    rows = scattered(matrix, device)
    assert torch.equal(gather(rows), matrix)
    assert torch.equal(aggregate(rows, edges), aggregate(Rows.of(matrix), edges))
    assert_close(aggregate(rows, edges), plain.matrix(edges, 30) @ matrix)


@pytest.mark.parametrize("position", [-1, 4])
def test_an_index_outside_the_buffers_is_caught(position):
    with pytest.raises(IndexError):
        gather(replace(Rows.of(torch.ones(4, 2)), index=torch.tensor([position]).int()))


def run_layer(function, targets=9, sources=30, width=5, device=CPU):
    torch.manual_seed(1)
    inputs = {
        "learned": scattered(torch.randn(sources, width), device).learnable(),
        "fixed": scattered(torch.randn(sources, 3), device),
    }
    wide, narrow, shift, bias = leaves = [
        torch.randn(shape).to(device).requires_grad_() for shape in [(width, 4), (3, 4), 4, 4]
    ]
    two_lists = [random_edges(targets, sources, own, device=device) for own in (False, True)]
    terms = {
        "a": [
            Term("learned", two_lists, wide, shift),
            Term("fixed", [random_edges(targets, sources, device=device)], narrow, 2 * shift),
        ],
        "b": [Term("learned", [random_edges(5, sources, most=0, device=device)], wide)],
        "c": [Term("learned", [Edges.loops(7, device)], wide)],
    }
    outputs = list(function(inputs, terms, bias).values())
    sum((out * torch.randn(out.shape).to(device)).sum() for out in outputs).backward()
    return [*outputs, inputs["learned"].gradient()], [leaf.grad for leaf in leaves]


@pytest.mark.parametrize("targets", [0, 9])
def test_convolve_equals_plain_pytorch_with_gradients(device, targets):
    assert_close(*(run_layer(own, targets, device=device) for own in (convolve, plain.convolve)))


def test_threads_change_no_bit_of_a_sum_or_its_gradient(threads):
    results = []
    for count in (1, 3):
        threads(count)
        results.append(run_layer(convolve, targets=20_000, sources=5_000, width=64)[0][-1])
        torch.manual_seed(2)
        results.append(aggregate(Rows.of(torch.randn(5_000, 64)), random_edges(20_000, 5_000)))
    assert_close(results[:2], results[2:], rtol=0, atol=0)


@pytest.mark.parametrize("rate", [0.0, 0.3])
def test_dropout_is_relu_times_a_mask_with_gradients(device, rate):
    nodes, values = torch.randperm(10_000)[:50].to(device), torch.randn(50, 37).to(device)
    mask, results = relu_dropout(torch.ones_like(values), nodes, rate, 11), []
    values.requires_grad_()
    for out in (relu_dropout(values.clone(), nodes, rate, 11), values.relu() * mask):
        results.append([out, *torch.autograd.grad(out.square().sum(), values)])
    assert_close(*results)


def test_dropout_lets_a_nan_through(device):
    values = torch.full((9, 5), torch.nan, device=device)
    assert relu_dropout(values, torch.arange(9, device=device), 0.5, 3).isnan().all()


def test_dropout_masks_are_fair_independent_and_follow_the_node():
    nodes = torch.arange(20_000)
    kept = relu_dropout(torch.ones(20_000, 16), nodes, 0.3, 5)
    assert kept.mean() == pytest.approx(1, abs=0.01)
    assert (kept > 0).float().mean() == pytest.approx(0.7, abs=0.005)
    assert (kept.T.corrcoef() - torch.eye(16)).abs().max() < 0.04
    assert torch.equal(relu_dropout(torch.ones(2, 16), nodes[[9, 4]], 0.3, 5), kept[[9, 4]])


def test_each_row_follows_torch_adam_on_its_own_steps(device):
    start = torch.randn(12, 19)
    values, state = scattered(start, device), scattered(torch.zeros(12, state_width(19)), device)
    expected = [row.clone().requires_grad_() for row in start]
    oracle = torch.optim.Adam(expected, lr=0.05)
    for _ in range(8):
        touched, gradients = torch.randperm(12)[:5], torch.randn(5, 19)
        chosen = [replace(rows, index=rows.index[touched]) for rows in (values, state)]
        adam_step(*chosen, Rows.of(gradients.to(device)), 0.05)
        oracle.zero_grad()
        for row, gradient in zip(touched, gradients, strict=True):
            expected[row].grad = gradient
        oracle.step()
    assert_close(gather(values).cpu(), torch.stack(expected).detach())


@pytest.mark.parametrize("dtype", [torch.float16, torch.int8])
@pytest.mark.parametrize("width", [1, 37])
def test_narrow_rows_and_float32_means_read_as_their_values(device, dtype, width):
    narrow = (torch.randn(20, width) * torch.logspace(-7, 1.5, 20)[:, None]).to(device, dtype)
    means, edges = torch.randn(10, width).to(device), random_edges(20, 30, device=device)
    rows, matrix = Rows.of(narrow, means), torch.cat([narrow.float(), means])
    assert torch.equal(gather(rows), matrix)
    exact = {"rtol": 0, "atol": 0} if device == CPU else {}
    assert_close(aggregate(rows, edges), aggregate(Rows.of(matrix), edges), **exact)

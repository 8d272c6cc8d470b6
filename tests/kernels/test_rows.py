from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from quietgnn.kernels.adam import adam_step, adam_step_twin, state_width
from quietgnn.kernels.aggregate import Edges, aggregate, aggregate_twin
from quietgnn.kernels.convolve import Term, convolve, convolve_twin
from quietgnn.kernels.dropout import relu_dropout, relu_dropout_twin
from quietgnn.kernels.rows import Rows, gather, gather_twin


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def scattered(matrix):
    """The same rows, shuffled over several buffers, one of them empty."""
    order = torch.randperm(len(matrix))
    buffers = matrix[order].tensor_split([len(matrix) // 3] * 2)
    return Rows(tuple(buffer.clone() for buffer in buffers), order.argsort().int())


def random_edges(targets, sources, weighted=False, most=6):
    offsets = torch.cat([torch.zeros(1), torch.randint(most + 1, (targets,)).cumsum(0)]).int()
    weights = torch.randn(offsets[-1]) if weighted else None
    return Edges(offsets, torch.randint(sources, (offsets[-1],)).int(), weights)


@pytest.mark.parametrize("width", [1, 3, 128, 768])
@pytest.mark.parametrize("weighted", [False, True])
def test_sums_do_not_depend_on_where_rows_lie(width, weighted):
    matrix, edges = torch.randn(30, width), random_edges(20, 30, weighted)
    rows = scattered(matrix)
    assert torch.equal(gather(rows), matrix) and torch.equal(gather_twin(rows), matrix)
    assert torch.equal(aggregate(rows, edges), aggregate(Rows.of(matrix), edges))
    assert_close(aggregate(rows, edges), aggregate_twin(matrix, edges))


@pytest.mark.parametrize("position", [-1, 4])
def test_an_index_outside_the_buffers_is_caught(position):
    with pytest.raises(IndexError):
        gather(replace(Rows.of(torch.ones(4, 2)), index=torch.tensor([position]).int()))


def run_layer(function, targets=9, sources=30, width=5):
    torch.manual_seed(1)
    inputs = {
        "learned": scattered(torch.randn(sources, width)).learnable(),
        "fixed": scattered(torch.randn(sources, 3)),
    }
    shapes = [(width, 4), (3, 4), (4,), (4,)]
    wide, narrow, shift, bias = leaves = [torch.randn(s, requires_grad=True) for s in shapes]
    two_lists = [random_edges(targets, sources), random_edges(targets, sources, True)]
    terms = {
        "a": [
            Term("learned", two_lists, wide, shift),
            Term("fixed", [random_edges(targets, sources)], narrow, 2 * shift),
        ],
        "b": [Term("learned", [random_edges(5, sources, most=0)], wide)],
        "c": [Term("learned", [Edges.loops(7, bias.device)], wide)],
    }
    outputs = list(function(inputs, terms, bias).values())
    sum((out * torch.randn(out.shape)).sum() for out in outputs).backward()
    return [*outputs, inputs["learned"].gradient()], [leaf.grad for leaf in leaves]


@pytest.mark.parametrize("targets", [0, 9])
def test_convolve_equals_its_twin_with_gradients(targets):
    assert_close(run_layer(convolve, targets), run_layer(convolve_twin, targets))


def test_threads_change_no_bit_of_a_sum_or_its_gradient(threads):
    results = []
    for count in (1, 3):
        threads(count)
        results.append(run_layer(convolve, targets=20_000, sources=5_000, width=64)[0][-1])
        torch.manual_seed(2)
        results.append(aggregate(Rows.of(torch.randn(5_000, 64)), random_edges(20_000, 5_000)))
    assert_close(results[:2], results[2:], rtol=0, atol=0)


@pytest.mark.parametrize("rate", [0.0, 0.3])
def test_dropout_equals_its_twin_with_gradients(rate):
    nodes, results = torch.randperm(10_000)[:50], []
    values = torch.randn(50, 37, requires_grad=True)
    for function in (relu_dropout, relu_dropout_twin):
        out = function(values.clone(), nodes, rate, 11)
        results.append([out, *torch.autograd.grad(out.square().sum(), values)])
    assert_close(*results)


def test_dropout_masks_are_fair_independent_and_follow_the_node():
    nodes = torch.arange(20_000)
    kept = relu_dropout(torch.ones(20_000, 16), nodes, 0.3, 5)
    assert kept.mean() == pytest.approx(1, abs=0.01)
    assert (kept > 0).float().mean() == pytest.approx(0.7, abs=0.005)
    assert (kept.T.corrcoef() - torch.eye(16)).abs().max() < 0.04
    assert torch.equal(relu_dropout(torch.ones(2, 16), nodes[[9, 4]], 0.3, 5), kept[[9, 4]])


@pytest.mark.parametrize("step", [adam_step, adam_step_twin])
def test_each_row_follows_torch_adam_on_its_own_steps(step):
    start = torch.randn(12, 19)
    values, state = scattered(start), scattered(torch.zeros(12, state_width(19)))
    expected = [row.clone().requires_grad_() for row in start]
    oracle = torch.optim.Adam(expected, lr=0.05)
    for _ in range(8):
        touched, gradients = torch.randperm(12)[:5], torch.randn(5, 19)
        chosen = [replace(rows, index=rows.index[touched]) for rows in (values, state)]
        step(*chosen, Rows.of(gradients), 0.05)
        oracle.zero_grad()
        for row, gradient in zip(touched, gradients, strict=True):
            expected[row].grad = gradient
        oracle.step()
    assert_close(gather(values), torch.stack(expected).detach())


@pytest.mark.parametrize("dtype", [torch.float16, torch.int8])
@pytest.mark.parametrize("width", [1, 37])
def test_narrow_rows_read_exactly_as_their_float32_values(dtype, width):
    matrix = (torch.randn(30, width) * torch.logspace(-7, 1.5, 30)[:, None]).to(dtype)
    rows, edges = scattered(matrix), random_edges(20, 30)
    assert torch.equal(gather(rows), matrix.float()) and torch.equal(
        gather_twin(rows), matrix.float()
    )
    assert torch.equal(aggregate(rows, edges), aggregate(Rows.of(matrix.float()), edges))

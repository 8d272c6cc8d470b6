import pytest
import torch
from torch.testing import assert_close

from quietgnn.kernels.attention import attend, attend_twin, edge_dot, edge_dot_twin
from quietgnn.kernels.project import Projection, project, project_twin
from tests.kernels.test_rows import random_edges, scattered


def run_attention(dot, weigh, targets, size, spread=1):
    torch.manual_seed(0)
    edges = random_edges(targets, 30)
    queries, keys, values = leaves = [
        torch.randn(rows, 3 * size, requires_grad=True) for rows in (targets, 30, 30)
    ]
    out = weigh(spread * dot(queries, keys, edges, 3), values, edges)
    return out, torch.autograd.grad(out, leaves, torch.randn(out.shape))


@pytest.mark.parametrize("targets", [0, 20])
@pytest.mark.parametrize("size", [1, 8, 21])
def test_attention_equals_its_twin_with_gradients(targets, size):
    ours = run_attention(edge_dot, attend, targets, size)
    assert_close(
        ours, run_attention(edge_dot_twin, attend_twin, targets, size), atol=1e-4, rtol=1e-4
    )


def test_huge_scores_do_not_overflow():
    assert run_attention(edge_dot, attend, 20, 8, spread=1e6)[0].isfinite().all()


def test_threads_change_no_bit_of_attention(threads):
    results = []
    for count in (1, 3):
        threads(count)
        results.append(run_attention(edge_dot, attend, 30_000, 16))
    assert_close(*results, rtol=0, atol=0)


@pytest.mark.parametrize("picked", [0, 7, 900])
def test_project_equals_its_twin_with_gradients(picked):
    def run(function):
        torch.manual_seed(0)
        inputs = {
            "learned": scattered(torch.randn(50, 2000) / 40).learnable(),
            "narrow": scattered(torch.randint(-9, 9, (50, 3), dtype=torch.int8)),
        }
        shapes = [(2000, 4), (2000, 2), (2,), (3, 5)]
        first, second, shift, third = leaves = [torch.randn(s, requires_grad=True) for s in shapes]
        picks = torch.randint(50, (3, picked)).int()
        projections = [
            Projection("learned", picks[0], [(first, None), (second, shift)]),
            Projection("learned", picks[1], [(first, None)]),
            Projection("narrow", picks[2], [(third, None)]),
        ]
        outputs = function(inputs, projections)
        sum((out * torch.randn(out.shape)).sum() for own in outputs for out in own).backward()
        return outputs, inputs["learned"].gradient(), [leaf.grad for leaf in leaves]

    assert_close(run(project), run(project_twin), atol=1e-3, rtol=1e-4)

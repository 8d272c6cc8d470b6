import pytest
import torch
from torch.testing import assert_close

from quietgnn.kernels import attention
from quietgnn.kernels.project import Projection, project
from tests.kernels.test_rows import CPU, random_edges, scattered
from tests.support import plain
from tests.support.marks import exhaustive


def run_attention(module, targets, size, spread=1, device=CPU):
    torch.manual_seed(0)
    edges = random_edges(targets, 30, device=device)
    shapes = (targets, 3 * size), (30, 3 * size), (30, 3 * size), (targets, 3), (30, 3)
    queries, keys, values, *ends = leaves = [
        torch.randn(shape).to(device).requires_grad_() for shape in shapes
    ]
    out = module.attend(spread * module.edge_dot(queries, keys, edges, 3), values, edges)
    out = out + module.attend_additively(*ends, values, edges, 0.2)
    return out, torch.autograd.grad(out, leaves, torch.randn(out.shape).to(device))


@pytest.mark.parametrize("targets", [0, 20])
@pytest.mark.parametrize("size", [1, exhaustive(8), 21])
def test_attention_equals_plain_pytorch_with_gradients(device, targets, size):
    ours, expected = (run_attention(m, targets, size, device=device) for m in (attention, plain))
    assert_close(ours, expected, atol=1e-4, rtol=1e-4)


def test_huge_scores_do_not_overflow(device):
    ours, expected = (run_attention(m, 20, 8, 1e6, device)[0] for m in (attention, plain))
    assert_close(ours, expected)


@pytest.mark.parametrize("side", [-9, 9])
def test_a_number_that_the_softmax_cancels_gets_no_gradient_at_all(device, side):
    edges, values = random_edges(20, 30, device=device), torch.randn(30, 6).to(device)
    ends = [(side + torch.randn(n, 3)).to(device).requires_grad_() for n in (20, 30)]
    attention.attend_additively(*ends, values, edges, 0.2).square().sum().backward()
    assert not ends[0].grad.any() and ends[1].grad.any()


def test_threads_change_no_bit_of_attention(threads):
    results = []
    for count in (1, 3):
        threads(count)
        results.append(run_attention(attention, 30_000, 16))
    assert_close(*results, rtol=0, atol=0)


@pytest.mark.parametrize("picked", [0, 7, exhaustive(5000)])
def test_project_equals_plain_pytorch_with_gradients(device, picked):
    def run(function):
        torch.manual_seed(0)
        inputs = {
            "learned": scattered(torch.randn(50, 200) / 12, device).learnable(),
            "narrow": scattered(torch.randint(-9, 9, (50, 3), dtype=torch.int8), device),
        }
        first, second, shift, third = leaves = [
            torch.randn(s).to(device).requires_grad_() for s in [(200, 4), (200, 2), (2,), (3, 5)]
        ]
        picks = torch.randint(50, (3, picked)).int().to(device)
        projections = [
            Projection("learned", picks[0], [(first, None), (second, shift)]),
            Projection("learned", picks[1], [(first, None)]),
            Projection("narrow", picks[2], [(third, None)]),
        ]
        outputs = function(inputs, projections)
        parts = (out * torch.randn(out.shape).to(device) for own in outputs for out in own)
        sum(part.sum() for part in parts).backward()
        return outputs, inputs["learned"].gradient(), [leaf.grad for leaf in leaves]

    assert_close(run(project), run(plain.project), atol=1e-3, rtol=1e-4)

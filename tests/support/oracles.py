"""Runs a model and a DGL rendering of it on the same blocks, and compares them."""

import numpy as np
import torch
from torch.testing import assert_close

from quietgnn.kernels.rows import Rows
from quietgnn.sampling.native import NativeSampler
from quietgnn.sampling.topology import Topology
from quietgnn.sampling.view import View


def dgl_block(dgl, block):
    edges = {tuple(r): (e.sources.long(), e.targets()) for r, e in block.edges.items()}
    sources = {name: len(ids) for name, ids in block.sources.items()}
    targets = {name: len(ids) for name, ids in block.targets.items()}
    return dgl.create_block(edges, num_src_nodes=sources, num_dst_nodes=targets)


def for_model(model, graph, blocks):
    return [model.transform(block, View(Topology(graph))) for block in blocks]


def call(module, weights, *arguments, **options):
    """DGL's module with our weights, so that gradients reach ours."""
    return torch.func.functional_call(module, weights, arguments, options)


def assert_equals_oracle(model, graph, oracle_layer, fanout=(2, 3)):
    """`oracle_layer(layer, block, rows)` computes one of the model's layers another way."""
    torch.manual_seed(0)
    for parameter in model.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)  # Zero biases would hide mistakes.
    seeds = np.array([2, 39, *range(10, 22)])
    blocks = NativeSampler(graph).sample(seeds, fanout, 0)
    inputs = {
        name: torch.tensor(graph.features[name][ids.numpy()])
        if name in graph.features
        else torch.randn(len(ids), model.shape.embedding_dim, requires_grad=True)
        for name, ids in blocks[0].sources.items()
    }
    rows = {name: Rows.tracking(values) for name, values in inputs.items()}
    ours = model.eval()(for_model(model, graph, blocks), rows, 0)

    maps = dict(zip(model.mapped_types, model.maps, strict=True))
    hidden = {name: maps[name](x) if name in maps else x for name, x in inputs.items()}
    for depth, (layer, block) in enumerate(zip(model.layers, blocks, strict=True)):
        if depth:
            hidden = {name: x.relu() for name, x in hidden.items()}
        hidden = oracle_layer(layer, block, hidden)
    expected = hidden[graph.target.node_type]
    if model.classifier:
        expected = model.classifier(expected.relu())
    assert_close(ours, expected, rtol=1e-4, atol=1e-4)

    leaves = [*model.parameters(), *(x for x in inputs.values() if x.requires_grad)]
    direction = torch.randn_like(ours)
    gradients = [
        torch.autograd.grad(out, leaves, direction, materialize_grads=True)
        for out in (ours, expected)
    ]
    assert_close(*gradients, rtol=1e-4, atol=1e-4)

import numpy as np
import pytest
import scipy.sparse
import torch
from torch.testing import assert_close
from torch_geometric.nn import GCNConv

import quietgnn
from quietgnn.graph.disk import open_graph
from quietgnn.kernels.aggregate import aggregate
from quietgnn.kernels.rows import Rows
from quietgnn.models.gcn import GCN
from quietgnn.models.network import Shape
from quietgnn.models.rgcn import RGCN
from quietgnn.models.sage import GraphSAGE
from quietgnn.sampling.native import NativeSampler
from quietgnn.sampling.view import View
from tests.support.oracles import assert_equals_oracle, call, dgl_block, for_model


def test_rgcn_equals_dgls_relgraphconv(dgl, graph, shape):
    def oracle(layer, block, rows):
        starts = dict(zip(rows, np.cumsum([0, *map(len, rows.values())]), strict=False))
        edges = [(r, block.edges[r]) for r in layer.hop.relations]
        sources = torch.cat([e.sources + starts[r.source] for r, e in edges]).long()
        targets = torch.cat([e.targets() + starts[r.target] for r, e in edges])
        kinds = torch.cat([torch.full((len(e.sources),), i) for i, (_, e) in enumerate(edges)])
        norm = torch.cat([1 / e.offsets.diff()[e.targets()] for _, e in edges])[:, None]
        stacked = torch.cat(list(rows.values()))
        module = dgl.nn.RelGraphConv(*layer.self_weight.shape, len(edges))
        weights = {
            "linear_r.W": layer.relation_weights,
            "loop_weight": layer.self_weight,
            "h_bias": layer.bias,
        }
        flat = dgl.graph((sources, targets), num_nodes=len(stacked))
        out = call(module, weights, flat, stacked, kinds, norm)
        return {name: out[starts[name] :][: len(ids)] for name, ids in block.targets.items()}

    assert_equals_oracle(RGCN(graph, shape), graph, oracle)


def test_sage_equals_dgls_sageconv(dgl, graph, shape):
    def oracle(layer, block, rows):
        module, theirs, out = (
            dgl.nn.SAGEConv(*layer.weight.shape, "mean"),
            dgl_block(dgl, block),
            {},
        )
        for relation in block.edges:
            first = relation.target not in out  # The self term and the bias count once.
            weights = {
                "fc_neigh.weight": layer.weight.T,
                "fc_self.weight": first * layer.self_weight.T,
                "fc_self.bias": first * layer.bias,
            }
            pair = (
                rows[relation.source],
                rows[relation.target][: len(block.targets[relation.target])],
            )
            part = call(module, weights, theirs[tuple(relation)], pair)
            out[relation.target] = out.get(relation.target, 0) + part
        for name in set(block.targets) - set(out):
            out[name] = rows[name][: len(block.targets[name])] @ layer.self_weight + layer.bias
        return out

    assert_equals_oracle(GraphSAGE(graph, shape), graph, oracle)


def test_gcn_equals_dgls_graphconv_with_edge_weights(dgl, graph, shape):
    own = {r: torch.tensor(np.diff(a.indptr)) for r, a in graph.adjacency.items()}
    degrees = {
        name: sum((d for r, d in own.items() if r.target == name), torch.ones(count))
        for name, count in graph.num_nodes.items()
    }

    def oracle(layer, block, rows):
        module = dgl.nn.GraphConv(*layer.weight.shape, "none", False, False, None, True)
        theirs = dgl_block(dgl, block)
        out = {
            name: rows[name][: len(ids)] / degrees[name][ids, None] @ layer.weight + layer.bias
            for name, ids in block.targets.items()
        }
        for r in block.edges:
            part = theirs[tuple(r)]
            start, end = part.edges()
            u, v = block.sources[r.source][start], block.targets[r.target][end]
            weights = (
                own[r][v]
                / part.in_degrees()[end]
                / (degrees[r.source][u] * degrees[r.target][v]).sqrt()
            )
            pair = rows[r.source], None
            out[r.target] = out[r.target] + module(part, pair, layer.weight, edge_weight=weights)
        return out

    assert_equals_oracle(GCN(graph, shape), graph, oracle)


def test_gcn_without_sampling_is_the_textbook_formula(social):
    model = GCN(social, Shape(2, 8, 8, 0.0, 3))
    ((indptr, indices),) = social.adjacency.values()
    dense = scipy.sparse.csr_matrix((np.ones(len(indices)), indices, indptr)).toarray() + np.eye(
        100
    )
    norm = torch.tensor(dense / np.sqrt(np.outer(dense.sum(1), dense.sum(1)))).float()
    features = torch.tensor(social.features["user"])
    first, second = (layer.weight for layer in model.layers)
    blocks = for_model(model, social, NativeSampler(social).sample(np.arange(100), [-1, -1], 0))
    expected = norm @ (norm @ features @ first).relu() @ second
    assert_close(model(blocks, {"user": Rows.of(features)}, 0), expected)


def test_gcns_sampled_sum_is_unbiased(social):
    model, sampler = GCN(social, Shape(1, 8, 8, 0.0, 3)), NativeSampler(social)

    def sums(fanout, key):
        block = model.transform(
            sampler.sample(np.arange(100), [fanout], key)[0], View(sampler.topology)
        )
        return sum(aggregate(Rows.of(torch.ones(100, 1)), edges) for edges in block.edges.values())

    assert_close(sum(sums(3, key) for key in range(300)) / 300, sums(-1, 0), rtol=0.05, atol=0)


@pytest.fixture
def weighted(tmp_path):
    """A graph, its edges and their weights, and the outputs that one layer of a model gives it."""
    torch.manual_seed(0)
    edges, weights, x = torch.randint(20, (2, 70)), 3 * torch.rand(70), torch.randn(20, 4)
    edges[0, edges[0] == edges[1]] = 20  # PyG would take a self-loop for the node's own row.
    x = torch.cat([x, x[:1]])
    given = {"edge_weights": weights, "reverse": False, "work_dir": tmp_path}
    graph = open_graph(quietgnn.from_arrays(edges, x, np.arange(21) % 3, **given).path)

    def run(kind):
        model = kind(graph, Shape(1, 8, 8, 0.0, 3))
        blocks = for_model(model, graph, NativeSampler(graph).sample(np.arange(21), [-1], 0))
        return model.layers[0], model(blocks, {"node": Rows.of(x)}, 0)

    return x, edges, weights, run


def test_gcn_weighs_edges_as_pygs_does(weighted):
    x, edges, weights, run = weighted
    layer, ours = run(GCN)
    theirs = call(GCNConv(4, 3, bias=False), {"lin.weight": layer.weight.T}, x, edges, weights)
    assert_close(ours, theirs)


def test_rgcn_takes_the_weighted_mean(weighted):
    x, edges, weights, run = weighted
    layer, ours = run(RGCN)
    dense = torch.sparse_coo_tensor(edges.flip(0), weights, (21, 21)).to_dense()
    means = torch.nn.functional.normalize(dense, 1) @ x
    assert_close(ours, x @ layer.self_weight + means @ layer.relation_weights[0])

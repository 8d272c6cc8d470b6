import numpy as np
import pytest
import torch

import quietgnn
from quietgnn.kernels.rows import Rows
from quietgnn.models.hgt import HGT
from quietgnn.models.network import Shape
from quietgnn.models.rgat import RGAT
from quietgnn.sampling.native import NativeSampler
from tests.support.oracles import assert_equals_oracle, call, dgl_block, for_model


@pytest.mark.parametrize("self_term", [True, False])
def test_rgat_equals_dgls_gatconv_for_each_relation(dgl, graph, shape, self_term):
    def oracle(layer, block, rows):
        module = dgl.nn.GATConv(layer.weights.shape[1], 2, 4, allow_zero_in_degree=True, bias=False)
        theirs = dgl_block(dgl, block)
        own = {name: rows[name][: len(block.targets[name])] for name in layer.hop.targets}
        terms = {
            name: [x @ layer.self_weight if self_term else x.new_zeros(len(x), 8)]
            for name, x in own.items()
        }
        for i, r in enumerate(layer.hop.relations):
            weights = {
                "fc.weight": layer.weights[i].T,
                "attn_l": layer.source_attention[i][None],
                "attn_r": layer.target_attention[i][None],
            }
            pair = rows[r.source], rows[r.target][: len(block.targets[r.target])]
            terms[r.target].append(call(module, weights, theirs[tuple(r)], pair).flatten(1))
        join = torch.mean if self_term else torch.sum
        return {
            name: bias + join(torch.stack(terms[name]), 0)
            for name, bias in zip(layer.hop.targets, layer.biases, strict=True)
        }

    assert_equals_oracle(RGAT(graph, shape, self_term=self_term), graph, oracle)


@pytest.mark.exhaustive
@pytest.mark.parametrize(("self_term", "low", "high"), [("true", 0.9, 1), ("false", 0, 0.65)])
def test_rgat_needs_its_self_term_on_a_one_way_bipartite_graph(tmp_path, self_term, low, high):
    """A user's class shows only in that user's features, and no edge leads to a user."""
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=600)
    features = {"user": labels[:, None] + rng.normal(0, 0.3, (600, 4)), "item": np.eye(20)}
    edges = {("user", "buys", "item"): np.stack([np.arange(600), rng.integers(20, size=600)])}
    graph = quietgnn.from_arrays(
        edges, features, {"user": labels}, reverse=False, work_dir=tmp_path
    )
    options = "model=rgat", f"model.self_term={self_term}", "wandb.mode=disabled", "device=cpu"
    run = quietgnn.train(graph, *options, "train.batch_size=64", f"run_dir={tmp_path / 'run'}")
    assert low < run.summary["test_accuracy"] <= high


def test_hgt_equals_dgls_hgtconv(dgl, graph, shape):
    def oracle(layer, block, rows):
        hop = layer.hop
        counts = [len(rows[name]) for name in hop.sources]
        starts = dict(zip(hop.sources, np.cumsum([0, *counts]), strict=False))
        edges = [(r, block.edges[r]) for r in hop.relations]
        sources = torch.cat([e.sources + starts[r.source] for r, e in edges]).long()
        targets = torch.cat([e.targets() + starts[r.target] for r, e in edges])
        kinds = torch.cat([torch.full((len(e.sources),), i) for i, (_, e) in enumerate(edges)])
        types = torch.repeat_interleave(torch.tensor(counts))

        def for_all_types(own):
            return torch.cat([own, own.new_zeros(len(hop.sources) - len(own), *own.shape[1:])])

        weights = {
            "linear_k.W": layer.keys,
            "linear_v.W": layer.values,
            "linear_q.W": for_all_types(layer.queries),
            "linear_a.W": for_all_types(layer.outputs),
            "skip": for_all_types(layer.gates),
            "norm.weight": layer.norm.weight,
            "norm.bias": layer.norm.bias,
        }
        for head in range(4):
            weights[f"relation_pri.{head}"] = layer.priors[:, head]
            weights[f"relation_att.{head}.W"] = layer.relation_keys[:, head]
            weights[f"relation_msg.{head}.W"] = layer.relation_messages[:, head]
        module = dgl.nn.HGTConv(8, 2, 4, len(counts), len(edges), dropout=0, use_norm=True)
        stacked = torch.cat([rows[name] for name in hop.sources])
        flat = dgl.graph((sources, targets), num_nodes=len(stacked))
        out = call(module, weights, flat, stacked, types, kinds)
        return {name: out[starts[name] :][: len(ids)] for name, ids in block.targets.items()}

    assert_equals_oracle(HGT(graph, shape), graph, oracle)


@pytest.mark.parametrize("kind", [RGAT, HGT])
def test_no_tensor_of_edges_times_width_is_kept(social, kind):
    model = kind(social, Shape(2, 64, 64, 0.0, 3))
    blocks = for_model(model, social, NativeSampler(social).sample(np.arange(100), [-1, -1], 0))
    sizes = []
    with torch.autograd.graph.saved_tensors_hooks(
        lambda x: sizes.append(x.numel()) or x, lambda x: x
    ):
        model(blocks, {"user": Rows.of(torch.tensor(social.features["user"]))}, 0)
    assert 0 < max(sizes) < social.num_edges * 64 / 4


@pytest.mark.exhaustive
@pytest.mark.parametrize("model", ["rgat", "hgt"])
def test_attention_reaches_88_percent_on_acm(train, data_root, model):
    run = train(
        "dataset=hgb_acm",
        f"model={model}",
        "train.predict=false",
        f"train.epochs={20 if model == 'rgat' else 6}",
        dataset="as typed",
    )
    assert run["test_accuracy"] > 0.88

"""`quietgnn.Loader`, as a user's own script calls it."""

import io
import random
import re
import runpy
from contextlib import redirect_stdout
from itertools import islice
from unittest import mock

import hydra
import numpy as np
import pytest
import torch
import torch.distributed as dist
from hydra.core.config_store import ConfigStore
from torch.nn.functional import cross_entropy
from torch.testing import assert_close
from torch_geometric.nn import GraphSAGE, to_hetero

import quietgnn
from quietgnn.config import compose
from quietgnn.store.cache.striped import StripedCache
from quietgnn.store.shards import ShardStore
from tests.loader.test_formats import TypedSAGE
from tests.support.commands import FORK_RANKS, ROOT, Forked, run, torchrun
from tests.support.marks import exhaustive

EXAMPLE = ROOT / "examples/own_model.py"


def fit(loader, model, epochs, lr):
    optimizer, losses = torch.optim.SGD(model.parameters(), lr), []
    for epoch in range(epochs):
        for batch in loader.batches("train", epoch):
            data = batch.to_pyg()
            out = model(data.x_dict, data.edge_index_dict)[: len(batch.seeds)]
            loss = cross_entropy(out, batch.labels, reduction="sum") * batch.loss_scale
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            loader.step(batch)
            losses.append((loss.item(), len(batch.seeds)))
    return losses


def _trained(peers, arguments):
    with quietgnn.Loader(*arguments) as loader:
        torch.manual_seed(0)
        model = TypedSAGE(loader.metadata, loader.widths)
        if peers.size > 1:
            model = torch.nn.parallel.DistributedDataParallel(
                model, process_group=peers._group, find_unused_parameters=True
            )
        losses = fit(loader, model, 3, 0.02)
        return losses, {key: x.numpy() for key, x in loader.state_dict().items()}


@pytest.mark.parametrize(
    ("options", "batch"),
    [("cache=miss_penalty", 4), exhaustive("parallel=partitioned cache=lookahead", 9)],
)
def test_two_ranks_equal_one_at_the_same_global_batch(ranks, arguments, options, batch):
    common = "train.fanout=[2,2]", "parallel.partitioner=block"
    common = common[: 1 + ("partitioned" in options)]  # Its rank 0 has all nine seeds.
    two = ranks(2, _trained, arguments(*common, *options.split(), f"train.batch_size={batch}"))
    ((losses, rows),) = ranks(1, _trained, arguments(common[0], f"train.batch_size={2 * batch}"))
    steps = np.array([own for own, _ in two])
    assert 0 in steps[:, :, 1]
    assert steps[:, :, 0].mean(0) == pytest.approx([loss for loss, _ in losses], rel=1e-4)
    for _, own in two:
        assert_close(own, rows, rtol=1e-3, atol=1e-3)


def _erratic(peers, arguments, late):
    """Epochs out of order, cut short, and interleaved with evaluation. Batches are read last."""
    with (
        mock.patch.object(ShardStore, "fetches_ahead", lambda *_: not late),
        mock.patch.object(StripedCache, "fetches_ahead", lambda *_: not late),
        quietgnn.Loader(*arguments) as loader,
    ):
        kept, unfinished = [], loader.batches("test")
        for epoch, steps in [
            (0, 99),
            (1, 2),
            (1, 0),
            (7, 3),
            (2, 99),
            (3, 99),
            (10**7, 99),
            (0, 1),
        ]:
            for number, batch in enumerate(loader.batches("train", epoch)):
                if number == steps:
                    break
                loader.step(batch)
                kept += [batch, *islice(loader.batches("validation"), number % 2)]
            kept += islice(unfinished, 1)
        graph, moved = loader._setup.graph, loader.bytes
    for data in (batch.to_pyg() for batch in kept):
        for name, rows in graph.features.items():
            scale, offset = graph.decodings.get(name, (1, 0))
            expected = rows[data[name].n_id.numpy()].astype("f4") * scale + offset
            assert np.array_equal(data[name].x.numpy(), expected)
    return len(kept), moved["peer"]["features"] + moved["host"]["features"]


@pytest.mark.parametrize(
    ("options", "size", "late"),
    [
        ("cache=lookahead reduction=meta_32_8", 1, False),
        exhaustive("cache=heta reduction.dtype=float16 train.prefetch=0", 2, False),
        exhaustive("parallel=partitioned cache=lookahead reduction.dtype=int8", 2, False),
        exhaustive("parallel=partitioned cache=lookahead train.prefetch=3", 2, True),
        exhaustive("parallel=partitioned cache=rapid", 2, True),
        exhaustive("parallel=coded cache=rapid", 3, False),
        exhaustive("cache=striped reduction.dtype=int8", 2, False),
        exhaustive("cache=striped train.prefetch=3 wire=int4", 2, True),
    ],
)
def test_no_order_of_asking_gives_a_wrong_row(ranks, arguments, options, size, late):
    sizes = "train.batch_size=16", "cache.budget=3%", "cache.profile_epochs=1"
    counts, moved = zip(
        *ranks(size, _erratic, arguments(*options.split(), *sizes, dataset="small"), late),
        strict=True,
    )
    assert len(set(counts)) == 1 and counts[0] > 30 and min(moved) > 0


def _saved(peers, arguments, state):
    with quietgnn.Loader(*arguments) as loader:
        torch.manual_seed(0)
        if state is None:
            fit(loader, TypedSAGE(loader.metadata, loader.widths), 1, 0.02)
            loader.load_state_dict(loader.state_dict(sharded=True))
        else:
            loader.load_state_dict({key: torch.tensor(x) for key, x in state.items()})
        users = next(loader.batches("all")).to_pyg()["user"]
        state = {key: x.numpy() for key, x in loader.state_dict().items()}
        assert np.array_equal(users.x, state["user.values"][users.n_id.numpy()])
        return state


def test_learned_rows_saved_on_two_ranks_load_on_any_number(ranks, arguments):
    cached = "cache=miss_penalty", "cache.budget=100%"
    saved = ranks(2, _saved, arguments(*cached), None)[1]
    assert saved["user.state"][:, -1].max() == 2  # Steps, so they came out of the cache.
    shuffled = {key: x[::-1].copy() for key, x in saved.items()}  # As merged shards are, unsorted.
    for size, options in ((1, cached), (3, ["parallel=partitioned"])):
        np.testing.assert_equal(ranks(size, _saved, arguments(*options), shuffled)[-1], saved)


def _surroundings(peers, arguments):
    def state():
        generators = torch.get_rng_state().tolist(), np.random.get_state()[1].tolist()
        groups = (
            len(dist.distributed_c10d._world.pg_map),
            dist.is_initialized() and dist.group.WORLD,
        )
        return generators, random.getstate(), torch.get_default_dtype(), groups

    def rows():
        with quietgnn.Loader(*arguments) as loader:
            for batch in loader.batches():
                sum(x.square().sum() for x in batch.to_pyg().x_dict.values()).backward()
                loader.step(batch)
            return batch.to_pyg().x_dict, loader.state_dict()

    expected = rows()
    ConfigStore.instance().store("schema", {"theirs": 1})
    compose._bundled_trees.clear()
    torch.set_default_dtype(torch.float64)
    try:
        with hydra.initialize(version_base="1.2"):
            before = state()
            assert_close(rows(), expected, rtol=0, atol=0)
            assert state() == before and str(hydra.version.getbase()) == "1.2"
            assert hydra.compose("schema") == {"theirs": 1}
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize(
    ("options", "size"),
    [
        exhaustive("cache=miss_penalty reduction=meta reduction.dtype=int8", 1),
        ("cache=heta", 2),
        exhaustive("parallel=partitioned cache=lookahead", 2),
    ],
)
def test_it_leaves_the_callers_group_generators_dtype_and_hydra_alone(
    ranks, arguments, options, size
):
    ranks(size, _surroundings, arguments(*options.split()))


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ("parallel=partitioned parallel.pushdown=true", "only QuietGNN's own layers"),
        ("parallel=cagnet_1d", "no mini-batches"),
        ("train.sync_every=8", "exchanges no dense parameters"),
        ("ranks=2", "torchrun --nproc-per-node 2"),
        ("parallel=coded", "3 to 32 ranks"),
    ],
)
def test_what_it_cannot_serve_is_refused_with_the_reason(arguments, options, advice):
    with pytest.raises(quietgnn.QuietGNNError, match=advice):
        quietgnn.Loader(*arguments(*options.split(), dataset="directed"))


def test_a_misuse_is_named_and_changes_nothing(arguments):
    loader = quietgnn.Loader(*arguments("train.sampler=native"))
    state, batch = loader.state_dict(), next(loader.batches("test"))
    earlier, later = iter(loader.batches()), iter(loader.batches("train", 1))
    narrow = {key: x[:, :3] if x.ndim == 2 else x for key, x in state.items()}
    for misuse, cause in [
        (lambda: loader.batches("val"), "validation"),
        (lambda: loader.step(batch), "split 'train'"),
        (batch.to_pyg, "one subgraph"),
        (lambda: next(earlier), "a later epoch"),
        (lambda: loader.load_state_dict({}), "user.values"),
        (lambda: loader.load_state_dict(narrow), "model.embedding_dim=3"),
        (lambda: loader.load_state_dict({key: x[:1] for key, x in state.items()}), "'user' node 1"),
    ]:
        with pytest.raises(quietgnn.QuietGNNError, match=cause):
            misuse()
    assert_close(loader.state_dict(), state)
    next(later)
    loader.close()
    for misuse in (loader.batches, lambda: next(later)):
        with pytest.raises(quietgnn.QuietGNNError, match="closed"):
            misuse()


@pytest.mark.exhaustive
def test_loaders_share_the_group_that_one_made_and_need_no_closing(arguments, tmp_path):
    (script := tmp_path / "script.py").write_text(_OVERLAPPING)
    options = arguments("parallel=partitioned", "cache=lookahead")
    done = Forked([*torchrun(2, script, *FORK_RANKS), *options], tmp_path).finish()
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    assert done.stdout.count("[True, False]") == 2


_OVERLAPPING = """
import atexit, sys, torch, quietgnn
first, second = (quietgnn.Loader(*sys.argv[1:]) for _ in range(2))
first.close()
with torch.inference_mode():
    list(second.batches())
for batch in second.batches("train", 1):
    second.step(batch)
grouped = [torch.distributed.is_initialized()]
second.close()
print([*grouped, torch.distributed.is_initialized()], flush=True)
left_open = quietgnn.Loader(*sys.argv[1:])
list(left_open.batches())
torch.distributed.barrier()
atexit._run_exitfuncs()
"""


def figures(output):
    found = re.search(r"loss (.*), test accuracy (.*)%\n.*: (.*)", output).groups()
    return [float(own.replace(",", "")) for own in found]


def _example(peers, options):
    with mock.patch("sys.argv", ["", *options]), redirect_stdout(io.StringIO()) as output:
        runpy.run_path(str(EXAMPLE))
    return output.getvalue()


@pytest.mark.exhaustive
def test_the_example_reaches_86_percent_and_a_cache_changes_only_its_bytes(
    ranks, data_root, work_dir
):
    assert len(EXAMPLE.read_text().splitlines()) < 50
    options = f"work_dir={work_dir}", "device=cpu"
    alone = figures(ranks(1, _example, options)[0])
    plain = figures(ranks(2, _example, [*options, "parallel=partitioned"])[0])
    done = run(
        [*torchrun(2, EXAMPLE), *options, "parallel=partitioned", "cache=lookahead"], work_dir
    )
    assert done.returncode == 0, done.stderr
    cached = figures(done.stdout)
    assert cached[:2] == plain[:2] and 0 < 2 * cached[2] < plain[2]
    assert min(cached[1], alone[1]) >= 86


@pytest.mark.exhaustive
@pytest.mark.filterwarnings("ignore:The type")  # PyG dislikes the hyphens in its names.
def test_a_stock_model_reaches_90_percent_on_dblp_with_learned_venues(data_root, work_dir):
    options = f"work_dir={work_dir}", "device=cpu", "train.fanout=[10,10]"
    with quietgnn.Loader("hgb_dblp", *options) as loader:
        torch.manual_seed(0)
        model = to_hetero(GraphSAGE(-1, 32, 2, loader.num_classes, dropout=0.5), loader.metadata)
        optimizer, before = torch.optim.Adam(model.parameters(), 0.01), loader.state_dict()

        def outputs(batch):
            data = batch.to_pyg()
            return model(data.x_dict, data.edge_index_dict)["author"][: len(batch.seeds)]

        for batch in (own for epoch in range(5) for own in loader.batches("train", epoch)):
            cross_entropy(outputs(batch), batch.labels).backward()
            optimizer.step()
            optimizer.zero_grad()
            loader.step(batch)
        model.eval()
        right = torch.cat([outputs(own).argmax(1) == own.labels for own in loader.batches("test")])
        assert right.float().mean() > 0.9
        assert not torch.equal(loader.state_dict()["venue.values"], before["venue.values"])

"""The public loader's batches of edges, against the graph's own lists."""

import numpy as np
import pytest

import quietgnn
from quietgnn.graph.disk import open_graph
from quietgnn.tracking.console import Console
from tests.support.graphs import RATES, TASKS, Rated


def test_each_edge_comes_once_with_its_label_and_features(arguments, work_dir, dgl):
    edges = open_graph(Rated().prepare(work_dir, Console(False))).edge_lists[RATES]
    wanted, found = np.column_stack([*edges.pairs, edges.amounts.labels, edges.features]), []
    with quietgnn.Loader(*arguments(*TASKS["edge amounts"].split(), dataset="rated")) as loader:
        for batch in (
            own for split in ("train", "validation", "test") for own in loader.batches(split)
        ):
            data, last = batch.to_pyg(), batch.to_dgl()[-1]
            own = data[tuple(RATES)]
            ends = [data[t].n_id[i] for t, i in zip(RATES[::2], own.edge_label_index, strict=True)]
            assert [ids.tolist() for ids in ends] == batch.seeds.tolist()
            assert last.dstnodes["item"].data["_ID"][batch.pairs[1]].tolist() == ends[1].tolist()
            assert len(own.edge_weight) == own.num_edges
            found += np.column_stack([*ends, own.edge_label, batch.edge_features]).tolist()
    assert np.array(sorted(found)) == pytest.approx(np.array(sorted(wanted.tolist())))


@pytest.mark.parametrize("negatives", ["uniform", "in_batch"])
def test_each_link_has_a_negative_with_the_same_source(arguments, negatives):
    job = *TASKS["links"].split(), f"task.negatives={negatives}"
    with quietgnn.Loader(*arguments(*job, dataset="rated")) as loader:
        data = (batch := next(loader.batches("train"))).to_pyg()
        (sources, targets), labels = (
            data[tuple(RATES)].edge_label_index,
            data[tuple(RATES)].edge_label,
        )
        assert labels.tolist() == [1] * 16 + [0] * 16 and sources[:16].equal(sources[16:])
        assert (targets[:16] != targets[16:]).all()
        drawn = set(data["item"].n_id[batch.negatives].tolist())
        assert set(data["item"].n_id[targets[16:]].tolist()) <= drawn
        assert (drawn <= set(batch.seeds[1].tolist())) == (negatives == "in_batch")

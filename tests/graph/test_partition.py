import math
from typing import get_args

import numpy as np
import pytest

from quietgnn.datasets.base import load_graph
from quietgnn.datasets.synthetic import Small
from quietgnn.graph.partition import Partitioner, load_partition
from quietgnn.graph.shards import load_shard
from quietgnn.tracking.console import Console


@pytest.fixture(scope="module")
def small(work_dir):
    return load_graph(Small(name="small", scale=0.2), work_dir)


@pytest.mark.parametrize("partitioner", get_args(Partitioner))
@pytest.mark.parametrize("parts", [1, 3, 30, 100])
def test_every_node_and_row_is_in_exactly_one_part(awkward, tmp_path, partitioner, parts):
    partition = load_partition(awkward, parts, partitioner, tmp_path, Console(False))
    for name, count in awkward.num_nodes.items():
        members = [partition.members(name, part) for part in range(parts)]
        assert sorted(np.concatenate(members)) == list(range(count))
        for own in members:
            assert partition.positions[name][own].tolist() == list(range(len(own)))
    for part in range(min(parts, 3)):
        own = partition.members("text", part)
        assert np.array_equal(
            load_shard(awkward, "text", own, tmp_path), awkward.features["text"][own]
        )


@pytest.mark.parametrize("partitioner", ["metis", "random"])
@pytest.mark.parametrize("parts", [2, 7])
def test_each_type_and_the_training_nodes_are_balanced(small, work_dir, partitioner, parts):
    owners = load_partition(small, parts, partitioner, work_dir, Console(False)).owners
    for own in (*owners.values(), owners["paper"][small.split.train]):
        assert np.bincount(own).max() <= math.ceil(1.03 * len(own) / parts)


def test_metis_cuts_far_fewer_edges_than_chance(small, work_dir):
    def cut(partitioner):
        owners = load_partition(small, 4, partitioner, work_dir, Console(False)).owners
        return sum(
            (owners[r.source][a.indices] != owners[r.target].repeat(np.diff(a.indptr))).sum()
            for r, a in small.adjacency.items()
        )

    assert cut("metis") < 0.7 * cut("random")

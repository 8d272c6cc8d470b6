"""A table of pairs to predict names the graph's own nodes, and no others."""

import pandas as pd
import pytest

from quietgnn.datasets.tables.asked_ids import IndexedNodeFinder, NodeFinder
from quietgnn.datasets.tables.pairs import read_pairs
from quietgnn.datasets.targets.selection import TargetSpec, select_target
from quietgnn.tracking.console import Console
from quietgnn.tracking.csv_files import write_csv
from tests.support.tables import prepared, save

IDS = ["=a", "'=a", "-b", "-5", "aB1", "7", "Юля"]


@pytest.fixture(params=[NodeFinder, IndexedNodeFinder])
def read_back(request, tmp_path):
    edges = pd.DataFrame({"source": IDS, "target": "7"})
    graph = prepared(save(tmp_path / "g", {"edges.csv": edges}), encoding="cp1251")
    graph = select_target(graph, TargetSpec("edges", whole=True), tmp_path)
    finder = request.param(graph)

    def read(path):
        sources = read_pairs(path, graph, finder, Console())[0].pairs[0]
        return [graph.ids("node")[node] if node >= 0 else None for node in sources]

    return read


@pytest.mark.parametrize("ids", [IDS, ["=a"]])
def test_our_own_recommendations_are_read_without_their_apostrophes(tmp_path, read_back, ids):
    write_csv(pd.DataFrame({"source": ids, "target": "7", "rank": 1}), tmp_path / "pairs.csv")
    assert read_back(tmp_path / "pairs.csv") == ids


def test_the_users_own_pairs_are_read_as_they_are_in_the_graphs_encoding(tmp_path, read_back):
    pairs = pd.DataFrame({"source": IDS, "target": "7.0"})
    pairs.to_csv(tmp_path / "pairs.csv", index=False, encoding="cp1251")
    assert read_back(tmp_path / "pairs.csv") == IDS


@pytest.mark.parametrize("unknown", ["Ab1", "007"])
def test_an_unknown_id_is_not_answered_as_another(tmp_path, read_back, capsys, unknown):
    (tmp_path / "pairs.csv").write_text(f"source,target\n{unknown},7\n")
    assert read_back(tmp_path / "pairs.csv") == [None]
    assert f"such as '{unknown}', are no 'node'" in capsys.readouterr().err

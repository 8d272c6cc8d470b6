"""Graphs from edge tables alone, and from one wide table."""

import numpy as np
import pandas as pd
import pytest

import quietgnn
from quietgnn.cli import main
from quietgnn.errors import QuietGNNError
from quietgnn.graph.disk import open_graph
from tests.support.tables import EDGES, NODES, named_edges, named_labels, read, save

FILMS = pd.DataFrame(
    {
        "id": ["Heat", "Ronin", "Solo", "Up"],
        "label": ["crime", "crime", "space", "kids"],
        "director": ["Mann, Michael", "Frankenheimer", None, "Docter"],
        "actors": ["De Niro|Pacino", "Reno | De Niro", "Clarke", None],
        "minutes": [170, 122, 135, 96],
    }
)
WIDE = """
reverse: false
node_data: [{file_name: films.csv, ntype: film, merge_repeats: %s}]
edge_data:
  - {file_name: films.csv, etype: [director, made, film]}
  - {file_name: films.csv, etype: [film, with, actor], dst_id_field: actors}
"""
CAST = FILMS.assign(actors=FILMS["actors"].str.split(r" ?\| ?")).explode("actors")
FILM_EDGES = {
    "made": sorted(FILMS[["director", "id"]].dropna().itertuples(False, None)),
    "with": sorted(CAST[["id", "actors"]].dropna().itertuples(False, None)),
}


def test_one_wide_table_gives_nodes_and_relations(tmp_path):
    graph = read(tmp_path / "g", {"films.csv": FILMS, "meta.yaml": WIDE % "no"})
    assert named_edges(graph) == FILM_EDGES and graph.features["film"].shape == (4, 1)
    assert graph.num_nodes == {"film": 4, "director": 3, "actor": 4}
    links = {("director", "made", "film"): "director", ("film", "with", "actor"): "actors"}
    same = quietgnn.from_pandas({"film": FILMS}, links, reverse=False, work_dir=tmp_path)
    assert open_graph(same.path).checksums == graph.checksums


def test_repeated_rows_are_merged_on_request(tmp_path):
    with pytest.raises(QuietGNNError, match="merge_repeats: true"):
        read(tmp_path / "g", {"films.csv": CAST, "meta.yaml": WIDE % "no"})
    graph = read(tmp_path / "g", {"meta.yaml": WIDE % "yes"})
    assert named_edges(graph) == FILM_EDGES and not any("differ" in own for own in graph.warnings)
    assert named_labels(graph) == dict(zip(FILMS["id"], FILMS["label"], strict=True))
    clashing = read(tmp_path / "g", {"films.csv": CAST.assign(minutes=range(len(CAST)))})
    assert any("differ in minutes" in own for own in clashing.warnings)


def test_edge_tables_alone_are_a_graph(tmp_path):
    meta = """
node_data: [{ntype: user, label_file: fraud.csv}]
edge_data:
  - {file_name: buys.csv, etype: [user, buys, item]}
  - {file_name: knows.txt, etype: [user, knows, user]}
"""
    files = {
        "meta.yaml": meta,
        "buys.csv": "item_id,user_id\npen,10\nink,2\n",
        "knows.txt": "2 7\n7 10.0\n",
        "fraud.csv": "user,label,split\n10,yes,train\n2,no,train\n99,no,validation\n",
    }
    graph = read(tmp_path / "g", files, reverse=False)
    assert named_edges(graph) == {
        "buys": [("10", "pen"), ("2", "ink")],
        "knows": [("2", "7"), ("7", "10")],
    }
    assert named_labels(graph) == {"2": "no", "7": None, "10": "yes", "99": "no"}
    assert graph.ids("user")[graph.split.train].tolist() == ["2", "10"]


@pytest.mark.parametrize(
    ("edge", "said"),
    [("Ann,ann", "two 'node' nodes"), ("?,x", "'?' is taken")],
)
def test_an_id_that_may_be_a_slip_is_named(tmp_path, edge, said):
    files = {"edges.csv": f"u,v\n{edge}\n", "labels.csv": "id,label\nx,a\ny,b\n"}
    assert said in read(tmp_path / "g", files).warnings[0]


@pytest.mark.parametrize(
    ("edges", "said"),
    [
        ("1.2E+11,1", "a spreadsheet has rounded"),
        ("1,N/A", "ids are numbers, but for 'N/A'"),
        ("250,1\n250.0,2", "'250' and '250.0' may be one node or two"),
        ("250,250.0\n1,250.00", "may be one node or two"),
        ("ann,NULL\nbo,ann", "'NULL', which is no id"),
    ],
)
def test_an_id_that_would_make_several_nodes_one_is_refused(tmp_path, edges, said):
    with pytest.raises(QuietGNNError, match=said):
        read(tmp_path / "g", {"edges.csv": f"u,v\n{edges}\n", "labels.csv": "id,label\n1,a\n2,b"})


def test_ids_in_floats_that_have_lost_digits_are_refused(tmp_path):
    edges = pd.DataFrame({"source": [2.0**60, 1], "target": [1, 2]})
    with pytest.raises(QuietGNNError, match="floats too large"):
        quietgnn.from_pandas(None, edges, work_dir=tmp_path)


def test_among_words_nan_and_null_are_ids(tmp_path):
    edges = "u,v\nnan,void\nvoid,null\nNULL,void\nvoid,NULL\n"
    graph = read(tmp_path / "g", {"edges.csv": edges, "labels.csv": "id,label\nnan,a\nvoid,b\n"})
    assert graph.ids("node").tolist() == ["NULL", "nan", "null", "void"]


@pytest.mark.parametrize("null", ["", "\\N", "nan"])
def test_a_blank_end_in_an_edge_table_is_refused(tmp_path, null):
    with pytest.raises(QuietGNNError, match=r"line 3: v is .* no id"):
        read(tmp_path / "g", {"edges.csv": f"u,v\n0,1\n1,{null}\n", "labels.csv": NODES})


def test_a_misspelt_type_is_not_taken_for_one_without_a_table(tmp_path):
    meta = "{node_data: [{file_name: n.csv, ntype: user}], edge_data: [{file_name: e.csv, %s}]}"
    files = {"n.csv": NODES, "e.csv": EDGES, "meta.yaml": meta % "etype: [users, to, users]"}
    with pytest.raises(QuietGNNError, match="Did you mean user"):
        read(tmp_path / "g", files)


def test_frames_of_edges_and_labels_are_a_graph(tmp_path):
    edges = pd.DataFrame({"source": [5, 6], "target": [6.0, 8.0]})
    labels = pd.Series({5: "a", 8: "b"})
    graph = open_graph(quietgnn.from_pandas(None, edges, labels=labels, work_dir=tmp_path).path)
    assert named_labels(graph) == {"5": "a", "6": None, "8": "b"} and graph.num_edges == 4


def test_prepare_shows_each_column_and_each_count_under_the_users_names(tmp_path, capsys):
    rng = np.random.default_rng(0)
    columns = {f"x{n}": rng.random(30) for n in range(50)}
    people = pd.DataFrame({"id": range(30), "label": np.arange(30) % 2, "same": 1, **columns})
    meta = "{node_data: [{file_name: people.csv}], edge_data: [{file_name: follows.csv}]}"
    save(tmp_path / "g", {"people.csv": people, "follows.csv": EDGES, "meta.yaml": meta})
    assert (
        main(["prepare", "dataset=csv", f"dataset.path={tmp_path}/g", f"work_dir={tmp_path}"]) == 0
    )
    said = " ".join(capsys.readouterr().out.split())
    assert "people 30 50" in said and "people -follows-> people 2 28" in said and "_V" not in said
    assert "x48, x49" in said and "same (one value in the training rows)" in said


def test_a_type_that_no_edge_leads_into_is_warned_of(tmp_path, capsys):
    meta = WIDE.replace("director, made, film", "film, by, director") % "no"
    job = (
        "dataset=csv",
        f"dataset.path={save(tmp_path / 'g', {'films.csv': FILMS, 'meta.yaml': meta})}",
    )
    assert main(["prepare", *job, f"work_dir={tmp_path}"]) == 0
    assert "No edge leads into 'film'" in capsys.readouterr().err
    assert main(["prepare", *job, f"work_dir={tmp_path}", "dataset.reverse=true"]) == 0
    assert "No edge" not in capsys.readouterr().err

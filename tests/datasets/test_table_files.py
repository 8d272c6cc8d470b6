"""Layouts of files: without a header, in parts, with stray marks, or changing as they are read."""

import gzip
import json
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse

from quietgnn.datasets.tables import assembly
from quietgnn.errors import QuietGNNError
from tests.support.tables import EDGES, NODES, named_edges, named_labels, read

CHAIN = [("0", "1"), ("1", "2"), ("2", "3")]
BY_PLACE = """
node_data: [{file_name: nodes.csv}]
edge_data: [{file_name: edges.txt, src_id_field: %s, dst_id_field: %s, %s}]
"""


@pytest.mark.parametrize(
    ("text", "meta"),
    [
        ("0 1\n1 2\n2 3\n", None),
        ("0,1\n1,2\n2,3", None),
        ("# Edges from one to the next\n# FromNodeId\tToNodeId\n0\t1\n1\t2\n2\t3\n", None),
        ("% sym\n  0   1 .5\r\n  1 \t 2 .5 \r\n# the last\r\n\r\n  2   3 .5\r\n", None),
        ("%%MatrixMarket matrix coordinate\n9 9 3\n0 1 1\n1 2 1\n2 3 1\n", None),
        ("source target\n0 1\n1 2\n2 3\n", None),
        ('"target" "source"\n"1" "0"\n"2" "1"\n"3" "2"\n', None),
        (",source,target\n0,0,1\n1,1,2\n2,2,3\n", None),
        ("0 1\n1 2\n2 3\n", (0, 1, "")),
        ("x;1;0\nx;2;1\nx;3;2\n", (2, 1, "")),
        ("who,whom\n0,1\n1,2\n2,3\n", (0, 1, "")),
        ("0,1\n0,1\n1,2\n2,3\n", (0, 1, "header: true")),
    ],
)
def test_an_edge_list_gives_each_of_its_edges_once(tmp_path, text, meta):
    files = {"nodes.csv": NODES, "edges.txt": text} | (
        {"meta.yaml": BY_PLACE % meta} if meta else {}
    )
    assert [*named_edges(read(tmp_path / "g", files, reverse=False)).values()] == [CHAIN]


@pytest.mark.parametrize(
    "head",
    [
        "%%MatrixMarket matrix coordinate real general\n% A, B\n2 3 2\n",
        "%MatrixMarket matrix coordinate real general\n2 3 2\n",
        "% bip unweighted\n",
    ],
)
def test_rows_and_columns_that_are_numbered_apart_need_two_types(tmp_path, head):
    with pytest.raises(QuietGNNError, match="etype"):
        read(tmp_path / "g", {"edges.mtx": head + "1 1 1\n2 3 1\n", "labels.csv": "1,a\n2,b\n"})
    meta = "node_data: [{ntype: u, label_file: labels.csv}]\n"
    meta += "edge_data: [{file_name: edges.mtx, etype: [u, to, v]}]"
    graph = read(tmp_path / "g", {"meta.yaml": meta})
    assert named_edges(graph)["to"] == [("1", "1"), ("2", "3")]


def test_a_symmetric_matrix_has_both_directions_of_what_it_lists(tmp_path):
    text = "%%MatrixMarket matrix coordinate pattern symmetric\n9 9 1\n2 1\n"
    graph = read(tmp_path / "g", {"nodes.csv": NODES, "edges.mtx": text}, reverse=False)
    assert named_edges(graph)["edge"] == [("1", "2"), ("2", "1")]


def test_triples_without_a_header_are_refused_until_the_targets_are_named(tmp_path):
    text = "".join(f"{n}\t{n % 2}\t{(n + 3) % 10}\n" for n in range(10))
    with pytest.raises(QuietGNNError, match="dst_id_field: 2"):
        read(tmp_path / "g", {"nodes.csv": NODES, "edges.txt": text})
    graph = read(tmp_path / "g", {"meta.yaml": BY_PLACE % (0, 2, "")}, reverse=False)
    assert named_edges(graph)["edges"] == [(str(n), str((n + 3) % 10)) for n in range(10)]


def test_names_without_a_header_are_told_by_the_node_table(tmp_path):
    files = {"nodes.csv": "id,label\nann,a\nbo,b\ncy,a\n", "edges.txt": "ann bo\nbo cy\n"}
    edges = named_edges(read(tmp_path / "g", files, reverse=False))
    assert edges == {"edge": [("ann", "bo"), ("bo", "cy")]}


@pytest.mark.parametrize("separator", ["\t", ",", ";", ", "])
def test_quotes_that_swallow_rows_are_refused_or_taken_as_text(tmp_path, separator):
    rows = 'source,target,note\n0,1,"cut off\n1,2,ok\n2,3,disk 12"\n'.replace(",", separator)
    files = {"nodes.csv": NODES, "edges.csv": rows}
    with pytest.raises(QuietGNNError, match="line 2: a quotation mark"):
        read(tmp_path / "g", files)
    meta = (
        "{quotes: false, node_data: [{file_name: nodes.csv}], edge_data: [{file_name: edges.csv}]}"
    )
    assert named_edges(read(tmp_path / "g", {"meta.yaml": meta}, reverse=False))["edges"] == CHAIN


def test_a_text_of_several_lines_is_one_cell(tmp_path):
    edges = 'source,target,note\n0,1,"1 Main St\nNice, Alpes, France"\n1,2,"a\n\nb"\n2,3,\n'
    graph = read(tmp_path / "g", {"nodes.csv": NODES, "edges.csv": edges}, reverse=False)
    assert named_edges(graph)["edge"] == CHAIN


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("nodes.csv", "id,label,label\n0,a,a\n1,b,b\n", "two columns named 'label'"),
        ("nodes.csv", "id,label,id\n0,a,1\n1,b,0\n", "two columns named 'id'"),
        ("nodes.csv", "id,label,x,x\n0,a,1,2\n1,b,0,1\n", "two columns named 'x'"),
        ("edges.csv", "source,target,target\n0,1,2\n", "two columns named 'target'"),
        ("nodes.csv", "id,label\n0,a\nid,label\n1,b\n", "line 3: the header is repeated"),
        ("edges.csv", "0,99\n", "line 1: column 1 is '99', which is no id"),
        (
            "meta.yaml",
            "edge_data:\n- file_name: a\n  file_name: b",
            "line 3 repeats the key file_name",
        ),
        ("meta.yaml", "edge_data: []\nedge_data: []", "repeats the key edge_data"),
        ("features.json", '{"0": [1], "0": [2]}', "the key '0' twice"),
    ],
)
def test_what_is_there_twice_or_not_at_all_is_refused(tmp_path, name, text, message):
    with pytest.raises(QuietGNNError, match=message):
        read(tmp_path / "g", {"nodes.csv": NODES, "edges.csv": EDGES, name: text})


@pytest.mark.parametrize(
    ("last", "nodes", "said"),
    [
        ("Total,,60", 3, "left out"),
        ("Grand Total,,60", 3, "left out"),
        ("Average,,20\nTotal (USD),,60", 3, "left out"),
        ("Total,b,7", 4, "a node"),
        ("Mean,,20", 3, "left out"),
        ("Mean,b,7", 4, "a node"),
        ("Source: our survey,,", 4, "a node"),
    ],
)
def test_a_total_is_left_out_or_named(tmp_path, last, nodes, said):
    text = f"id,label,pay\n0,a,10\n1,b,20\n2,a,30\n{last}\n"
    graph = read(tmp_path / "g", {"nodes.csv": text, "edges.csv": EDGES})
    assert graph.num_nodes == {"node": nodes}
    assert "line 5" in graph.warnings[0] and said in graph.warnings[0]


SALES = {"a": 10, "b": 25, "c": 40, "Total Recall": 7, "e": 3, "f": 90}


@pytest.mark.parametrize(
    "rows",
    [
        ["a", "b", "c", "East Total,75", "Total Recall", "e", "f", "Grand Total,175"],
        ["Total East,75", "a", "b", "c", "Subtotal,100", "Total Recall", "e", "f"],
        ["Total,175", *SALES],
        ["a", "b", "Q1 total,35", "c", "Total Recall", "H1 total,82", "e", "f"],
    ],
)
def test_subtotals_are_left_out_wherever_they_stand(tmp_path, rows):
    text = "id,label\n" + "".join(f"{r},{SALES[r]}\n" if r in SALES else f"{r}\n" for r in rows)
    edges = {"edges.csv": "u,v\na,b\nc,e\nf,Total Recall\n"}
    for name in ("nodes.csv", "labels.csv"):
        graph = read(tmp_path / name, {name: text, **edges})
        assert dict(zip(graph.ids("node"), graph.amounts.labels, strict=True)) == SALES


def test_a_fault_below_a_subtotal_has_its_own_line(tmp_path):
    text = "id,label,pay\n0,a,1\n1,b,2\nEast Total,,3\n2,a,4\n2,b,5\n"
    with pytest.raises(QuietGNNError, match="line 6: the id '2' is repeated from line 5"):
        read(tmp_path / "g", {"nodes.csv": text, "edges.csv": EDGES})


@pytest.mark.parametrize(
    ("text", "said"),
    [(NODES + "As of May,\n", "line 12"), (NODES.replace("\n", "\nTotal,\n", 1), "line 2")],
)
def test_so_is_a_remark_below_numbers_or_a_total_on_top(tmp_path, text, said):
    (warning,) = read(tmp_path / "g", {"nodes.csv": text, "edges.csv": EDGES}).warnings
    assert f"{said}: the row" in warning and "taken as a node" in warning


def test_a_folder_of_parts_needs_no_suffix_and_files_beside_it_are_named(tmp_path):
    files = {"nodes.csv": NODES, "edges/part-0.csv": EDGES, "features.csv": "id,x\n0,1\n"}
    graph = read(tmp_path / "g", files, reverse=False)
    assert named_edges(graph)["edge"] == [("0", "1")]
    assert graph.warnings[0].startswith("Left out: features.csv.")


def test_an_accent_far_into_a_file_settles_its_encoding(tmp_path):
    rows = "".join(f"node {n},{'ab'[n % 2]}\n" for n in range(20_000))
    for encoding in ("utf-8", "cp1252", "utf-16-be"):
        files = {"nodes.csv": f"id,label\n{rows}Zoë,a\n", "edges.csv": "u,v\nZoë,node 1\n"}
        graph = read(tmp_path / encoding, {n: text.encode(encoding) for n, text in files.items()})
        assert ("Zoë", "node 1") in named_edges(graph)["edge"]


FRAME = pd.DataFrame({"id": range(10, 20), "label": list("aaaaabbbbb"), "x": np.arange(10.0) % 3})


def _parts(path):
    path.mkdir()
    (path / "_SUCCESS").touch()
    (path / ".part-0.parquet.crc").write_text("crc")
    FRAME[:4].to_parquet(path / "part-0.parquet")
    FRAME[4:].to_parquet(path / "part-1.parquet", index=False)


def _text_parts(path):
    path.mkdir()
    (path / "part-0.csv").write_text(FRAME[:4].to_csv(index=False))
    (path / "part-1.csv.gz").write_bytes(gzip.compress(FRAME[4:].to_csv(index=False).encode()))


SAVERS = {
    "parts": _parts,
    "parts in text": _text_parts,
    "partitioned by label": lambda path: FRAME.to_parquet(path, partition_cols=["label"]),
    "a range as index": lambda path: FRAME.set_index("id").to_parquet(path),
    "an index": lambda path: (
        FRAME.set_index("id").iloc[[3, 1, 2, 0, *range(4, 10)]].to_parquet(path)
    ),
    "a nameless index": lambda path: FRAME.set_index("id").rename_axis(None).to_parquet(path),
    "a nameless index in text": lambda path: FRAME.set_index("id").rename_axis(None).to_csv(path),
}


@pytest.mark.parametrize("way", SAVERS)
def test_a_frame_gives_one_graph_however_it_is_saved(tmp_path, way):
    edges = {"edges.csv": "u,v\n10,19\n"}
    clean = read(tmp_path / "clean", {"nodes.csv": FRAME, **edges})
    (tmp_path / "g").mkdir()
    SAVERS[way](tmp_path / "g/nodes.parquet")
    graph = read(tmp_path / "g", edges)
    assert graph.checksums == clean.checksums and named_labels(graph) == named_labels(clean)


def test_uuids_are_ids_as_they_are_printed(tmp_path):
    ids = [uuid.UUID(int=n * 0x0123456789ABCDEF0123456789ABCD) for n in range(4)]
    (tmp_path / "g").mkdir()
    column = pa.array([own.bytes for own in ids], pa.uuid())
    pq.write_table(pa.table({"id": column, "label": list("abab")}), tmp_path / "g/nodes.parquet")
    graph = read(tmp_path / "g", {"edges.csv": f"u,v\n{ids[3]},{ids[0]}\n"}, reverse=False)
    assert named_edges(graph)["edge"] == [(str(ids[3]), str(ids[0]))]


@pytest.mark.parametrize("column", ["id", "label", "split"])
def test_a_struct_is_refused_by_name(tmp_path, column):
    (tmp_path / "g").mkdir()
    FRAME.assign(**{column: [{"a": 1}] * 10}).to_parquet(tmp_path / "g/nodes.parquet")
    with pytest.raises(QuietGNNError, match=f"'{column}' must hold text or numbers"):
        read(tmp_path / "g", {"edges.csv": "u,v\n10,19\n"})


def test_sparks_vectors_are_features_whether_dense_or_sparse(tmp_path):
    dense = {"type": 1, "size": None, "indices": None, "values": [1.0, 2.0, 3.0]}
    sparse = {"type": 0, "size": 3, "indices": [2], "values": [5.0]}
    nodes = FRAME[["id", "label"]].assign(v=[dense, sparse] * 5, other=[{"a": 1}] * 10)
    files = {"nodes.parquet": nodes.to_parquet(), "edges.csv": "u,v\n10,19\n"}
    graph = read(tmp_path / "g", files)
    assert graph.features["node"].tolist() == [[1, 2, 3], [0, 0, 5]] * 5
    assert graph.warnings[0].startswith("'other' is left out")


@pytest.mark.parametrize(
    "row",
    [
        lambda own: np.flatnonzero(own).tolist(),
        lambda own: {str(n): 1 for n in np.flatnonzero(own)},
        lambda own: own.tolist(),
        lambda own: own.astype(float).tolist(),
    ],
)
def test_features_may_be_json(tmp_path, row):
    matrix = np.tril(np.ones((10, 6), int), -1)
    text = json.dumps({str(n): row(matrix[n]) for n in reversed(range(10))})
    graph = read(tmp_path / "g", {"nodes.csv": NODES, "edges.csv": EDGES, "features.json": text})
    assert np.array_equal(graph.features["node"], matrix)


def test_a_bag_of_words_stays_sparse_on_disk(tmp_path):
    matrix = scipy.sparse.random_array((2000, 5000), density=0.002, rng=0, dtype="f4").tocsr()
    (tmp_path / "g").mkdir()
    scipy.sparse.save_npz(tmp_path / "g/w.npz", matrix)
    meta = "node_data: [{file_name: n.csv, feature_file: w.npz}]\nedge_data: [{file_name: e.csv}]"
    nodes = pd.DataFrame({"id": np.arange(2000)[::-1], "label": np.arange(2000) % 2})
    graph = read(tmp_path / "g", {"n.csv": nodes, "e.csv": EDGES, "meta.yaml": meta})
    assert np.array_equal(graph.features["n"][:], matrix.toarray()[::-1])
    assert sum(path.stat().st_size for path in tmp_path.glob("work/graphs/*/*")) < 300_000


def test_a_file_that_changes_while_it_is_read_is_never_stored(tmp_path, monkeypatch):
    whole, write_edges = "source,target\n0,1\n1,2\n2,3\n", assembly.write_edges

    def while_rewriting(*arguments):
        (tmp_path / "g/edges.csv").write_text(whole[:-4])
        write_edges(*arguments)
        (tmp_path / "g/edges.csv").write_text(whole)

    with monkeypatch.context() as patch, pytest.raises(QuietGNNError, match="csv changed while"):
        patch.setattr(assembly, "write_edges", while_rewriting)
        read(tmp_path / "g", {"nodes.csv": NODES, "edges.csv": whole}, reverse=False)
    assert named_edges(read(tmp_path / "g", {}, reverse=False))["edge"] == CHAIN

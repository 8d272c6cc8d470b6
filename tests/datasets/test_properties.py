"""Any input gives the right graph or a `QuietGNNError`, and never another exception."""

import csv
import io
import os
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import scipy.sparse
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import quietgnn
from quietgnn.datasets.tables.id_table import IdTable
from quietgnn.errors import QuietGNNError
from quietgnn.graph.disk import open_graph
from tests.support.graphs import edge_lists
from tests.support.tables import named_edges, named_labels, read

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
many = settings(
    max_examples=int(os.getenv("QUIETGNN_EXAMPLES", 30)), suppress_health_check=list(HealthCheck)
)
AWKWARD = [
    *("", " ", "0", "1", "1.0", "007", "-1", "1,5", "1.234", "1e400", "inf", "nan", "NA", "\\N"),
    *("$3.50", "12%", "(4)", "5 kg", "2024-01-31", "01/02/2024", "31.12.9999", "0001-01-01", "now"),
    *("a", "A", "a|b", "|", "[1, 2]", "['a', 'b']", "[]", "0,1", "1 2 3 4", "a b c", "Total", "é"),
    *(
        '"',
        "a\nb",
        "\r",
        "\0",
        "#",
        "# x",
        "train",
        "test",
        "true",
        "id",
        "label",
        "東京都",
        "9" * 30,
    ),
]
CELLS = st.sampled_from(AWKWARD) | st.text(max_size=4)
TITLES = st.sampled_from(["x", "y_id", "feat", "split", "train_mask", "graph_id", "", "Label"])


@contextmanager
def scratch():
    with tempfile.TemporaryDirectory() as name:
        yield Path(name) / "graph"


def as_csv(rows, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows(rows)
    return text.getvalue()


def is_sound(graph):
    assert all(np.isfinite(rows[:]).all() for rows in graph.features.values())
    assert all(len(rows) == graph.num_nodes[name] for name, rows in graph.features.items())
    assert graph.target.labels.max() < max(2, len(graph.target.class_names))
    assert len(graph.target.labels) == graph.num_nodes[graph.target.node_type]


@many
@given(
    st.lists(st.text("abAB01 .,;|\t'\"é#-", min_size=1, max_size=5), min_size=3, max_size=9),
    st.sampled_from([",", ";", "\t", "|"]),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.randoms(use_true_random=False),
)
def test_a_sound_table_gives_the_graph_that_was_saved(names, sep, end, quoting, encoding, random):
    ids = list(dict.fromkeys(["p", "q", *filter(None, map(str.strip, names))]))
    labels = {own: ["no", "yes"][n % 2] for n, own in enumerate(ids)}
    edges = [(random.choice(ids), random.choice(ids)) for _ in range(8)]
    dialect = {"delimiter": sep, "lineterminator": end, "quoting": quoting}
    files = {
        "nodes.csv": as_csv([("id", "label"), *labels.items()], **dialect).encode(encoding),
        "edges.csv": as_csv([("source", "target"), *edges], **dialect).encode(encoding),
    }
    with scratch() as folder:
        graph = read(folder, files, reverse=False)
        assert named_labels(graph) == labels and named_edges(graph)["edge"] == sorted(edges)


@many
@given(st.lists(st.text(max_size=3), min_size=1, unique=True), st.lists(st.text(max_size=3)))
def test_the_table_of_ids_finds_what_a_list_does(ids, others):
    cells = pa.chunked_array([pa.array(["", *ids])[1:], [], others], pa.string())
    expected = [ids.index(cell) if cell in ids else -1 for cell in ids + others]
    assert IdTable(pa.array(ids)).places(cells).tolist() == expected


@st.composite
def columns(draw, rows):
    """Mostly of a few values, as real ones are."""
    pool = draw(st.lists(CELLS, min_size=1, max_size=4))
    return draw(st.lists(st.sampled_from(pool), min_size=rows, max_size=rows))


@pytest.mark.exhaustive
@many
@given(st.lists(TITLES, min_size=1, max_size=2), st.data(), st.sampled_from(",;\t"))
def test_any_cells_give_a_graph_or_a_message_and_so_does_a_later_copy(titles, data, separator):
    def files():
        labels = data.draw(st.just("ababab") | columns(6))
        cells = [data.draw(columns(6)) for _ in titles]
        rows = [("id", "label", *titles), *zip(range(6), labels, *cells, strict=True)]
        return {"nodes.csv": as_csv(rows, delimiter=separator), "edges.csv": "u,v\n0,5\n"}

    with scratch() as folder, suppress(QuietGNNError):
        is_sound(first := read(folder, files()))
        is_sound(again := read(folder, files(), fitted=first.encoding))
        assert first.input_widths(1) == again.input_widths(1)
        assert named_edges(again)["edge"] == [("0", "5"), ("5", "0")]


SOUND = {
    "meta.yaml": "node_data: [{file_name: n.csv, ntype: n, feature_file: f.json}]\nedge_data:\n"
    "- {file_name: e.txt, etype: [n, to, m]}\n- {file_name: n.csv, etype: [n, has, tag]}\n",
    "n.csv": 'id,label,x,tag\n0,a,1.5,"u|v"\n1,b,2,u\n2,a,,\n',
    "e.txt": "# edges\n0 1\n2 1\n",
    "f.json": '{"0": [1, 3], "1": [0]}',
}


@pytest.mark.exhaustive
@many
@given(
    st.sampled_from(list(SOUND)),
    st.floats(0, 1),
    st.integers(0, 12),
    st.binary(max_size=6) | (CELLS | st.sampled_from([*",;:{}[]-\t\n", "PAR1"])).map(str.encode),
)
def test_a_damaged_file_gives_a_graph_or_a_message(name, place, cut, put):
    start, data = int(place * len(SOUND[name])), SOUND[name].encode()
    with scratch() as folder, suppress(QuietGNNError):
        is_sound(read(folder, {**SOUND, name: data[:start] + put + data[start + cut :]}))


WRAPPERS = st.sampled_from([np.asarray, torch.tensor, np.ndarray.tolist])


@many
@given(st.integers(3, 9), st.integers(3, 9), st.data())
def test_sound_arrays_give_the_graph_that_was_meant(count, size, data):
    ends = data.draw(arrays.arrays("i8", (2, size), elements=st.integers(0, count - 1)))
    rows = data.draw(arrays.arrays("f4", (count, 2), elements=st.floats(-9, 9, width=32)))
    labels, train = np.arange(count) % 2, np.arange(count) >= data.draw(st.integers(1, count - 1))
    spell = st.sampled_from([np.flatnonzero, np.asarray, np.int8, np.float32, lambda m: m[:, None]])
    parts = {"train": train, data.draw(st.sampled_from(["val", "valid", "validation"])): ~train}
    with scratch() as folder:
        made = quietgnn.from_arrays(
            data.draw(WRAPPERS)(data.draw(st.sampled_from([ends, ends.T, ends.astype("f4")]))),
            data.draw(WRAPPERS | st.just(scipy.sparse.csc_array))(rows),
            data.draw(WRAPPERS)(data.draw(st.sampled_from([labels, 1.0 * labels[:, None]]))),
            split={key: data.draw(WRAPPERS)(data.draw(spell)(own)) for key, own in parts.items()},
            reverse=False,
            work_dir=folder,
        )
        graph = open_graph(made.path)
        assert [*edge_lists(graph).values()] == [sorted(zip(*ends.tolist(), strict=True))]
        assert np.array_equal(graph.features["node"], rows)
        assert np.array_equal(graph.target.labels, labels)
        assert list(map(list, graph.split[:2])) == [[*np.flatnonzero(m)] for m in (train, ~train)]


SHAPES = st.sampled_from([(), (0,), (4,), (4, 1), (4, 0), (2, 4), (4, 2), (2, 0), (4, 2, 1)])
SMALL = arrays.arrays("i8", SHAPES, elements=st.integers(-1, 4) | st.just(10**12))
ANYTHING = st.recursive(
    st.sampled_from([None, True, 4, -1, 2.5, 10**12, 10**30, "a", "a|b", b"a", {1}])
    | arrays.arrays(st.sampled_from(["?", "f2", "f8", "c8", "U2", "S2", "M8[s]"]), SHAPES)
    | SMALL
    | SMALL.map(torch.tensor)
    | SMALL.map(lambda own: torch.tensor(own).to_sparse())
    | SMALL.filter(lambda own: own.ndim == 2).map(scipy.sparse.coo_array),
    lambda inner: (
        st.lists(inner, max_size=4)
        | st.dictionaries(st.sampled_from(["node", "train", ("node", "to", "b"), 0]), inner)
    ),
    max_leaves=4,
)


@many
@given(
    st.sampled_from(["edges", "features", "labels", "split", "num_nodes"]), ANYTHING, st.booleans()
)
def test_any_argument_gives_a_graph_or_a_message(name, value, typed):
    sound = {"edges": [[0, 1, 2], [1, 2, 3]], "features": np.eye(4), "labels": [0, 1, 0, 1]}
    arguments = {**sound, name: {"train": value} if name == "split" and typed else value}
    if typed:
        keys = {
            "edges": ("node", "to", "b"),
            **dict.fromkeys(["features", "labels", "num_nodes"], "node"),
        }
        arguments = {
            key: {keys[key]: own} if key in keys else own for key, own in arguments.items()
        }
    with scratch() as folder, suppress(QuietGNNError):
        is_sound(open_graph(quietgnn.from_arrays(**arguments, work_dir=folder).path))

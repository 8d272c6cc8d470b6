"""Times of edges as people write them: their spellings, their centuries and their units."""

import numpy as np
import pandas as pd
import pytest

import quietgnn
from quietgnn.datasets.time_units import refuse_changed_unit
from quietgnn.errors import QuietGNNError
from tests.support.tables import prepared, save

RNG = np.random.default_rng(0)
DAYS = pd.Timestamp("2023-01-01") + pd.to_timedelta(RNG.integers(700, size=60), "D")
MOMENTS = DAYS + pd.to_timedelta(RNG.integers(86_400_000, size=60), "ms")
TWO_RELATIONS = """
edge_data:
  - {file_name: a.csv, etype: [n, a, m], time_field: at%s}
  - {file_name: b.csv, etype: [n, b, m], time_field: at}
"""


def seconds(moments):
    return np.asarray((moments - pd.Timestamp(0)) / pd.Timedelta(1, "s"))


def table(cells):
    return pd.DataFrame({"u": 0, "v": 1, "at": cells})


def timed(folder, cells, keys="", **settings):
    meta = f"{keys}\nedge_data: [{{file_name: e.csv, time_field: at}}]"
    return prepared(save(folder, {"e.csv": table(cells), "meta.yaml": meta}), **settings)


def times_of(graph):
    return np.concatenate([edges.times for edges in graph.edge_lists.values()])


@pytest.mark.parametrize(
    ("form", "hours_ahead"),
    [
        ("%Y-%m-%dT%H:%M:%S.%fZ", 0),
        ("%Y-%m-%d %H:%M:%S.%f UTC", 0),
        ("%Y-%m-%d %H:%M:%S,%f", 0),
        ("%d/%m/%Y %H:%M:%S.%f +0200", 2),
        ("%m/%d/%Y, %I:%M:%S.%f %p", 0),
        ("%a, %d %b %Y %H:%M:%S.%f GMT-5", -5),
        ("%d.%m.%y %H:%M:%S.%f", 0),
    ],
)
def test_a_time_keeps_its_milliseconds_and_its_zone(tmp_path, form, hours_ahead):
    expected = seconds(MOMENTS) - 3600 * hours_ahead
    found = times_of(timed(tmp_path / "g", MOMENTS.strftime(form)))
    assert found == pytest.approx(expected, abs=1e-5, rel=0)


def test_so_does_a_column_of_timestamps(tmp_path):
    made = quietgnn.from_pandas(None, table(MOMENTS), edge_times="at", work_dir=tmp_path)
    found = np.load(made.path / "list_0_times.npy")
    assert found == pytest.approx(seconds(MOMENTS), abs=1e-5, rel=0)


@pytest.mark.parametrize("form", ["%d/%m/%y", "%m/%d/%y", "%d-%m-%y", "%d.%m.%y", "%d-%b-%y"])
def test_a_year_of_two_digits_may_be_last(tmp_path, form):
    assert times_of(timed(tmp_path / "g", DAYS.strftime(form))).tolist() == seconds(DAYS).tolist()


@pytest.mark.parametrize("form", ["%y/%m/%d", "%y-%m-%d", "%y.%m.%d"])
def test_a_year_that_may_be_first_is_refused_until_it_is_said_to_be(tmp_path, form):
    with pytest.raises(QuietGNNError, match="year_first: true"):
        timed(tmp_path / "g", DAYS.strftime(form))
    told = timed(tmp_path / "g", DAYS.strftime(form), "year_first: true")
    assert times_of(told).tolist() == seconds(DAYS).tolist()


@pytest.mark.parametrize(
    "years",
    [[1962, 1975, 1999, 2005], [1962], range(1931, 2010, 3), range(2015, 2053, 3), [1998, 2031]],
    ids=str,
)
def test_a_column_settles_the_century_of_its_years_and_a_later_copy_keeps_it(tmp_path, years):
    days = pd.to_datetime([f"{year}-03-15" for year in years])
    graph = timed(tmp_path / "g", days.strftime("%d-%b-%y"))
    assert times_of(graph).tolist() == seconds(days).tolist()
    later = timed(tmp_path / "later", days[:1].strftime("%d-%b-%y"), fitted=graph.encoding)
    assert times_of(later).tolist() == seconds(days[:1]).tolist()


@pytest.mark.parametrize(("unit", "factor"), [("milliseconds", 1000), ("days", 1 / 86_400)])
def test_two_relations_in_two_units_are_refused_until_the_unit_is_named(tmp_path, unit, factor):
    files = {"a.csv": table((factor * seconds(DAYS)).round()), "b.csv": table(DAYS)}
    with pytest.raises(QuietGNNError, match="not in one unit"):
        prepared(save(tmp_path / "g", files | {"meta.yaml": TWO_RELATIONS % ""}))
    told = prepared(save(tmp_path / "g", {"meta.yaml": TWO_RELATIONS % f", time_unit: {unit}"}))
    assert times_of(told) == pytest.approx(np.tile(seconds(DAYS), 2), abs=1e-3, rel=0)


def test_steps_that_lie_far_apart_are_in_one_unit(tmp_path):
    files = {"a.csv": table([1, 2]), "b.csv": table([500, 900]), "meta.yaml": TWO_RELATIONS % ""}
    assert times_of(prepared(save(tmp_path / "g", files))).tolist() == [1, 2, 500, 900]


def test_arrays_in_two_units_are_refused(tmp_path):
    times = {("n", "a", "m"): DAYS, ("n", "b", "m"): 1000 * seconds(DAYS)}
    edges = dict.fromkeys(times, np.zeros((2, len(DAYS)), int))
    with pytest.raises(QuietGNNError, match="not in one unit"):
        quietgnn.from_arrays(edges, edge_times=times, work_dir=tmp_path)


def test_one_column_in_two_units_is_refused(tmp_path):
    with pytest.raises(QuietGNNError, match="in two units"):
        timed(tmp_path / "g", np.r_[seconds(DAYS), 1000 * seconds(DAYS)])


@pytest.mark.parametrize("factor", [1000, 1 / 1000])
def test_a_grown_graph_must_have_the_unit_of_its_run(tmp_path, factor):
    graph = timed(tmp_path / "g", 1000 * seconds(DAYS))
    cuts = np.quantile(times_of(graph), [[0.4, 0.5, 0.6]])
    (relation,) = graph.edge_lists
    refuse_changed_unit(graph, relation, cuts.tolist())
    with pytest.raises(QuietGNNError, match="in another unit"):
        refuse_changed_unit(graph, relation, (factor * cuts).tolist())

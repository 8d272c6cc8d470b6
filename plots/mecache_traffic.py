"""MeCache: our host traffic beside the authors'

GiB an epoch, fills left out. The generated graphs were fitted to the rows of DGL, which has no
cache, and to no others. On a share of a graph, the authors' figure is that share of theirs.
"""

import pandas as pd

from quietgnn.reports import Logs, cells, plot_command

COUNTED = True
THEIRS = pd.DataFrame(
    [
        ("ogbn_mag", "rgat", 2, "No cache", "Table 5, DGL", True, 141 + 167),
        ("ogbn_mag", "rgat", 4, "No cache", "Table 5, DGL", True, 141 + 123),
        ("ogbn_mag", "rgat", 1, "No cache", "Table 3, DGL", False, 351),
        ("ogbn_mag", "rgat", 2, "Heta", "Table 5, Heta", False, 18 + 28),
        ("ogbn_mag", "rgat", 4, "Heta", "Table 5, Heta", False, 27 + 20),
        ("igbh_small", "rgcn", 4, "No cache", "Table 4, DGL", True, 2033),
        ("igbh_small", "rgcn", 4, "MR", "Table 4, DGL + MR", False, 151),
        ("igbh_small", "rgcn", 4, "Heta", "Table 4, Heta", False, 129),
        ("igbh_medium", "rgcn", 4, "No cache", "Table 4, DGL", True, 4909),
        ("igbh_medium", "rgcn", 4, "MR", "Table 4, DGL + MR", False, 391),
        ("igbh_medium", "rgcn", 4, "Heta", "Table 4, Heta", False, 3571),
        ("mag240m", "rgat", 2, "No cache", "Table 5, DGL", True, 874 + 246),
        ("mag240m", "rgat", 4, "No cache", "Table 5, DGL", True, 872 + 210),
        ("mag240m", "rgat", 1, "No cache", "Table 3, DGL", False, 1139),
        ("mag240m", "rgat", 2, "Heta", "Table 5, Heta", False, 180 + 86),
        ("mag240m", "rgat", 4, "Heta", "Table 5, Heta", False, 189 + 80),
    ],
    columns=["dataset", "model", "ranks", "arm", "figure", "fitted", "theirs"],
)


def tabulate(logs: Logs) -> pd.DataFrame:
    runs = logs.runs("mecache_speed", ["No cache", "Heta", "MR"])
    runs = THEIRS.merge(runs.assign(dataset=runs["dataset.name"].str.removeprefix("synthetic_")))
    ours = 1e6 * (runs["host rows MB"] - runs["fill MB"]) / 2**30
    theirs = runs["theirs"] * runs["dataset.scale"].fillna(1)
    fitted = (runs["fitted"] & (runs["dataset"] != runs["dataset.name"])).map({True: "yes"})
    values = {"their GiB": theirs, "our GiB": ours, "ours over theirs": ours / theirs}
    keys = ["graph", "figure", "ranks", "fitted"]
    return cells(runs.assign(fitted=fitted.fillna("no")), keys, values)


if __name__ == "__main__":
    plot_command(__file__)

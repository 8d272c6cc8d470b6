"""RapidGNN: remote rows against the cache's size

The budget is a share of all feature bytes, for each rank. RapidGNN divides it between two buffers.
On demand has no cache, and is drawn at 0.
"""

import pandas as pd
from matplotlib.figure import Figure

from quietgnn.reports import Logs, cells, column, lines, plot_command


def tabulate(logs: Logs) -> pd.DataFrame:
    runs = logs.runs("rapidgnn_budgets", ["On demand", "RapidGNN", "Look-ahead (ours)", "QuietGNN"])
    share = pd.to_numeric(runs["cache.budget"].str.removesuffix("%"), "coerce")
    runs["budget %"] = share.where(runs["arm"] != "On demand", 0)
    rows = column(runs, "fetches/features/rows") + column(runs, "fetches/features/means")
    return cells(runs, ["graph", "budget %", "arm"], {"remote rows an epoch": rows}, across=None)


def draw(table: pd.DataFrame) -> Figure:
    return lines(table, "budget %", ["remote rows an epoch"], log="y")


if __name__ == "__main__":
    plot_command(__file__)

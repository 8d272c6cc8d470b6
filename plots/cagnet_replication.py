"""CAGNET: 1.5D by its replication factor

With c copies, broadcasts shrink and the all-reduce grows. Words are fewest near the square root of
the rank count.
"""

import pandas as pd
from matplotlib.figure import Figure

from quietgnn.reports import Logs, bars, cells, plot_command


def tabulate(logs: Logs) -> pd.DataFrame:
    runs = logs.runs("cagnet_speed", ["1.5D, any c"])
    values = {"MB an epoch": runs["peer MB"], "seconds an epoch": runs["seconds"]}
    return cells(runs.assign(c=runs["parallel.replication"]), ["graph", "c"], values, across="c")


def draw(table: pd.DataFrame) -> Figure:
    return bars(table, ["MB an epoch", "seconds an epoch"], names=["c"], color="1.5D")


if __name__ == "__main__":
    plot_command(__file__)

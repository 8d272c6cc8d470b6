"""Your runs, side by side

Each is named by the settings that tell it from the others. Bytes and seconds are measured, and
runs that differ only in the seed are averaged.
"""

import pandas as pd
from matplotlib.figure import Figure

from quietgnn.reports import Logs, bars, cells, column, differing, plot_command


def tabulate(logs: Logs) -> pd.DataFrame:
    runs = logs.runs(None)
    values = {
        "test accuracy %": 100 * column(runs, "result/test_accuracy"),
        "peer MB an epoch": runs["peer MB"],
        "host MB an epoch": runs["host MB"],
        "seconds an epoch": runs["seconds"],
    }
    return cells(runs.assign(run=differing(runs)), ["run"], values, "test accuracy %")


def draw(table: pd.DataFrame) -> Figure:
    return bars(table, list(table.columns[1:5]), by=[], names=["run"], color="MeCache")


if __name__ == "__main__":
    plot_command(__file__)

"""Bytes and epoch time by cache policy

Measured, as means over seeds. On CPU there is no bus, so a host cache saves no time. The runs of
experiment=cache_policies make it, or any sweep over caches.
"""

import pandas as pd
from matplotlib.figure import Figure

from quietgnn.reports import Logs, NoRunsError, bars, cells, differing, plot_command


def tabulate(logs: Logs) -> pd.DataFrame:
    runs = logs.runs(None)
    if runs["cache.name"].nunique() < 2:
        raise NoRunsError("These runs all have the same cache.")
    runs = runs.assign(setting=differing(runs, ["cache.name"]), arm=runs["cache.name"])
    return cells(
        runs,
        ["setting", "arm"],
        {
            "host MB an epoch": runs["host MB"],
            "peer MB an epoch": runs["peer MB"],
            "seconds an epoch": runs["seconds"],
        },
        "seconds an epoch",
    )


def draw(table: pd.DataFrame) -> Figure:
    return bars(table, list(table.columns[2:5]), by=["setting"])


if __name__ == "__main__":
    plot_command(__file__)

"""MeCache, Figure 8: throughput

Measured training seeds a second. On CPU a host cache relieves no bus, so only the reduction can
save time. QuietGNN adds exact costs, int8 rows and prefetching.
"""

import pandas as pd
from matplotlib.figure import Figure

from quietgnn.reports import Claim, Logs, at_least, bars, cells, plot_command, versus


def tabulate(logs: Logs) -> pd.DataFrame:
    runs = logs.runs("mecache_speed", ["No cache", "Heta", "MeCache", "QuietGNN"])
    return cells(runs, ["model", "graph", "ranks", "arm"], ["seeds a second"])


def draw(table: pd.DataFrame) -> Figure:
    return bars(table, ["seeds a second"], by=["model", "graph"], names=["ranks", "arm"])


def claims(table: pd.DataFrame) -> list[Claim]:
    setting, lacking = "1 to 4 GPUs; OM, MAG, SM, ME", table.attrs["gpu"]
    return [
        at_least(
            f"Throughput over {name}",
            theirs,
            versus(table, "seeds a second", "MeCache", arm).mean(),
            "{:.2f}x",
            setting,
            lacking,
        )
        for name, arm, theirs in (
            ("no cache (theirs: DGL)", "No cache", 3.42),
            ("Heta", "Heta", 1.87),
        )
    ]


if __name__ == "__main__":
    plot_command(__file__)

"""MeCache, Table 5: the Fusion Cache alone

R-GAT, without reduction. Host MB an epoch, fills included, and measured seconds.
"""

import pandas as pd

from quietgnn.reports import Claim, Logs, at_least, cells, plot_command, versus


def tabulate(logs: Logs) -> pd.DataFrame:
    runs = logs.runs(
        "mecache_speed",
        ["No cache", "Heta", "FC"],
        model=["rgat"],
        role=["OM", "MAG"],
        ranks=[2, 4],
    )
    return cells(runs, ["graph", "ranks", "arm"], ["host rows MB", "retrieve s", "update s"])


def claims(table: pd.DataFrame) -> list[Claim]:
    setting = "2 and 4 GPUs; OM, MAG; fills left out"
    return [
        at_least(
            f"The cache alone cuts host traffic against {name}, in its worst case",
            theirs,
            100 * (1 - versus(table, "host rows MB", "FC", arm).max()),
            "{:.0f}%",
            setting,
        )
        for name, arm, theirs in (("no cache", "No cache", 81), ("Heta", "Heta", 21))
    ]


if __name__ == "__main__":
    plot_command(__file__)

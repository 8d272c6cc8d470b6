"""Coded sampling: feature bytes

Random parts, unless only others were run. Both schemes are our reconstruction, and Designed is
conventional coding with 2 copies. Multicast counts a packet once. The wire counts it for each
receiver, so coding cannot lower that.
"""

import pandas as pd
from matplotlib.figure import Figure

from quietgnn.reports import Claim, Logs, at_least, bars, cells, column, plot_command, versus

ARMS = ["No copies", "Halo, uncoded", "Halo, coded", "Designed, uncoded", "Designed, coded"]
THEIRS = {"Cora": ("Cora", 0.406), "PubMed": ("PubMed", 0.355), "large": ("Taobao", 0.165)}


def tabulate(logs: Logs) -> pd.DataFrame:
    runs = logs.runs("coded", ARMS)
    if (random := runs["parallel.partitioner"] == "random").any():
        runs = runs[random]
    values = {
        "multicast MB an epoch": runs["multicast feature MB"],
        "wire MB an epoch": column(runs, "bytes/peer/features") / 1e6,
    }
    return cells(runs, ["role", "graph", "arm"], values)


def draw(table: pd.DataFrame) -> Figure:
    return bars(table, ["multicast MB an epoch", "wire MB an epoch"])


def claims(table: pd.DataFrame) -> list[Claim]:
    saved = (
        1
        - versus(table, "multicast MB an epoch", "Halo, coded", "Halo, uncoded")
        .groupby("role")
        .mean()
    )
    return [
        at_least(
            f"Coding saves multicast bytes over the same copies uncoded: {role}",
            theirs,
            saved.get(role, float("nan")),
            "{:.1%}",
            f"MPI simulation; {graph}",
        )
        for role, (graph, theirs) in THEIRS.items()
    ]


if __name__ == "__main__":
    plot_command(__file__)

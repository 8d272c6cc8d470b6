"""MeCache, Figure 10: ways to divide the cache

R-GCN on 2 ranks, with Meta Reduction. R, E and O are features, embeddings and optimizer state. The
right panel is modelled from the bytes, at 6 GB/s to the host and 30 GB/s between ranks.
"""

import pandas as pd
from matplotlib.figure import Figure

from quietgnn.reports import Claim, Logs, at_least, bars, cells, plot_command, versus

ARMS = [
    "MR",
    "MR + R first",
    "MR + E first",
    "MR + O first",
    "MR + EO first",
    "MeCache",
    "MR + exact costs (ours)",
]
MODELLED = "transfer ms (modelled)"


def tabulate(logs: Logs) -> pd.DataFrame:
    runs = logs.runs("mecache_allocation", ARMS)
    values = {
        "host rows MB": runs["host rows MB"],
        "retrieve + update s": runs["retrieve s"] + runs["update s"],
        MODELLED: 1000 * runs["transfer s"],
    }
    return cells(runs, ["graph", "arm"], values)


def draw(table: pd.DataFrame) -> Figure:
    return bars(table, ["host rows MB", "retrieve + update s", MODELLED], modelled=[MODELLED])


def claims(table: pd.DataFrame) -> list[Claim]:
    setting = "MAG240M, 2 GPUs, 4 GB"
    speed_up = versus(table, "retrieve + update s", "MR", "MeCache").mean()
    lead = pd.Series([versus(table, MODELLED, arm, "MeCache").mean() for arm in ARMS[1:5]]).min(
        skipna=False
    )
    return [
        at_least(
            "The cost model speeds up retrieval and update",
            2.93,
            speed_up,
            "{:.2f}x",
            setting,
            table.attrs["gpu"],
        ),
        at_least(
            "It beats the best fixed preference (ours: modelled transfer time)",
            1.38,
            lead,
            "{:.2f}x",
            setting,
        ),
    ]


if __name__ == "__main__":
    plot_command(__file__)

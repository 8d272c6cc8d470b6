"""RapidGNN: epoch time beside three baselines

The baselines are our own loop without a cache or prefetching: GraphSAGE on METIS parts, on random
parts, and GCN. QuietGNN is look-ahead with push-down, in the same budget.
"""

import pandas as pd
from matplotlib.figure import Figure

from quietgnn.reports import Claim, Logs, at_least, bars, cells, plot_command, versus

BASELINES = ["On demand", "On demand, random parts", "On demand, GCN"]
THEIRS = "4 machines; Reddit, ogbn-products, ogbn-papers100M"


def tabulate(logs: Logs) -> pd.DataFrame:
    runs = logs.runs("rapidgnn_speed", [*BASELINES, "RapidGNN", "QuietGNN"], ranks=[4])
    return cells(runs, ["graph", "arm"], {"seconds an epoch": runs["seconds"]})


def draw(table: pd.DataFrame) -> Figure:
    return bars(table, ["seconds an epoch"])


def claims(table: pd.DataFrame) -> list[Claim]:
    least = pd.Series(
        [versus(table, "seconds an epoch", arm, "RapidGNN").mean() for arm in BASELINES]
    ).min(skipna=False)
    return [
        at_least(
            "Throughput over the strongest baseline",
            2.46,
            least,
            "{:.2f}x",
            THEIRS,
            table.attrs["network"],
        )
    ]


if __name__ == "__main__":
    plot_command(__file__)

"""MeCache, Table 3: rows between host and device

R-GAT. MB an epoch over all ranks, as the ledger counts them, with the cache's fill spread over the
epochs.
"""

import pandas as pd

from quietgnn.reports import Claim, Logs, at_least, cells, plot_command, versus


def tabulate(logs: Logs) -> pd.DataFrame:
    runs = logs.runs("mecache_speed", ["No cache", "Heta", "MeCache", "QuietGNN"], model=["rgat"])
    return cells(runs, ["graph", "ranks", "arm"], ["host rows MB", "peer MB"])


def claims(table: pd.DataFrame) -> list[Claim]:
    cut = 100 * (1 - versus(table, "host rows MB", "MeCache", "No cache").max())
    return [
        at_least(
            "MeCache cuts host traffic, in its worst case",
            96.6,
            cut,
            "{:.1f}%",
            "1 to 4 GPUs; five graphs; fills left out",
        )
    ]


if __name__ == "__main__":
    plot_command(__file__)

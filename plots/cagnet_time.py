"""CAGNET: epoch time and its parts

Barriers keep communication apart from computation, and waiting is the time spent in them. QuietGNN
is sparsity-aware 1D on METIS parts, in the cheapest order.
"""

import pandas as pd
from matplotlib.figure import Figure

from quietgnn.reports import Logs, bars, cells, column, plot_command

PARTS = {
    "communication s": "communication",
    "sparse s": "sparse",
    "dense s": "dense",
    "waiting s": "wait",
}


def tabulate(logs: Logs) -> pd.DataFrame:
    runs = logs.runs("cagnet_speed", ["1D", "1.5D", "2D", "3D", "QuietGNN"])
    values = {name: column(runs, f"phases/{phase}") for name, phase in PARTS.items()}
    return cells(
        runs, ["graph", "ranks", "arm"], values | {"seconds": runs["seconds"]}, across=None
    )


def draw(table: pd.DataFrame) -> Figure:
    return bars(table, list(PARTS), names=["ranks", "arm"], stacked="seconds an epoch")


if __name__ == "__main__":
    plot_command(__file__)

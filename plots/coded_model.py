"""Coded sampling: the analytical models beside the ledger

Multicast feature bytes an epoch. The models take only how likely each rank is to need the rows of
each set of holders.
"""

import pandas as pd
from matplotlib.figure import Figure

from quietgnn.reports import RECONSTRUCTION, Claim, Logs, at_most, bars, cells, column, plot_command
from quietgnn.reports.names import partitioner_title

VALUES = {"MB": "bytes/multicast/features", "MB (modelled)": "result/coded/modelled_epoch_bytes"}


def tabulate(logs: Logs) -> pd.DataFrame:
    runs = logs.runs("coded", ["Halo, coded", "Designed, coded"])
    values = {name: column(runs, key) / 1e6 for name, key in VALUES.items()}
    return cells(runs.assign(parts=runs["parallel.partitioner"]), ["graph", "parts", "arm"], values)


def draw(table: pd.DataFrame) -> Figure:
    table = table.assign(parts=table["parts"].map(partitioner_title) + " parts")
    return bars(table, list(VALUES), names=["parts", "arm"], modelled=["MB (modelled)"])


def claims(table: pd.DataFrame) -> list[Claim]:
    gaps = (table["MB (modelled)"] / table["MB"] - 1).abs()
    error = gaps.groupby(table["parts"].rename("partitioner")).max()
    return [
        at_most(
            "The model agrees with measurement (our reading: to 10%)",
            0.1,
            error,
            "{:.1%}",
            "MPI simulation",
            incomparable=RECONSTRUCTION,
        )
    ]


if __name__ == "__main__":
    plot_command(__file__)

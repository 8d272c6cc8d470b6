"""Coded sampling: load against storage

Random parts, with coding. The halo is capped at several sizes, and the designed scheme has 1 to 3
copies.
"""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from quietgnn.reports import Claim, Logs, at_least, cells, column, lines, plot_command

ARMS = ["No copies", "Halo, coded", "Halo, capped", "Designed, coded", "Designed, any r"]


def tabulate(logs: Logs) -> pd.DataFrame:
    runs = logs.runs("coded", ARMS)
    runs = runs[runs["parallel.partitioner"] == "random"]
    multicast = column(runs, "bytes/multicast/features").where(
        runs["arm"] != "No copies", column(runs, "bytes/peer/features")
    )
    values = {
        "copies of each row": column(runs, "result/coded/copies").where(
            runs["arm"] != "No copies", 1
        ),
        "multicast MB an epoch": multicast / 1e6,
    }
    runs["size"] = column(runs, "parallel.halo_cap").fillna(column(runs, "parallel.replication"))
    runs["arm"] = (
        runs["arm"]
        .astype(str)
        .replace({"Halo, capped": "Halo, coded", "Designed, any r": "Designed, coded"})
    )
    return cells(runs, ["graph", "size", "arm"], values, across=None)


def draw(table: pd.DataFrame) -> Figure:
    return lines(table, "copies of each row", ["multicast MB an epoch"])


def claims(table: pd.DataFrame) -> list[Claim]:
    ratios = []
    for _, own in table[table["status"] == ""].sort_values("copies of each row").groupby("graph"):
        halo, designed = (
            own[own["arm"] == f"{name}, coded"].iloc[:, 3:5].to_numpy()
            for name in ("Halo", "Designed")
        )
        if len(designed) > 1:
            within = halo[(halo[:, 0] >= designed[0, 0]) & (halo[:, 0] <= designed[-1, 0])]
            ratios += list(np.interp(within[:, 0], *designed.T) / within[:, 1])
    claim = "Halo beats conventional coding at equal storage (interpolated), on average"
    return [at_least(claim, 1, pd.Series(ratios, dtype=float).mean(), "{:.2f}x", "MPI simulation")]


if __name__ == "__main__":
    plot_command(__file__)

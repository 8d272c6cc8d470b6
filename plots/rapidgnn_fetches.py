"""RapidGNN: remote rows and bytes by batch size

An epoch's mean over all ranks, fills included. A partial sum counts as a row.
"""

import pandas as pd
from matplotlib.figure import Figure

from quietgnn.reports import Claim, Logs, at_least, bars, cells, column, plot_command, versus

THEIRS = "4 machines; Reddit, ogbn-products, ogbn-papers100M"


def tabulate(logs: Logs) -> pd.DataFrame:
    runs = logs.runs("rapidgnn_batches", ["On demand", "RapidGNN", "QuietGNN"])
    rows = column(runs, "fetches/features/rows") + column(runs, "fetches/features/means")
    values = {"remote rows": rows, "feature MB": column(runs, "bytes/peer/features") / 1e6}
    return cells(runs.assign(batch=runs["train.batch_size"]), ["graph", "batch", "arm"], values)


def draw(table: pd.DataFrame) -> Figure:
    return bars(table, ["remote rows", "feature MB"], names=["batch", "arm"])


def claims(table: pd.DataFrame) -> list[Claim]:
    rows, size = (
        versus(table, own, "On demand", "RapidGNN") for own in ("remote rows", "feature MB")
    )
    return [
        at_least("Fewer remote fetches, on average", 9.70, rows.mean(), "{:.2f}x", THEIRS),
        at_least("Fewer bytes, in the worst case", 2.2, size.min(), "{:.1f}x", THEIRS),
    ]


if __name__ == "__main__":
    plot_command(__file__)

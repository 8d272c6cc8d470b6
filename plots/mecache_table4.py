"""MeCache, Table 4: Meta Reduction alone

R-GCN. The total is the epoch less its sampling. GPU memory is measured only on a GPU.
"""

import pandas as pd

from quietgnn.reports import Claim, Logs, at_least, cells, column, plot_command, versus


def tabulate(logs: Logs) -> pd.DataFrame:
    runs = logs.runs(
        "mecache_speed", ["No cache", "Heta", "MR"], model=["rgcn"], role=["SM", "ME", "LA", "MAG"]
    )
    runs = runs[runs["ranks"] == runs["ranks"].max()]
    values = {
        "GPU MB": column(runs, "result/peak_device_bytes") / 1e6,
        "feature MB": column(runs, "bytes/host/features") / 1e6,
        "train s": runs["train s"],
        "total s": runs["seconds"] - runs["sample s"],
    }
    return cells(runs, ["role", "graph", "arm"], values)


def claims(table: pd.DataFrame) -> list[Claim]:
    cut = versus(table[table["role"] != "MAG"], "feature MB", "No cache", "MR").min()
    return [
        at_least(
            "Meta Reduction alone cuts feature traffic",
            12.6,
            cut,
            "{:.1f}x",
            "4 GPUs; SM, ME, LA; level [128,8]",
        )
    ]


if __name__ == "__main__":
    plot_command(__file__)

"""MeCache, Figure 9: the traffic of embeddings and their updates

R-GCN, without reduction. FC is the Fusion Cache. Host traffic of embeddings includes the batch's
own reads. The table adds the measured time of updates.
"""

import pandas as pd
from matplotlib.figure import Figure

from quietgnn.reports import Logs, bars, cells, column, plot_command

PARTS = {
    "moments, host MB": "host/optimizer",
    "embeddings, host MB": "host/embeddings",
    "replicas, peer MB": "peer/embeddings",
}


def tabulate(logs: Logs) -> pd.DataFrame:
    runs = logs.runs(
        "mecache_speed", ["Heta", "FC"], model=["rgcn"], role=["OM", "MAG"], ranks=[2, 4]
    )
    values = {name: column(runs, f"bytes/{key}") / 1e6 for name, key in PARTS.items()}
    return cells(runs, ["graph", "ranks", "arm"], values | {"update s": runs["update s"]})


def draw(table: pd.DataFrame) -> Figure:
    return bars(table, list(PARTS), names=["ranks", "arm"], stacked="MB an epoch")


if __name__ == "__main__":
    plot_command(__file__)

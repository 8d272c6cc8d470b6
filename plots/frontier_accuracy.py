"""Bytes against accuracy, for all methods

All but SIGN train one model on 4 ranks, with about as many updates, and caches of 5%. It is an
R-GCN on WordNet, which no full-graph method can train, and else a GCN. Bytes are all that the ranks
sent each other in training, with any one-off pass. 1D is CAGNET's, in its published order. PCA +
fixed cache is MeCache's reduction and cost model, on parts. Test accuracy has its deviation over
seeds.
"""

import pandas as pd
from matplotlib.figure import Figure

from quietgnn.reports import Logs, cells, lines, plot_command, scores

ARMS = [
    "On demand",
    "PCA + fixed cache",
    "RapidGNN",
    "Halo, coded",
    "1D",
    "QuietGNN",
    "QuietGNN, PCA + int8",
    "QuietGNN, full graph",
    "QuietGNN, stored sums",
    "QuietGNN, local steps",
    "SIGN, another model",
]


def tabulate(logs: Logs) -> pd.DataFrame:
    runs = logs.runs("frontier", ARMS)
    name, accuracy = scores(runs, "result/test_accuracy")
    values = {"MB sent in training": runs["peer MB"] * runs["epochs"], name: accuracy}
    table = cells(runs, ["graph", "arm"], values, name)
    typed = table["graph"].isin(runs.loc[runs["role"] == "typed", "graph"])
    return table[~(typed & table["arm"].isin(["1D", "QuietGNN, full graph"]))]


def draw(table: pd.DataFrame) -> Figure:
    return lines(table, "MB sent in training", ["test accuracy %"], log="x")


if __name__ == "__main__":
    plot_command(__file__)

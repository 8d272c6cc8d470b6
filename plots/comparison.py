"""Your runs, side by side

Each is named by the settings that tell it from the others. The metric is the one that picked
the model. Bytes and seconds are measured, and runs that differ only in the seed are averaged.
"""

import pandas as pd
from matplotlib.figure import Figure

from quietgnn.reports import Logs, bars, cells, differing, leading_metrics, plot_command, scores


def tabulate(logs: Logs) -> pd.DataFrame:
    runs = logs.runs(None)
    values = {
        **dict(scores(runs, f"result/test_{key}") for key in leading_metrics(runs)),
        "peer MB an epoch": runs["peer MB"],
        "host MB an epoch": runs["host MB"],
        **({"disk MB an epoch": runs["disk MB"]} if runs["disk MB"].any() else {}),
        "seconds an epoch": runs["seconds"],
    }
    return cells(runs.assign(run=differing(runs)), ["run"], values, list(values))


def draw(table: pd.DataFrame) -> Figure:
    scores_and_costs = list(table.filter(regex="^(test|.* an epoch$)(?!.* deviation)"))
    return bars(table, scores_and_costs, by=[], names=["run"], color="MeCache")


if __name__ == "__main__":
    plot_command(__file__)

"""Your runs, epoch by epoch

Means over seeds. A run that was cut short is drawn up to the cut, and marked.
"""

import pandas as pd
from matplotlib.figure import Figure

from quietgnn.reports import Logs, cells, column, differing, leading_metrics, lines, plot_command


def tabulate(logs: Logs) -> pd.DataFrame:
    epochs = logs.epochs(None)
    scores = {
        f"validation {name} %": 100 * column(epochs, f"val_{key}")
        for key, name in leading_metrics(epochs).items()
    }
    named = epochs.assign(run=differing(epochs), epoch=epochs["epoch"] + 1)
    return cells(named, ["run", "epoch"], {"loss": epochs["loss"], **scores}, list(scores))


def draw(table: pd.DataFrame) -> Figure:
    return lines(table, "epoch", ["loss", *table.filter(regex="%$")], by=[], hue="run")


if __name__ == "__main__":
    plot_command(__file__)

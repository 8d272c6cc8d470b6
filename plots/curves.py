"""Your runs, epoch by epoch

Means over seeds. A run that was cut short is drawn up to the cut, and marked.
"""

import pandas as pd
from matplotlib.figure import Figure

from quietgnn.reports import Logs, cells, differing, lines, plot_command


def tabulate(logs: Logs) -> pd.DataFrame:
    epochs = logs.epochs(None)
    values = {"loss": epochs["loss"], "validation accuracy %": 100 * epochs["val_accuracy"]}
    named = epochs.assign(run=differing(epochs), epoch=epochs["epoch"] + 1)
    return cells(named, ["run", "epoch"], values, "validation accuracy %")


def draw(table: pd.DataFrame) -> Figure:
    return lines(table, "epoch", ["loss", "validation accuracy %"], by=[], hue="run")


if __name__ == "__main__":
    plot_command(__file__)

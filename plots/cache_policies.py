"""Bytes and epoch time by cache policy

Measured, as means over seeds. On CPU there is no bus, so a host cache saves no time. The runs of
experiment=cache_policies make it, or any sweep over caches.
"""

import pandas as pd
from matplotlib.figure import Figure

from quietgnn.reports import Logs, NoRunsError, bars, cells, differing, plot_command
from quietgnn.reports.labels import in_order, named_by, settings


def tabulate(logs: Logs) -> pd.DataFrame:
    runs = logs.runs(None)
    if runs["cache.name"].nunique() < 2:
        raise NoRunsError("These runs all have the same cache.")
    policy_keys = [
        key for key in settings(runs) if key.startswith("cache.") and key != "cache.budget"
    ]
    parameters = named_by(runs, (key for key in policy_keys if key != "cache.name"))
    arm = runs["cache.name"] + " " + parameters
    runs = runs.assign(setting=differing(runs, policy_keys), arm=in_order(arm.str.strip()))
    values = {
        "host MB an epoch": runs["host MB"],
        "peer MB an epoch": runs["peer MB"],
        **({"disk MB an epoch": runs["disk MB"]} if runs["disk MB"].any() else {}),
        "seconds an epoch": runs["seconds"],
    }
    return cells(runs, ["setting", "arm"], values, list(values), across=None)


def draw(table: pd.DataFrame) -> Figure:
    return bars(table, list(table.filter(regex=" an epoch$")), by=["setting"])


if __name__ == "__main__":
    plot_command(__file__)

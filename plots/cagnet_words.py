"""CAGNET: measured words beside the closed forms

Millions of 4-byte words an epoch over all ranks: activations, adjacency and gradients. The
formulas leave softmax out.
"""

import pandas as pd
from matplotlib.figure import Figure

from quietgnn.reports import (
    Claim,
    Logs,
    at_least,
    at_most,
    bars,
    cells,
    column,
    plot_command,
    versus,
)

VALUES = {"million words": "bytes/peer", "million words (formula)": "result/published_bytes"}


def tabulate(logs: Logs) -> pd.DataFrame:
    runs = logs.runs("cagnet_speed", ["1D", "1.5D", "2D", "3D"])
    values = {
        name: sum(
            column(runs, f"{prefix}/{own}") for own in ("activations", "adjacency", "gradients")
        )
        / 4e6
        for name, prefix in VALUES.items()
    }
    return cells(runs, ["graph", "ranks", "arm"], values, across=None)


def draw(table: pd.DataFrame) -> Figure:
    return bars(table, list(VALUES), names=["ranks", "arm"], modelled=list(VALUES)[1:])


def claims(table: pd.DataFrame) -> list[Claim]:
    done = table[table["status"] == ""]
    measured, formula = (done[name] for name in VALUES)
    most = done[done["ranks"] == done["ranks"].max()]
    setting = "derived from the authors' code"
    return [
        at_most(
            "Words moved equal the closed forms: the largest gap",
            0,
            (measured / formula - 1).abs().round(6).max(),
            "{:.2%}",
            setting,
        ),
        at_least(
            "2D moves fewer words than 1D, on the most ranks",
            1,
            versus(most, "million words", "1D", "2D").min(),
            "{:.2f}x",
            setting,
        ),
    ]


if __name__ == "__main__":
    plot_command(__file__)

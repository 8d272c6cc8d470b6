"""What all plot scripts share: one style, one colour for each method, one command line."""

import argparse
import sys
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Any

import matplotlib
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure

from quietgnn.errors import QuietGNNError
from quietgnn.tracking.csv_files import write_csv
from quietgnn.tracking.wandb_reader import read_epochs

_COLORS = sns.color_palette("colorblind")
_METHOD_COLORS = {
    "none": _COLORS[7],
    "miss_penalty": _COLORS[0],
    "heta": _COLORS[1],
    "degree": _COLORS[5],
    "rapid": _COLORS[3],
    "lookahead": _COLORS[2],
}


def method_palette(methods: Iterable[str]) -> dict[str, Any]:
    """A built-in method has the same colour in every figure. Others take those left over."""
    spare = [color for color in _COLORS if color not in _METHOD_COLORS.values()]
    return {name: _METHOD_COLORS.get(name, spare[i % len(spare)]) for i, name in enumerate(methods)}


def settings_label(epochs: pd.DataFrame, apart_from: Collection[str]) -> pd.Series:
    """Names each row's setting, so that only runs that differ in the seed are averaged.

    That is the dataset, the ranks, and whichever other config keys tell the runs apart.
    """
    keys = [c for c in epochs if "." in c and "/" not in c and not c.endswith("_target_")]
    keys = sorted(set(keys) - set(apart_from), key=lambda key: (not key.endswith(".name"), key))
    texts = epochs[[*keys, "device"]].map(str)
    label = epochs["dataset.name"] + ", ranks=" + epochs["ranks"].astype(str)
    for key in texts:
        if (texts[key].groupby(label).nunique() > 1).any():
            label += f"\n{key.removesuffix('.name')}=" + texts[key]
    return label + epochs["finished"].map({True: "", False: "\n(unfinished)"})


def plot_command(
    name: str,
    tabulate: Callable[[pd.DataFrame], pd.DataFrame],
    draw: Callable[[pd.DataFrame], Figure],
) -> None:
    """Read the logs in the folder on the command line, and leave the table and figure there."""
    parser = argparse.ArgumentParser(description=f"Write {name}.png, .pdf and .csv from W&B logs.")
    parser.add_argument("folder", type=Path, help="the run_dir of a sweep")
    folder = parser.parse_args().folder
    try:
        table = tabulate(read_epochs(folder))
    except QuietGNNError as error:
        sys.exit(f"Error: {error}")

    matplotlib.use("agg")
    settings = {"figure.constrained_layout.use": True, "text.parse_math": False}
    sns.set_theme(context="paper", style="whitegrid", palette="colorblind", rc=settings)
    figure = draw(table)
    write_csv(table, folder / f"{name}.csv")
    for suffix in ("png", "pdf"):
        figure.savefig(folder / f"{name}.{suffix}", dpi=200)
    print(f"Wrote {folder / name}.png, .pdf and .csv")

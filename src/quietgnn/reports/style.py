"""What all figures share: a paper's column widths, embedded fonts, and a colour for each method."""

import math
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any, Literal

import matplotlib
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from quietgnn.reports.names import counted

COLUMN_INCHES, PAGE_INCHES = 3.4, 7.0
LINE_INCHES = 0.115
"""The height of a line of text."""
SMALL_POINTS = 6
HATCHED: dict[str, Any] = {"hatch": "////", "edgecolor": "0.25", "linewidth": 0.4}
"""The look of a bar whose value is modelled, and not measured."""
THEIRS: dict[str, Any] = {
    "marker": "D",
    "markersize": 4,
    "markerfacecolor": "none",
    "markeredgecolor": "black",
    "markeredgewidth": 0.8,
    "clip_on": False,  # A value of 0 lies on the panel's edge.
    "zorder": 4,
}
"""The look of a paper's value: a hollow black diamond, which nothing else uses."""
_COLORS = sns.color_palette("colorblind")
_METHODS_BY_COLOR = {
    0: ("MeCache", "miss_penalty", "PCA + fixed cache"),
    1: ("Heta", "heta", "1D", "PCA"),
    2: ("QuietGNN", "lookahead", "Auto, int8 (ours)"),
    3: ("RapidGNN", "rapid", "3D"),
    4: ("Halo, coded", "MR", "2D"),
    5: ("degree", "FC", "Designed, coded", "QuietGNN, full graph", "On demand, GCN"),
    6: ("Halo, uncoded", "On demand, random parts"),
    7: ("No cache", "none", "On demand", "No copies", "Serial", "Plain mapping"),
    8: ("Designed, uncoded", "DGL", "DistDGL"),
    9: ("1.5D", "Look-ahead (ours)", "QuietGNN, PCA + int8"),
}
_METHOD_COLORS = {
    name: _COLORS[number] for number, names in _METHODS_BY_COLOR.items() for name in names
}
# The palette has ten colours. These are from Paul Tol's, which is colour-blind-safe too.
_METHOD_COLORS |= dict.fromkeys(("Striped", "striped"), to_rgb("#332288"))
_METHOD_COLORS["Heta, exact costs (ours)"] = to_rgb("#882255")
_METHOD_COLORS["SIGN, another model"] = to_rgb("#332288")
_METHOD_COLORS |= dict.fromkeys(("QuietGNN, stored sums", "and stored sums"), to_rgb("#882255"))
_METHOD_COLORS |= dict.fromkeys(("QuietGNN, local steps", "and local steps"), to_rgb("#999933"))
_METHOD_COLORS |= {f"cache={name}": color for name, color in _METHOD_COLORS.items()}
PARTS = [*(_COLORS[number] for number in (0, 1, 9, 7)), "white"]
"""The colours of a stacked bar."""
_PHASES = ("sample", "retrieve", "update", "train", "bus")
_LETTERS_AN_INCH = 17
_MANY_MB = 1e4
"""An axis that reaches this many MB is drawn in GB."""


def use_style() -> None:
    """Set matplotlib's global style to ours, with a backend that needs no display."""
    matplotlib.use("agg")
    settings = {
        "figure.constrained_layout.use": True,
        "text.parse_math": False,
        "pdf.fonttype": 42,  # TrueType. Publishers refuse the default, Type 3.
        "font.family": "DejaVu Sans",
        **dict.fromkeys(("font.size", "axes.labelsize", "axes.titlesize", "legend.fontsize"), 7),
        **dict.fromkeys(("xtick.labelsize", "ytick.labelsize"), 6.5),
        **dict.fromkeys(("xtick.major.pad", "ytick.major.pad"), 0),
        **dict.fromkeys(("axes.linewidth", "grid.linewidth", "hatch.linewidth"), 0.5),
        "lines.linewidth": 1,
    }
    sns.set_theme(context="paper", style="whitegrid", palette="colorblind", rc=settings)


def palette(methods: Iterable[str]) -> dict[str, Any]:
    """Return a colour for each method.

    A known method has the same colour in every figure. Others take the colours that are left.
    """
    names = list(dict.fromkeys(methods))
    taken = [_METHOD_COLORS.get(name) for name in names]
    spare = [color for color in _COLORS if color not in taken] or _COLORS
    others = [name for name in names if name not in _METHOD_COLORS]
    return {
        name: _METHOD_COLORS.get(name) or spare[others.index(name) % len(spare)] for name in names
    }


def panels(
    table: pd.DataFrame, by: Sequence[str], per_group: int, height: float
) -> tuple[Figure, list[tuple[Axes, pd.DataFrame, int]]]:
    """Make a figure with `per_group` empty panels for every group of rows that agree in `by`.

    Returns the figure, and for each panel its axes, its group's rows and its number within the
    group. One panel is as wide as a paper's column, and several as its page. `height` is a panel's,
    in inches.
    """
    groups = [table]
    if by:
        groups = [rows for _, rows in table.groupby(list(by), observed=True, sort=False)]
    count = per_group * len(groups)
    num_columns = _grid_columns(count, per_group)
    num_rows = math.ceil(count / num_columns)
    title_letters = 100 // max(2, num_columns)  # About 100 letters fit across a page.
    titles = [textwrap.fill(row_name(rows.iloc[0], by), title_letters) for rows in groups]
    height += LINE_INCHES * max(title.count("\n") for title in titles)
    figure = Figure((PAGE_INCHES if num_columns > 1 else COLUMN_INCHES, height * num_rows))
    subplots = []
    for place in range(count):
        group, number = divmod(place, per_group)
        axis = figure.add_subplot(num_rows, num_columns, place + 1, title=titles[group])
        subplots.append((axis, groups[group], number))
    return figure, subplots


def _grid_columns(count: int, per_group: int) -> int:
    """Return how many of `count` panels stand side by side. A group's panels share a row."""
    if per_group > 1:
        return per_group
    if count < 4:
        return count
    return min(count // 2, 4) if count % 4 == 0 else 3


def row_name(row: pd.Series, keys: Sequence[str]) -> str:
    """Return a label from a row's values for `keys`, such as "Cora, 2 ranks"."""

    def word(key: str, value: Any) -> str:
        if isinstance(value, str):
            return value
        return counted([value], "rank") if key == "ranks" else f"{key} = {value:,.10g}"

    words = ", ".join(word(key, row[key]) for key in keys)
    return textwrap.fill(words, 36) if len(keys) == 1 else words


def number(value: float) -> str:
    """Format a number for a figure: whole from 100 on, and else with three digits."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def fitting_unit(label: str, values: pd.DataFrame) -> tuple[str, float]:
    """Return an axis label and the factor for its values, which turn many MB into GB."""
    if "MB" in label and values.max(axis=None) >= _MANY_MB:
        return label.replace("MB", "GB"), 1e-3
    return label, 1.0


def part_colors(parts: Sequence[str]) -> list[Any]:
    """Return the colours of a stacked bar's parts. An epoch's phases keep theirs in any order."""
    words = [part.split()[0] for part in parts]
    return [PARTS[_PHASES.index(word)] for word in words] if set(words) == set(_PHASES) else PARTS


def part_keys(table: pd.DataFrame, parts: Sequence[str], modelled: Sequence[str]) -> list[Patch]:
    """Return the legend's entries for a stacked bar, without the units that its axis has."""
    return [
        Patch(
            fc=part_colors(parts)[place],
            label=" ".join(word for word in name.split() if word not in ("s", "%", "MB", "GiB")),
            **(HATCHED if name in modelled else {}),
        )
        for place, name in enumerate(parts)
        if table[name].notna().any()
    ]


def their_values(rows: pd.DataFrame, theirs: str | None) -> np.ndarray:
    """Return the column `theirs`, which has the paper's values, or NaNs if it is None."""
    return rows[theirs].to_numpy(float) if theirs else np.full(len(rows), np.nan)


def their_keys(
    table: pd.DataFrame, theirs: str | None, linestyle: Literal["", "--"] = ""
) -> list[Line2D]:
    """Return the legend's entry for the paper's values, or none if no row has one."""
    if np.isnan(their_values(table, theirs)).all():
        return []
    return [Line2D([], [], label="the paper's", color="black", linestyle=linestyle, **THEIRS)]


def text_starts(
    ends: np.ndarray, lows: np.ndarray, highs: np.ndarray, length: float, radius: float
) -> np.ndarray:
    """Return where each bar's text starts: at the bar's end, or past diamonds that are in its way.

    A bar's diamonds reach from `lows` to `highs`. `length` is the text's and `radius` a diamond's,
    both in the units of the axis.
    """
    in_the_way = (highs + radius > ends) & (lows - radius < ends + length)
    return np.where(in_the_way, highs + radius, ends)


def legend(figure: Figure, handles: Sequence[Any]) -> None:
    """Put a legend below the panels, and make the figure taller to hold it."""
    line_letters = int(figure.get_figwidth() * _LETTERS_AN_INCH)
    for handle in handles:
        handle.set_label(textwrap.fill(handle.get_label(), line_letters - 6))
    labels = [handle.get_label() for handle in handles]
    longest = max(map(len, labels), default=1)
    # A handle and its padding take the room of about 5 letters.
    num_columns = max(1, min(len(labels), line_letters // (longest + 5)))
    if labels:  # Spread the entries evenly over the rows that they need.
        num_columns = math.ceil(len(labels) / math.ceil(len(labels) / num_columns))
    text_lines = math.ceil(sum(1 + label.count("\n") for label in labels) / num_columns)
    figure.set_figheight(figure.get_figheight() + 0.1 + 0.15 * text_lines)
    spacing = {"handlelength": 1.5, "handletextpad": 0.5, "columnspacing": 1.2}
    figure.legend(
        handles=handles, loc="outside lower center", ncols=num_columns, frameon=False, **spacing
    )

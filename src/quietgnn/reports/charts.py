"""Panels of level bars and of lines. What is modelled is hatched."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from quietgnn.reports import style

_MARKERS = "os^Dv<>PX*"
_BESIDE: dict[str, Any] = {
    "textcoords": "offset points",
    "va": "center",
    "size": style.SMALL_POINTS,
}


def bars(
    table: pd.DataFrame,
    values: Sequence[str],
    by: Sequence[str] = ("graph",),
    names: Sequence[str] = ("arm",),
    stacked: str | None = None,
    modelled: Sequence[str] = (),
    color: str | None = None,
) -> Figure:
    """A bar for each row, in a panel for each of `by` and each of `values`.

    With the axis label `stacked`, the values are the parts of one bar. `color` names a method
    whose colour all bars take.
    """
    groups = [values] if stacked else [[value] for value in values]
    tallest = table.groupby(list(by), observed=True).size().max() if by else len(table)
    colors = style.palette([color] if color else table[names[-1]])
    depth = 1 + max(style.row_name(row, names).count("\n") for _, row in table.iterrows())
    height = 0.6 + max(0.16, style.LINE_INCHES * depth) * tallest
    figure, panels = style.panels(table, by, len(groups), height)
    for axis, own, number in panels:
        parts, places, left = list(groups[number]), np.arange(len(own)), np.zeros(len(own))
        label, factor = style.fitting_unit(stacked or parts[0], own[parts])
        for part, value in enumerate(parts):
            widths = factor * own[value].to_numpy(float)
            by_method = [colors[color or name] for name in own[names[-1]]]
            look = style.HATCHED if value in modelled else {"linewidth": 0}
            errors = factor * own[key] if (key := f"{value} deviation") in own else None
            fill = style.PARTS[part] if stacked else by_method
            axis.barh(places, widths, left=left, color=fill, xerr=errors, **look)
            left += np.nan_to_num(widths)
        known = own[parts].notna().any(axis=1)
        reach = left + (0 if errors is None else errors.fillna(0).to_numpy())
        for place, total, end, status, seen in zip(
            places, left, reach, own["status"], known, strict=True
        ):
            text = f"{style.number(total)} {status}" if seen else status or "not measured"
            axis.annotate(text, (end, place), (2, 0), **_BESIDE)
        axis.set_yticks(places, [style.row_name(row, names) for _, row in own.iterrows()])
        axis.tick_params(labelleft=number == 0)
        axis.set(xlim=(0, 1.33 * reach.max() or 1), ylim=(len(own) - 0.4, -0.6))
        axis.set_xlabel(textwrap.fill(label, 26))
        axis.xaxis.set_major_locator(MaxNLocator(3))
        axis.xaxis.set_major_formatter(FuncFormatter(lambda value, _: style.number(value)))
        axis.grid(False, axis="y")
        if not known.any():
            axis.set_xticks([])
    if stacked:
        style.legend(figure, style.part_keys(table, values, modelled))
    return figure


def lines(
    table: pd.DataFrame,
    x: str,
    values: Sequence[str],
    by: Sequence[str] = ("graph",),
    hue: str = "arm",
    log: str = "",
    baselines: bool = False,
) -> Figure:
    """A line for each `hue`, with its deviation if the table has one. `log` holds x, y or both.

    With `baselines`, a row that has no `x` is a level line.
    """
    colors = style.palette(table[hue])
    styles: dict[Any, dict[str, Any]] = {
        name: {
            "color": color,
            "marker": _MARKERS[n % len(_MARKERS)],
            "markersize": 4.5 - min(n, 3) / 3 if n else 6.5,  # The first shows behind an equal one.
        }
        | {"markerfacecolor": "white" if n == 0 else color}
        | {"label": str(name)}
        for n, (name, color) in enumerate(colors.items())
    }
    figure, panels = style.panels(table, by, len(values), 2.1)
    for axis, own, number in panels:
        y = values[number]
        for name, points in own.dropna(subset=[x, y]).sort_values(x).groupby(hue, observed=True):
            errors = points.get(f"{y} deviation")
            axis.errorbar(points[x], points[y], errors, capsize=2, elinewidth=0.7, **styles[name])
        for _, row in own[own[x].isna() & own[y].notna() & baselines].iterrows():
            look, spread = styles[row[hue]], np.nan_to_num(row.get(f"{y} deviation", 0))
            look.update(marker="", linestyle="--")
            axis.axhline(row[y], **look)
            axis.axhspan(row[y] - spread, row[y] + spread, color=look["color"], alpha=0.15, lw=0)
        gaps = own[own["status"] != ""].drop_duplicates([hue, "status"])
        notes = "\n".join(gaps[hue].astype(str) + ": " + gaps["status"])
        axis.text(0.98, 0.03, notes, transform=axis.transAxes, ha="right", size=6, style="italic")
        axis.set(xlabel=x, ylabel=y)
        for letter, data, ticks in (("x", own[x], axis.xaxis), ("y", own[y], axis.yaxis)):
            if letter in log and (data > 0).any():
                axis.set(**{f"{letter}scale": "log"})
                ticks.set_major_formatter(FuncFormatter(lambda value, _: style.number(value)))
                narrow = data.max() < 50 * data[data > 0].min()
                ticks.set_major_locator(LogLocator(subs=(1, 2, 5) if narrow else (1,)))
                ticks.set_minor_formatter(NullFormatter())
            elif (data.dropna() % 1 == 0).all():
                ticks.set_major_locator(MaxNLocator(6, integer=True))
            if letter not in log and data.max() >= 1000:
                ticks.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
    style.legend(figure, [Line2D([], [], **look) for look in styles.values()])
    return figure

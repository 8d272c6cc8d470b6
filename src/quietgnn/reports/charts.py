"""Panels of horizontal bars and of lines. What is modelled is hatched."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from quietgnn.reports import style

_MARKERS = "os^pv<>PX*h"
"""The markers of our lines. Diamonds are left to the papers' values."""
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
    theirs: str | Mapping[str, str | tuple[str, str]] | None = None,
) -> Figure:
    """Draw a horizontal bar for each row of the table.

    Args:
        table: The rows from `cells`.
        values: The columns to draw, each in a panel of its own unless they are stacked.
        by: The columns whose values each get their own panels.
        names: The columns that label a bar. The last one picks its colour.
        stacked: An axis label. If it is given, the values are the parts of one bar.
        modelled: The values that are hatched.
        color: A method whose colour all bars take.
        theirs: The column with the paper's figure for the first value, or for a stack's total.
            A mapping gives it for each value: a column, or two with the ends of a range.
    """
    their_columns = {values[0]: theirs} if isinstance(theirs, str) else theirs or {}
    panel_values = [values] if stacked else [[value] for value in values]
    most_bars = table.groupby(list(by), observed=True).size().max() if by else len(table)
    colors = style.palette([color] if color else table[names[-1]])
    label_lines = 1 + max(style.row_name(row, names).count("\n") for _, row in table.iterrows())
    bar_inches = max(0.16, style.LINE_INCHES * label_lines)
    height = 0.6 + bar_inches * most_bars  # The title and the x axis take 0.6 inches.
    figure, panels = style.panels(table, by, len(panel_values), height)
    their_keys: list[Line2D] = []
    for axis, rows, number in panels:
        parts = list(panel_values[number])
        places = np.arange(len(rows))
        paper = their_columns.get(parts[0])
        least, most = paper if isinstance(paper, tuple) else (paper, paper)
        lows, highs = style.their_values(rows, least), style.their_values(rows, most)
        their_keys = their_keys or style.their_keys(rows, most)
        label, factor = style.fitting_unit(stacked or parts[0], rows[parts].assign(paper=highs))
        method_colors = [colors[color or name] for name in rows[names[-1]]]
        totals = np.zeros(len(rows))
        for part_number, part in enumerate(parts):
            widths = factor * rows[part].to_numpy(float)
            look = style.HATCHED if part in modelled else {"linewidth": 0}
            deviation = f"{part} deviation"
            errors = factor * rows[deviation] if deviation in rows else None
            fill = style.part_colors(parts)[part_number] if stacked else method_colors
            axis.barh(places, widths, left=totals, color=fill, xerr=errors, **look)
            totals += np.nan_to_num(widths)
        measured = rows[parts].notna().any(axis=1)
        ends = totals + (0 if errors is None else errors.fillna(0).to_numpy())
        lows, highs = factor * lows, factor * highs
        axis.plot(highs, places, linestyle="", **style.THEIRS)
        if least != most:
            axis.plot(lows, places, linestyle="", **style.THEIRS)
            axis.hlines(places, lows, highs, color="black", linewidth=0.6, zorder=3)
        # The last quarter of the width is left for the annotations.
        width = 1.33 * np.fmax(ends, highs).max() or 1
        starts = style.text_starts(ends, lows, highs, length=0.15 * width, radius=0.02 * width)
        if least != most:  # Beyond a whole range, a bar's total would seem to be the range's end.
            starts = np.where(starts == ends, ends, 0)
        _annotate_bars(axis, totals, starts, rows["status"], measured)
        axis.set_yticks(places, [style.row_name(row, names) for _, row in rows.iterrows()])
        axis.tick_params(labelleft=number == 0)
        axis.set(xlim=(0, width), ylim=(len(rows) - 0.4, -0.6))
        axis.set_xlabel(textwrap.fill(label, 26))
        axis.xaxis.set_major_locator(MaxNLocator(3))
        axis.xaxis.set_major_formatter(FuncFormatter(lambda value, _: style.number(value)))
        axis.grid(False, axis="y")
        if not measured.any() and np.isnan(highs).all():
            axis.set_xticks([])
    part_keys = style.part_keys(table, values, modelled) if stacked else []
    handles = [*part_keys, *their_keys]
    if stacked or handles:
        style.legend(figure, handles)
    return figure


def _annotate_bars(
    axis: Axes, totals: np.ndarray, starts: np.ndarray, statuses: pd.Series, measured: pd.Series
) -> None:
    """Write each bar's total and status from `starts` on, which keep clear of other marks."""
    for place, (total, start, status, is_measured) in enumerate(
        zip(totals, starts, statuses, measured, strict=True)
    ):
        text = f"{style.number(total)} {status}" if is_measured else (status or "not measured")
        axis.annotate(text, (start, place), (2, 0), **_BESIDE)


def lines(
    table: pd.DataFrame,
    x: str,
    values: Sequence[str],
    by: Sequence[str] = ("graph",),
    hue: str = "arm",
    log: str = "",
    baselines: bool = False,
    theirs: str | None = None,
) -> Figure:
    """Draw lines through the table's rows, with error bars if the table has deviations.

    Args:
        table: The rows from `cells`.
        x: The column on the x axis.
        values: The columns on the y axis, each in a panel of its own.
        by: The columns whose values each get their own panels.
        hue: The column whose values each get a line.
        log: The axes that are logarithmic: "x", "y" or "xy".
        baselines: Whether a row that has no `x` is drawn as a horizontal line.
        theirs: The column with the paper's figure for the first value. It is drawn as a dashed line
            for each hue, and may have rows in which we have no value.
    """
    colors = style.palette(table[hue])
    looks = {
        name: _line_look(number, str(name), color)
        for number, (name, color) in enumerate(colors.items())
    }
    figure, panels = style.panels(table, by, len(values), height=2.1)
    for axis, rows, number in panels:
        y = values[number]
        for name, points in rows.dropna(subset=[x, y]).sort_values(x).groupby(hue, observed=True):
            errors = points.get(f"{y} deviation")
            axis.errorbar(points[x], points[y], errors, capsize=2, elinewidth=0.7, **looks[name])
        paper = rows.assign(paper=style.their_values(rows, theirs if number == 0 else None))
        paper = paper.dropna(subset=[x, "paper"]).sort_values(x)
        for name, points in paper.groupby(hue, observed=True):
            axis.plot(points[x], points["paper"], "--", color=colors[name], **style.THEIRS)
        if baselines:
            for _, row in rows[rows[x].isna() & rows[y].notna()].iterrows():
                look = looks[row[hue]]
                look.update(marker="", linestyle="--")  # In place, so that the legend follows.
                _draw_baseline(axis, row[y], np.nan_to_num(row.get(f"{y} deviation", 0)), look)
        unfinished = rows[rows["status"] != ""].drop_duplicates([hue, "status"])
        notes = "\n".join(unfinished[hue].astype(str) + ": " + unfinished["status"])
        axis.text(0.98, 0.03, notes, transform=axis.transAxes, ha="right", size=6, style="italic")
        axis.set(xlabel=x, ylabel=y)
        _set_scale(axis, "x", rows[x], logarithmic="x" in log)
        _set_scale(
            axis, "y", pd.Series([*rows[y], *paper["paper"]], dtype=float), logarithmic="y" in log
        )
    handles = [Line2D([], [], **look) for look in looks.values()]
    style.legend(figure, [*handles, *style.their_keys(table, theirs, linestyle="--")])
    return figure


def _line_look(number: int, label: str, color: Any) -> dict[str, Any]:
    """Return the style of a figure's line.

    The first line's markers are large and hollow, so that they show behind those of an equal line.
    """
    is_first = number == 0
    return {
        "color": color,
        "marker": _MARKERS[number % len(_MARKERS)],
        "markersize": 6.5 if is_first else 4.5 - min(number, 3) / 3,
        "markerfacecolor": "white" if is_first else color,
        "label": label,
    }


def _draw_baseline(axis: Axes, level: float, deviation: float, look: dict[str, Any]) -> None:
    """Draw a horizontal line, in a pale band that shows its deviation."""
    axis.axhline(level, **look)
    axis.axhspan(level - deviation, level + deviation, color=look["color"], alpha=0.15, lw=0)


def _set_scale(axis: Axes, letter: str, data: pd.Series, logarithmic: bool) -> None:
    """Choose the scale and the ticks of the x or y axis, to suit its data."""
    ticks = axis.xaxis if letter == "x" else axis.yaxis
    if logarithmic and (data > 0).any():
        axis.set(**{f"{letter}scale": "log"})
        ticks.set_major_formatter(FuncFormatter(lambda value, _: style.number(value)))
        narrow = data.max() < 50 * data[data > 0].min()  # Powers of ten alone would be too few.
        ticks.set_major_locator(LogLocator(subs=(1, 2, 5) if narrow else (1,)))
        ticks.set_minor_formatter(NullFormatter())
    elif (data.dropna() % 1 == 0).all():
        ticks.set_major_locator(MaxNLocator(6, integer=True))
    if not logarithmic and data.max() >= 1000:
        ticks.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))

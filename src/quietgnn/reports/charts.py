"""Panels of bars and of lines, in one style. What is modelled is hatched."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

_COLORS = sns.color_palette("colorblind")
_BY_COLOR = {
    0: ("MeCache", "miss_penalty"),
    1: ("Heta", "heta", "1D", "PCA"),
    2: ("QuietGNN", "lookahead", "Auto, int8 (ours)"),
    3: ("RapidGNN", "rapid", "3D"),
    4: ("Halo, coded", "MR", "2D"),
    5: ("degree", "FC", "Designed, coded", "QuietGNN, full graph", "On demand, GCN"),
    6: ("Halo, uncoded", "On demand, random parts"),
    7: ("No cache", "none", "On demand", "No copies", "Serial"),
    8: ("Designed, uncoded",),
    9: ("1.5D", "Look-ahead (ours)", "QuietGNN, PCA + int8"),
}
_METHODS = {name: _COLORS[number] for number, names in _BY_COLOR.items() for name in names}
_METHODS |= {f"cache={name}": color for name, color in _METHODS.items()}
_PARTS = [*(_COLORS[number] for number in (0, 1, 9, 7)), "white"]
_MARKERS = "os^Dv<>PX*"
_COLUMNS = 3


def use_style() -> None:
    matplotlib.use("agg")
    settings = {"figure.constrained_layout.use": True, "text.parse_math": False}
    sns.set_theme(context="paper", style="whitegrid", palette="colorblind", rc=settings)


def palette(methods: Iterable[str]) -> dict[str, Any]:
    """A method has the same colour in every figure. Others take those that are left."""
    names = list(dict.fromkeys(methods))
    spare = [color for color in _COLORS if color not in map(_METHODS.get, names)] or _COLORS
    others = [name for name in names if name not in _METHODS]
    return {n: _METHODS.get(n) or spare[others.index(n) % len(spare)] for n in names}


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
    colors = palette(table[names[-1]])
    depth = 1 + max(_name(row, names).count("\n") for _, row in table.iterrows())
    figure, panels = _panels(table, by, len(groups), 0.95 + max(0.23, 0.15 * depth) * tallest)
    for axis, own, number in panels:
        places, left = np.arange(len(own)), np.zeros(len(own))
        for part, value in enumerate(groups[number]):
            widths = own[value].to_numpy(float)
            by_method = [_METHODS[color] if color else colors[name] for name in own[names[-1]]]
            fill = _PARTS[part] if stacked else by_method
            style = (
                {"hatch": "////", "edgecolor": "0.25"} if value in modelled else {"linewidth": 0}
            )
            errors = own.get(f"{value} deviation")
            axis.barh(places, widths, left=left, color=fill, xerr=errors, **style)
            left += np.nan_to_num(widths)
        known = own[list(groups[number])].notna().any(axis=1)
        reach = left + (0 if errors is None else errors.fillna(0).to_numpy())
        for place, total, end, status, seen in zip(
            places, left, reach, own["status"], known, strict=True
        ):
            text = f"{_number(total)} {status}" if seen else status or "not measured"
            axis.annotate(
                text, (end, place), (3, 0), textcoords="offset points", va="center", size=7
            )
        axis.set_yticks(places, [_name(row, names) for _, row in own.iterrows()])
        axis.tick_params(labelleft=number == 0)
        axis.set(xlim=(0, 1.25 * reach.max() or 1), ylim=(len(own) - 0.4, -0.6))
        axis.set_xlabel(stacked or groups[number][0])
        axis.xaxis.set_major_locator(MaxNLocator(4))
        axis.grid(False, axis="y")
        if not known.any():
            axis.set_xticks([])
    if stacked:
        shown = [(part, name) for part, name in enumerate(values) if table[name].notna().any()]
        _legend(
            figure,
            [
                Patch(fc=_PARTS[part], ec="0.25", hatch="////" * (name in modelled), label=name)
                for part, name in shown
            ],
        )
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
    colors = palette(table[hue])
    styles: dict[Any, dict[str, Any]] = {
        name: {"color": color, "marker": _MARKERS[n % len(_MARKERS)], "markersize": 7 - min(n, 3)}
        | {"markerfacecolor": "white" if n == 0 else color}
        | {"label": textwrap.fill(str(name), 90)}
        for n, (name, color) in enumerate(colors.items())
    }
    figure, panels = _panels(table, by, len(values), 3.3)
    for axis, own, number in panels:
        y = values[number]
        for name, points in own.dropna(subset=[x, y]).sort_values(x).groupby(hue, observed=True):
            errors = points.get(f"{y} deviation")
            axis.errorbar(points[x], points[y], errors, capsize=2, elinewidth=0.7, **styles[name])
        for _, row in own[own[x].isna() & own[y].notna() & baselines].iterrows():
            style, spread = styles[row[hue]], np.nan_to_num(row.get(f"{y} deviation", 0))
            style.update(marker="", linestyle="--")
            axis.axhline(row[y], **style)
            axis.axhspan(row[y] - spread, row[y] + spread, color=style["color"], alpha=0.15, lw=0)
        gaps = own[own["status"] != ""].drop_duplicates([hue, "status"])
        notes = "\n".join(gaps[hue].astype(str) + ": " + gaps["status"])
        axis.text(0.98, 0.03, notes, transform=axis.transAxes, ha="right", size=7, style="italic")
        axis.set(xlabel=x, ylabel=y)
        for letter, data, ticks in (("x", own[x], axis.xaxis), ("y", own[y], axis.yaxis)):
            if letter in log and (data > 0).any():
                axis.set(**{f"{letter}scale": "log"})
                ticks.set_major_formatter(FuncFormatter(lambda value, _: _number(value)))
                narrow = data.max() < 50 * data[data > 0].min()
                ticks.set_major_locator(LogLocator(subs=(1, 2, 5) if narrow else (1,)))
                ticks.set_minor_formatter(NullFormatter())
            elif (data.dropna() % 1 == 0).all():
                ticks.set_major_locator(MaxNLocator(6, integer=True))
    _legend(figure, [Line2D([], [], **style) for style in styles.values()])
    return figure


def _panels(
    table: pd.DataFrame, by: Sequence[str], each: int, height: float
) -> tuple[Figure, Iterator[tuple[Axes, pd.DataFrame, int]]]:
    groups = (
        [own for _, own in table.groupby(list(by), observed=True, sort=False)] if by else [table]
    )
    count = each * len(groups)
    columns = each if each > 1 else 2 if count == 4 else min(count, _COLUMNS)
    rows = -(-count // columns)
    figure = Figure((max(6.5, 3.9 * columns), height * rows + 0.5))

    def panels() -> Iterator[tuple[Axes, pd.DataFrame, int]]:
        for place in range(count):
            axis, own = figure.add_subplot(rows, columns, place + 1), groups[place // each]
            axis.set_title(textwrap.fill(_name(own.iloc[0], by), 30), size="medium")
            yield axis, own, place % each

    return figure, panels()


def _name(row: pd.Series, keys: Sequence[str]) -> str:
    words = (row[key] if isinstance(row[key], str) else f"{key}={row[key]:g}" for key in keys)
    return textwrap.fill(", ".join(words), 44) if len(keys) == 1 else ", ".join(words)


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _legend(figure: Figure, handles: Sequence[Any]) -> None:
    longest = max((len(handle.get_label()) for handle in handles), default=1)
    columns = max(1, min(len(handles), int(figure.get_figwidth() * 13 / (longest + 7))))
    rows = sum(1 + handle.get_label().count("\n") for handle in handles) / columns
    figure.set_figheight(figure.get_figheight() + 0.17 * max(0, rows - 3))
    figure.legend(handles=handles, loc="outside lower center", ncols=columns, frameon=False)

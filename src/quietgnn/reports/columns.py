"""Upright bars, grouped or stacked: the form of MeCache's figures."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from quietgnn.reports import style

_GAP = 0.7
"""Between groups, in bars."""
_MARK: dict[str, Any] = {"marker": "D", "markersize": 3.5, "color": "black", "linestyle": ""}
_SLANTED: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}


def columns(
    table: pd.DataFrame,
    parts: Sequence[str],
    label: str,
    by: Sequence[str] = ("graph",),
    group: str | None = None,
    modelled: Sequence[str] = (),
    speed_up: str | None = None,
    marks: str | None = None,
) -> Figure:
    """A bar for each arm, side by side in each `group`, in a panel for each of `by`.

    Several `parts` are stacked, and one takes the arm's colour. Each bar is labelled with its
    `speed_up`. `marks` are drawn against a second axis.
    """
    stacked, colors = len(parts) > 1, style.palette(table["arm"].sort_values())
    marks = marks if marks and table[marks].notna().any() else None
    label, factor = style.fitting_unit(label, table[list(parts)])
    figure, panels = style.panels(table, by, 1, 2.3 if stacked else 1.7)
    for axis, own, _ in panels:
        groups = pd.factorize(own[group])[0] if group else np.zeros(len(own), int)
        places, top = np.arange(len(own)) + _GAP * groups, np.zeros(len(own))
        for number, part in enumerate(parts):
            heights = factor * own[part].to_numpy(float)
            fill = style.PARTS[number] if stacked else [colors[arm] for arm in own["arm"]]
            look = style.HATCHED if part in modelled else {"linewidth": 0}
            axis.bar(places, heights, 0.85, top, color=fill, **look)
            top += np.nan_to_num(heights)
        _annotate(axis, own, places, top, speed_up)
        axis.set(ylabel=label, ylim=(0, (1.12 if speed_up else 1.04) * top.max() or 1))
        axis.set_xlim(-0.7, places[-1] + 0.7)
        axis.grid(False, axis="x")
        _name_bars(axis, own, places, groups, group, stacked)
        if marks:
            (second := axis.twinx()).plot(places, own[marks].to_numpy(float), **_MARK)
            second.set(ylabel=marks, ylim=(0, 1.1 * np.nan_to_num(own[marks].max()) or 1))
            second.grid(False)
            for side in (axis, second):
                side.tick_params(length=0, pad=3)
    by_arm = [Patch(fc=color, label=arm) for arm, color in colors.items()]
    keys = style.part_keys(table, parts, modelled) if stacked else by_arm
    style.legend(figure, [*keys, *([Line2D([], [], label=marks, **_MARK)] if marks else [])])
    return figure


def _annotate(
    axis: Axes, own: pd.DataFrame, places: np.ndarray, tops: np.ndarray, speed_up: str | None
) -> None:
    for place, top, (_, row) in zip(places, tops, own.iterrows(), strict=True):
        gain = f"{row[speed_up]:.2f}\N{MULTIPLICATION SIGN}" if speed_up and top else ""
        text = row["status"] or gain * bool(speed_up and pd.notna(row[speed_up]))
        label = axis.annotate(text, (place, top), (0, 2), textcoords="offset points", ha="center")
        label.set(size=style.SMALL_POINTS, rotation=90 * bool(row["status"]))


def _name_bars(
    axis: Axes,
    own: pd.DataFrame,
    places: np.ndarray,
    groups: np.ndarray,
    group: str | None,
    stacked: bool,
) -> None:
    """Stacked bars have their arms below and their groups above."""
    middles = pd.Series(places).groupby(groups).mean()
    firsts = own.drop_duplicates(group).iterrows() if group else ()
    wrapper = textwrap.TextWrapper(17, break_on_hyphens=False)
    names = [wrapper.fill(style.row_name(row, [str(group)])) for _, row in firsts]
    if not stacked:
        axis.set_xticks(middles[: len(names)], names)
        return
    axis.set_xticks(places, own["arm"], **_SLANTED if len(own) > 4 else {})
    if names:
        (above := axis.secondary_xaxis("top")).set_xticks(middles, names)
        above.tick_params(length=0, pad=2)

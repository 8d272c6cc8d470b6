"""The one style of all figures."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import matplotlib
import seaborn as sns
from matplotlib.figure import Figure

_COLORS = sns.color_palette("colorblind")
_METHOD_COLORS = {"none": _COLORS[7], "miss_penalty": _COLORS[0]}


def use_style() -> None:
    matplotlib.use("agg")
    settings = {"figure.constrained_layout.use": True, "text.parse_math": False}
    sns.set_theme(context="paper", style="whitegrid", palette="colorblind", rc=settings)


def method_palette(methods: Iterable[str]) -> dict[str, Any]:
    """A built-in method has the same colour in every figure. Others take those left over."""
    spare = [color for color in _COLORS if color not in _METHOD_COLORS.values()]
    return {name: _METHOD_COLORS.get(name, spare[i % len(spare)]) for i, name in enumerate(methods)}


def save_figure(figure: Figure, stem: Path) -> list[Path]:
    paths = [stem.with_suffix(suffix) for suffix in (".png", ".pdf")]
    for path in paths:
        figure.savefig(path, dpi=200)
    return paths

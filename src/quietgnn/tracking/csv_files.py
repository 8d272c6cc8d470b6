"""Writes CSV in which the user's text stays text."""

from pathlib import Path

import pandas as pd


def write_csv(table: pd.DataFrame, path: Path, append: bool = False) -> None:
    texts = {name: _as_text(table[name]) for name in table.select_dtypes(exclude="number")}
    table.assign(**texts).to_csv(path, mode="a" if append else "w", header=not append, index=False)


def _as_text(values: pd.Series) -> pd.Series:
    """What a spreadsheet would run as a formula gets the apostrophe that stops it."""
    cells = values.fillna("").astype(str)
    risky = cells.str.match(r"[=+\-@\t\r]") & ~cells.str.fullmatch(r"[+-]?\d+(\.\d+)?")
    return cells.mask(risky, "'" + cells)

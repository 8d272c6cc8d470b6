"""A table as CSV, Markdown, LaTeX and HTML. In each, the user's text stays text."""

import html
import re
from pathlib import Path
from typing import Any

import pandas as pd

from quietgnn.tracking.csv_files import write_csv

_LATEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
}


def write_table(table: pd.DataFrame, stem: Path) -> None:
    stem.parent.mkdir(parents=True, exist_ok=True)
    write_csv(
        table.astype(dict.fromkeys(table.select_dtypes("category"), str)), stem.with_suffix(".csv")
    )
    stem.with_suffix(".md").write_text(to_markdown(table), "utf-8")
    stem.with_suffix(".tex").write_text(to_latex(table), "utf-8")


def to_markdown(table: pd.DataFrame) -> str:
    def escaped(text: str) -> str:
        return re.sub(
            r"([\\`*\[\]|$~]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", html.escape(text, False)
        )

    header, *rows = (list(map(escaped, row)) for row in _texts(table))
    rule = ["---:" if own else "---" for own in _numeric(table)]
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, rule, *rows))


def to_latex(table: pd.DataFrame) -> str:
    escape = str.maketrans(_LATEX)
    header, *rows = (" & ".join(c.translate(escape) for c in row) + r" \\" for row in _texts(table))
    columns = "".join("r" if own else "l" for own in _numeric(table))
    body = [r"\hline", header, r"\hline", *rows, r"\hline"]
    return "\n".join([rf"\begin{{tabular}}{{{columns}}}", *body, r"\end{tabular}", ""])


def to_html(table: pd.DataFrame, row_classes: list[str] | None = None) -> str:
    kinds = [' class="number"' * own for own in _numeric(table)]

    def line(tag: str, row: list[str], name: str = "") -> str:
        parts = (f"<{tag}{k}>{html.escape(c)}</{tag}>" for k, c in zip(kinds, row, strict=True))
        return f'<tr class="{name}">{"".join(parts)}</tr>'

    header, *rows = _texts(table)
    body = map(line, ["td"] * len(rows), rows, row_classes or [""] * len(rows))
    return f'<div class="wide"><table>{line("th", header)}{"".join(body)}</table></div>'


def _numeric(table: pd.DataFrame) -> list[bool]:
    return [kind.kind in "fiu" for kind in table.dtypes]


def _texts(table: pd.DataFrame) -> list[list[str]]:
    return [list(map(_text, row)) for row in (table.columns, *table.itertuples(index=False))]


def _text(value: Any) -> str:
    if isinstance(value, float):
        return "-" if pd.isna(value) else f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return " ".join(str(value).split())

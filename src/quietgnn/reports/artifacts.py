"""Runs the scripts in plots/.

A script's docstring is its caption. It has `tabulate(logs)`, and may have `draw(table)` and
`claims(table)`.
"""

import argparse
import runpy
import sys
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from quietgnn.errors import QuietGNNError
from quietgnn.reports.charts import use_style
from quietgnn.reports.claims import Claim
from quietgnn.reports.logs import SERVER, Logs
from quietgnn.reports.tables import write_table
from quietgnn.shipped import shipped_files

PAPERS = {
    "mecache": "MeCache",
    "rapidgnn": "RapidGNN",
    "cagnet": "CAGNET",
    "coded": "Coded Neighbor Sampling",
    "frontier": "All methods",
}


@dataclass(frozen=True)
class Artifact:
    name: str
    title: str
    caption: str
    setting: str
    table: pd.DataFrame
    claims: Sequence[Claim]
    image: Path | None


def artifact_names() -> list[str]:
    """By paper, and then by number."""

    def place(name: str) -> int:
        paper = name.split("_")[0]
        return [*PAPERS, paper].index(paper)

    return sorted((path.stem for path in shipped_files("plots", "[!_]*.py")), key=place)


def make_artifact(script: Path, logs: Logs, folder: Path) -> Artifact:
    parts = runpy.run_path(str(script))
    table = parts["tabulate"](logs)
    claims = parts["claims"](table) if "claims" in parts else []
    if not logs.were_made_for(script.stem):
        table = table[table["status"] != "missing"]
    return write_artifact(script.stem, parts["__doc__"], table, parts.get("draw"), folder, claims)


def write_artifact(
    name: str,
    text: str,
    table: pd.DataFrame,
    draw: Callable[[pd.DataFrame], Figure] | None,
    folder: Path,
    claims: Sequence[Claim] = (),
) -> Artifact:
    """Writes its table to `folder`/tables, and its figure to `folder`/figures."""
    title, _, caption = text.strip().partition("\n")
    setting, image = table.attrs.get("setting", ""), None
    write_table(table, folder / "tables" / name)
    if draw:
        use_style()
        figure = draw(table)
        width = int(15 * figure.get_figwidth())
        figure.suptitle(f"{title}\n{textwrap.fill(setting, width, max_lines=3)}", size="medium")
        (image := folder / "figures" / f"{name}.png").parent.mkdir(exist_ok=True)
        figure.savefig(image, dpi=140)
        figure.set_layout_engine("none")  # Laying it out again takes longer than drawing it.
        figure.savefig(image.with_suffix(".pdf"))
    return Artifact(name, title, " ".join(caption.split()), setting, table, claims, image)


def output_folder(source: str, output: Path | None) -> Path:
    if output is None and source.startswith(SERVER):
        raise QuietGNNError("With a W&B project, give the folder to write to: --output DIR.")
    return output or Path(source).expanduser()


def plot_command(script: str) -> None:
    """A script's own command line."""
    parser = argparse.ArgumentParser(description="Draw one figure or table from W&B logs.")
    parser.add_argument("source", help=f"a folder of runs, or {SERVER}ENTITY/PROJECT")
    parser.add_argument("--output", type=Path, help="the folder to write to; by default the source")
    options = parser.parse_args()
    try:
        folder = output_folder(options.source, options.output)
        artifact = make_artifact(Path(script), Logs.read(options.source), folder)
    except (QuietGNNError, OSError) as error:
        sys.exit(f"Error: {error}")
    print(f"Wrote {folder / 'tables' / artifact.name}.csv, .md and .tex")
    if artifact.image:
        print(f"Wrote {artifact.image} and .pdf")

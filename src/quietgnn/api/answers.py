"""The tables that go between a Python caller and a run's model: ids asked about, and answers."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from quietgnn.api.graphs import as_sheet
from quietgnn.datasets.tables.sheet import Sheet
from quietgnn.errors import QuietGNNError
from quietgnn.tasks.predictions import UNKNOWN
from quietgnn.tracking.csv_files import read_csv


def ids_sheet(what: str, ids: Iterable[Any]) -> Sheet:
    """Return a list, an array or a Series of ids as a sheet. `what` names them in messages."""
    if not pd.api.types.is_list_like(ids) or getattr(ids, "ndim", 1) != 1:
        raise QuietGNNError(
            f"{what.capitalize()} must be a list of ids, not a {type(ids).__name__}."
        )
    values = ids.tolist() if hasattr(ids, "tolist") else list(ids)
    return as_sheet(what, pd.DataFrame({"id": values}, dtype=object), None)


def read_text_table(path: Path) -> pd.DataFrame:
    """Read a CSV file or a folder of Parquet parts as text, with "" for no value."""
    if path.suffix == ".csv":
        return read_csv(path)
    return pd.read_parquet(path).astype("string").fillna("").astype(str)


def read_answers(path: Path, multi_label: bool = False) -> pd.DataFrame:
    """Read predictions or recommendations. Ids, classes and `multi_label` scores stay text."""
    table = read_text_table(path)
    numbers: dict[str, type] = {"score": float} if "score" in table else {"prediction": float}
    if "rank" in table:
        numbers["rank"] = int
    if UNKNOWN in table:
        table[UNKNOWN] = table[UNKNOWN] == "True"
    return table if multi_label else table.astype(numbers)

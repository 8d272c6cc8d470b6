"""The logs as plain tables, with the names that docs/sweeps.md lists."""

import pandas as pd

from quietgnn.reports.logs import ALL, Logs


def epoch_table(logs: Logs) -> pd.DataFrame:
    """Return a row for each epoch of each run, with its total bytes."""
    return _with_totals(logs.epochs(ALL)).reset_index(drop=True)


def run_table(logs: Logs) -> pd.DataFrame:
    """Return a row for each run, with its final scores, last loss and total bytes an epoch."""
    runs, epochs = logs.runs(ALL), logs.epochs(ALL)
    final_scores = runs.filter(regex="^result/(val|test)_")
    final_scores = final_scores.rename(columns=lambda name: name.removeprefix("result/"))
    last_loss = runs["run"].map(epochs.groupby("run")["loss"].last())
    first_epoch_only = ["epoch", "lr", *runs.filter(regex="^(val_|hit_rates/)")]
    runs = runs.drop(columns=first_epoch_only, errors="ignore").copy()
    return _with_totals(runs.assign(**final_scores.astype(float), loss=last_loss))


def _with_totals(table: pd.DataFrame) -> pd.DataFrame:
    """Add `bytes/peer`, `bytes/host`, their sum `bytes`, and `bytes/disk`.

    They are NaN where no epoch was logged.
    """
    logged = table["seconds"].notna() | table["counted"]
    totals = pd.DataFrame(index=table.index)
    for link in ("peer", "host", "disk"):
        totals[f"bytes/{link}"] = table.filter(regex=f"^bytes/{link}/").sum(axis=1).where(logged)
    totals.insert(0, "bytes", totals["bytes/peer"] + totals["bytes/host"])
    return pd.concat([table, totals], axis=1).copy()

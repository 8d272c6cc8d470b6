"""Runs sweeps as the command line would, and reads their results back from the W&B logs."""

import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from quietgnn.tracking.wandb_reader import read_epochs


def run_sweep(*overrides: str, prefix: Sequence[str] = ()) -> pd.DataFrame:
    """A row for each epoch of each job. `prefix` is a command that runs the sweep's."""
    with tempfile.TemporaryDirectory() as folder:
        command = [*prefix, sys.executable, "-m", "quietgnn", "train", "-m", "train.predict=false"]
        subprocess.run([*command, *overrides, f"run_dir={folder}"], check=True, stdout=sys.stderr)
        return read_epochs(Path(folder))


def run_arms(
    arms: Mapping[str, Sequence[str]], *overrides: str, prefix: Sequence[str] = ()
) -> pd.DataFrame:
    """The sweep once for each arm, whose name is in the column `arm`."""
    parts = [
        run_sweep(*overrides, *own, prefix=prefix).assign(arm=arm) for arm, own in arms.items()
    ]
    return pd.concat(parts, ignore_index=True)

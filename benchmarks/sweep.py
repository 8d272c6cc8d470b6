"""Runs a sweep through the command line, and reads its results back from the W&B logs."""

import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

from quietgnn.tracking.wandb_reader import read_epochs


def run_sweep(*overrides: str) -> pd.DataFrame:
    """A row for each epoch of each job."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "quietgnn", "train", "-m", "train.predict=false"]
        subprocess.run([*command, *overrides, f"run_dir={folder}"], check=True, stdout=sys.stderr)
        return read_epochs(Path(folder))

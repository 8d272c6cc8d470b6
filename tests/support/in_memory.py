"""Small graphs that a test holds in memory, and runs on them."""

import itertools

import numpy as np
import pandas as pd

import quietgnn


class Workshop:
    """Keeps a test's graphs and runs in one folder."""

    def __init__(self, folder):
        self.folder, self._numbers = folder, itertools.count()

    def from_arrays(self, *arguments, **options):
        return quietgnn.from_arrays(*arguments, work_dir=self.folder, **options)

    def from_pandas(self, *arguments, **options):
        return quietgnn.from_pandas(*arguments, work_dir=self.folder, **options)

    def train(self, graph, *overrides, run_dir=None):
        run_dir = run_dir or self.folder / f"run{next(self._numbers)}"
        quiet = "wandb.mode=disabled", "device=cpu", "train.checkpoint_every=0"
        return quietgnn.train(graph, f"run_dir={run_dir}", *quiet, *overrides)


def distinct_pairs(sources, targets, count):
    """Return a table of so many random pairs, of which no two are equal."""
    keys = np.random.default_rng(0).choice(sources * targets, count, replace=False)
    return pd.DataFrame({"source": keys // targets, "target": keys % targets})

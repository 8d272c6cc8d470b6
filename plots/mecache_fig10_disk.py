"""Beside Figure 10: cache policies in front of a disk, and not of a GPU

Ours, and not the paper's. The link is this machine's disk, the cache is its memory, and all is
measured, in the second of three epochs. Bytes are the kernel's count. Plain mapping has no budget:
it takes all the memory that there is, and where the features fit it reads nothing.
"""

import pandas as pd
from matplotlib.figure import Figure

from quietgnn.reports import Logs, cells, column, lines, plot_command

ARMS = ["Plain mapping", "lru", "degree", "miss_penalty", "rapid", "lookahead"]
BUDGET, TIME, BYTES = "memory for features, MB", "ms a step, with a disk", "disk MB a step"


def tabulate(logs: Logs) -> pd.DataFrame:
    epochs = logs.epochs("mecache_disk", [*ARMS, "lookahead, int8 rows"])
    # A run that has no second epoch is shown by its last, with its status.
    epochs = epochs[~(epochs["epoch"] > 1)].drop_duplicates("run", keep="last").copy()
    epochs[BUDGET] = (column(epochs, "result/disk/budget_bytes") / 1e6).round(1)
    steps = column(epochs, "steps")
    values = {
        TIME: 1e3 * epochs["seconds"] / steps,
        BYTES: column(epochs, "system/read_bytes") / 1e6 / steps,
        "the ledger's MB a step": column(epochs, "bytes/disk/features") / 1e6 / steps,
    }
    return cells(epochs, ["graph", BUDGET, "arm"], values, across=None)


def draw(table: pd.DataFrame) -> Figure:
    is_wide = table[TIME].max() > 10 * table[TIME].min()
    return lines(table, BUDGET, [TIME, BYTES], log="y" if is_wide else "", baselines=True)


if __name__ == "__main__":
    plot_command(__file__)

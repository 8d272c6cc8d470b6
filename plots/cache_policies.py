"""Bytes and epoch time by cache policy, from the W&B logs of a sweep.

python src/train.py experiment=cache_policies run_dir=runs/caches
python plots/cache_policies.py runs/caches
"""

from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure

from quietgnn.tracking.figures import method_palette, plot_command, settings_label
from quietgnn.units import BYTE_UNITS, byte_unit


def tabulate(epochs: pd.DataFrame) -> pd.DataFrame:
    """A row for each run. Its time is the median epoch's, as the first may include compiling."""
    columns = {
        "setting": settings_label(epochs, apart_from=["cache.name"]),
        "cache": epochs["cache.name"],
        "seed": epochs["seed"],
        "device": epochs.get("result/hardware/device"),
        "host_bytes": epochs.filter(like="bytes/host/").sum(axis=1),
        "peer_bytes": epochs.filter(like="bytes/peer/").sum(axis=1),
        "seconds": epochs["seconds"],
    }
    how = dict.fromkeys(columns, "first")
    how |= {"host_bytes": "mean", "peer_bytes": "mean", "seconds": "median"}
    runs = pd.DataFrame(columns).groupby(epochs["run"]).agg(how)
    return runs.sort_values(["setting", "host_bytes"], ascending=[True, False])


def draw(runs: pd.DataFrame) -> Figure:
    height = 1.5 + 0.3 * runs.groupby(["setting", "cache"]).ngroups
    figure, axes = plt.subplots(1, 3, figsize=(10, height), sharey=True)
    unit = byte_unit(runs[["host_bytes", "peer_bytes"]].max(axis=None))
    panels = [
        (runs["host_bytes"] / BYTE_UNITS[unit], f"Host link, {unit} an epoch"),
        (runs["peer_bytes"] / BYTE_UNITS[unit], f"Peer link, {unit} an epoch"),
        (runs["seconds"], "Seconds an epoch"),
    ]
    palette = method_palette(runs["cache"].unique())
    for axis, (values, label) in zip(axes, panels, strict=True):
        bars = {"y": "setting", "hue": "cache", "palette": palette, "errorbar": ("pi", 100)}
        sns.barplot(runs, x=values, orient="y", legend=axis is axes[-1], ax=axis, **bars)
        axis.set(xlabel=label, ylabel="", xlim=(0, None if values.any() else 1))
    sns.move_legend(axes[-1], "upper left", bbox_to_anchor=(1, 1), frameon=False)
    note = " On CPU there is no bus, so a host cache saves no time." * (
        "cpu" in set(runs["device"])
    )
    figure.suptitle(
        f"Measured. Bars are means, and lines the range over seeds.{note}", size="medium"
    )
    return figure


if __name__ == "__main__":
    plot_command(Path(__file__).stem, tabulate, draw)

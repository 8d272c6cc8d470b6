"""Print the tables that need more of an experiment's logs than `quietgnn report` shows.

quietgnn train --config-dir benchmarks/conf experiment=coded_schemes run_dir=runs/coded
python -m benchmarks.tables coded runs/coded
"""

import argparse
from collections.abc import Sequence

import pandas as pd

import quietgnn
from quietgnn.tracking.console import Console
from quietgnn.units import format_bytes
from tests.support.transfers import row_seconds

_WITHIN_ARM = ["cache.name", "parallel.order", "parallel.rate"]
"""The keys that an experiment may sweep within one of its arms."""
_ROW_TRAFFIC = ["host/features", "host/embeddings", "host/optimizer", "peer/embeddings"]


def print_epochs(epochs: pd.DataFrame) -> None:
    """Print the bytes of each run's last epoch, when caches are warm, and its median time."""
    rows = []
    for _, run in epochs.groupby("run"):
        last = run.iloc[-1].dropna()
        setting = " ".join(f"{key}={last[key]}" for key in _WITHIN_ARM if key in last)
        sizes = ("bytes/peer/features", "bytes/peer/activations", "bytes/peer")
        accuracy = last.get("result/test_accuracy")
        rows.append(
            [
                last["tag.arm"],
                setting,
                *(f"{last.get(name, 0) / 1e6:.4g}" for name in sizes),
                f"{last['loss']:.6f}",
                f"{1000 * run['seconds'].median():.0f}",
                "" if accuracy is None else f"{accuracy:.1%}",
            ]
        )
    header = ["arm", "", "features", "activations", "all", "loss", "median ms", "test accuracy"]
    Console().table("MB between ranks in the last epoch", header, sorted(rows), text_columns=2)


def print_coded(epochs: pd.DataFrame) -> None:
    """Print coded delivery beside the same copies uncoded, and beside no copies."""
    rows = []
    for (dataset, parts), setting in epochs.groupby(["dataset.name", "parallel.partitioner"]):
        is_plain = setting["tag.arm"] == "No copies"
        plain_bytes = setting.loc[is_plain, "bytes/peer/features"].mean()
        for scheme, run in setting[~is_plain].groupby("tag.arm"):
            rows.append([dataset, parts, scheme, *_coded_cells(run, plain_bytes)])
    header = ["dataset", "parts", "scheme", "copies", "no copies", "uncoded", "coded", "saved"]
    header += ["model's error", "coding's time"]
    Console().table("Multicast feature bytes an epoch", header, rows, text_columns=3)


def _coded_cells(run: pd.DataFrame, plain_bytes: float) -> Sequence[str]:
    mean = run.mean(numeric_only=True).fillna(0)
    coded_bytes = mean["bytes/multicast/features"]
    # A packet goes once to each receiver, so without padding it weighs what the plain rows would.
    uncoded_bytes = mean["bytes/peer/features"] - mean.get("fetches/features/padding_bytes", 0)
    later = run[run["epoch"] > 0]
    coding_seconds = (later["phases/encode"] + later["phases/decode"]).sum()
    return [
        f"{mean['result/coded/copies']:.2f}",
        *map(format_bytes, (plain_bytes, uncoded_bytes, coded_bytes)),
        f"{1 - coded_bytes / uncoded_bytes:.1%}",
        f"{mean['result/coded/modelled_epoch_bytes'] / coded_bytes - 1:.1%}",
        f"{coding_seconds / later['seconds'].sum():.1%}",
    ]


def print_cost_model(epochs: pd.DataFrame) -> None:
    """Print each cache policy's transfer time, modelled from the ledger's bytes."""
    policies = sorted(epochs["tag.arm"].unique())
    rows = []
    for (ranks, budget), setting in epochs.groupby(["ranks", "cache.budget"]):
        runs = {policy: setting[setting["tag.arm"] == policy] for policy in policies}
        times = {name: row_seconds(_moved_bytes(run)) / len(run) for name, run in runs.items()}
        others = [times[name] for name in policies if name not in ("miss_penalty", "published")]
        rows.append(
            [
                str(ranks),
                budget,
                *(f"{1000 * seconds:.1f}" for seconds in times.values()),
                f"{times['miss_penalty'] / min(others):.3f}",
                f"{_prediction_error(runs['miss_penalty']):+.1%}",
            ]
        )
    header = ["ranks", "budget", *policies, "over best other", "prediction error"]
    Console().table("Modelled transfer ms an epoch, fills included", header, rows)


def _moved_bytes(run: pd.DataFrame) -> dict[str, float]:
    """Return the bytes of all of a run's epochs, by names such as `host/features`."""
    totals = run.filter(regex=r"^bytes/\w+/").sum()
    return {name.removeprefix("bytes/"): size for name, size in totals.items()}


def _prediction_error(run: pd.DataFrame) -> float:
    """Return by what share the policy's predicted row traffic exceeds the ledger's."""
    epoch_bytes = run.filter(like="predicted_bytes/epoch/").iloc[0].sum()
    fill_bytes = run.filter(like="predicted_bytes/fill/").iloc[0].sum()
    moved = _moved_bytes(run)
    return (len(run) * epoch_bytes + fill_bytes) / sum(moved[name] for name in _ROW_TRAFFIC) - 1


TABLES = {
    "epochs": print_epochs,
    "coded": print_coded,
    "cost-model": print_cost_model,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("table", choices=TABLES, help="the experiment's file says which it needs")
    parser.add_argument("run_dir", help="the folder of the experiment's runs")
    options = parser.parse_args()
    TABLES[options.table](quietgnn.read_epochs(options.run_dir))


if __name__ == "__main__":
    main()

"""Coded delivery beside the same copies uncoded, and beside no copies.

python -m benchmarks.coded ranks=4 data_root=DIR
"""

import sys

from benchmarks.sweep import run_sweep
from quietgnn.tracking.console import Console
from quietgnn.units import format_bytes

SETTING = [
    *("model=sage", "dataset.split=random", "train.batch_size=128", "train.fanout=[10,25]"),
    *("train.epochs=3", "train.evaluate=false", "train.prefetch=0"),
]
_SWEEP = ["ranks=4", "dataset=cora,pubmed", "parallel.partitioner=random,metis"]
_KEYS = ["dataset.name", "parallel.partitioner"]


def main() -> None:
    common = [*SETTING, *_SWEEP, *sys.argv[1:]]
    plain = run_sweep(*common, "parallel=partitioned").groupby(_KEYS)["bytes/peer/features"].mean()
    epochs = run_sweep(*common, "parallel=coded", "parallel.scheme=halo,designed")
    capped = run_sweep(*common, "parallel=coded", "parallel.halo_cap=1")
    rows = []
    for table in (epochs, capped.assign(**{"parallel.scheme": "halo, capped"})):
        for (*key, scheme), own in table.groupby([*_KEYS, "parallel.scheme"]):
            mean, later = own.mean(numeric_only=True).fillna(0), own[own["epoch"] > 0]
            coded = mean["bytes/multicast/features"]
            uncoded = mean["bytes/peer/features"] - mean.get("fetches/features/padding_bytes", 0)
            coding = (later["phases/encode"] + later["phases/decode"]).sum()
            sizes = map(format_bytes, (plain[tuple(key)], uncoded, coded))
            shares = (
                1 - coded / uncoded,
                mean["result/coded/modelled_epoch_bytes"] / coded - 1,
                coding / later["seconds"].sum(),
            )
            copies = f"{mean['result/coded/copies']:.2f}"
            rows.append([*key, scheme, copies, *sizes, *(f"{share:.1%}" for share in shares)])
    header = ["dataset", "parts", "scheme", "copies", "no copies", "uncoded", "coded", "saved"]
    header += ["model's error", "coding's time"]
    Console().table("Multicast feature bytes an epoch", header, sorted(rows), text_columns=3)


if __name__ == "__main__":
    main()

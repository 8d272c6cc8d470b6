"""CAGNET's layouts on a link that all ranks share: bytes and time an epoch.

python -m benchmarks.layouts --rate 1gbit dataset=pubmed data_root=DIR
"""

import argparse

from benchmarks.kernel_bytes import isolated
from benchmarks.sweep import run_sweep
from quietgnn.tracking.console import Console
from quietgnn.units import format_bytes

_SETTING = ["ranks=4", "parallel.partitioner=metis", "train.epochs=10", "train.evaluate=false"]
_ORDERS = "parallel.order=published,cheapest"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("overrides", nargs="*", help="config overrides, for all arms")
    parser.add_argument("--rate", help="as tc takes it; by default the link is not shaped")
    options = parser.parse_intermixed_args()
    rows, first = [], None
    for own in ("cagnet_1d,cagnet_15d,cagnet_2d", "cagnet_1d,cagnet_15d parallel.sparse=true"):
        sweep = [*_SETTING, *f"parallel={own}".split(), _ORDERS, *options.overrides]
        epochs = run_sweep(*sweep, prefix=isolated(options.rate))
        keys = ["parallel.name", "parallel.order", "parallel.sparse"]
        for key, run in epochs.groupby(keys, sort=False):
            seconds, sent = run["seconds"].median(), run["bytes/peer/activations"]
            first = first or seconds
            sizes = sent.iloc[0], sent.iloc[-1], run.filter(like="bytes/peer/").iloc[-1].sum()
            times = f"{1000 * seconds:.0f}", f"{first / seconds:.1f}x"
            rows.append([*map(str, key), *map(format_bytes, sizes), *times])
    header = ["layout", "order", "sparse", "activations, first", "later", "all, later", "median ms"]
    title = f"An epoch, on a link of {options.rate or 'no limit'}"
    Console().table(title, [*header, "speed-up"], rows, text_columns=3)


if __name__ == "__main__":
    main()

"""Feature bytes and accuracy of `auto` beside `meta` and `pca` at equal ratio, over five seeds.

python -m benchmarks.reduction dataset=hgb_dblp data_root=DIR
"""

import sys

import torch

from benchmarks.sweep import run_arms
from quietgnn.comm.peers import Peers
from quietgnn.config.compose import compose_jobs
from quietgnn.graph.graph import Graph
from quietgnn.launch.assemble import make_graph, make_runtime
from quietgnn.tracking.console import Console

_RATIO = 128
_META_TILT = 4
"""The predicted type's width over the others', as in the level [32,8]."""


def _level(graph: Graph, tilt: int) -> str:
    """The widest int8 level of that tilt that meets the ratio."""
    allowed = sum(rows.nbytes for rows in graph.features.values()) / _RATIO
    columns = sum(
        len(rows) * (tilt if t == graph.task.node_type else 1) for t, rows in graph.features.items()
    )
    width = int(allowed / columns)
    return f"reduction.level=[{tilt * width},{width}]"


def main() -> None:
    config = compose_jobs(sys.argv[1:])[0].config
    graph = make_graph(config, make_runtime(config, Peers(), torch.device("cpu")))
    arms = {
        "none": [],
        "auto": ["reduction=auto", "reduction.dtype=int8"],
        "meta": ["reduction=meta", "reduction.dtype=int8", _level(graph, _META_TILT)],
        "pca": ["reduction=pca", "reduction.dtype=int8", _level(graph, 1)],
    }
    epochs = run_arms(arms, "seed=0,1,2,3,4", *sys.argv[1:])
    moved = epochs.groupby("arm")["bytes/host/features"].mean()
    rows = [
        [
            arm,
            ", ".join(
                f"{t} {runs[f'result/reduction/types/{t}/width'].iloc[0]}" for t in graph.features
            ),
            f"{runs['result/reduction/ratio'].mean():.1f}",
            f"{moved['none'] / moved[arm]:.1f}",
            f"{runs['result/val_accuracy'].mean():.2%}",
            f"{runs['result/test_accuracy'].mean():.2%}",
            f"{100 * runs['result/test_accuracy'].std():.2f}",
        ]
        for arm, runs in epochs.drop_duplicates("run").groupby("arm", sort=False)
    ]
    header = ["arm", "widths", "ratio", "fewer bytes moved", "validation", "test", "deviation"]
    Console().table(f"Reduction on {config.dataset.name}", header, rows, text_columns=2)


if __name__ == "__main__":
    main()

"""Training, validation and test sets. None depends on the run's seed."""

import numpy as np

from quietgnn.errors import QuietGNNError
from quietgnn.graph.graph import Split, Task
from quietgnn.kernels.random import derive_key, shuffled


def choose_split(task: Task, kind: str) -> Split:
    """`kind` is `standard`, `full` or `random`."""
    if kind == "random":
        split = Split(*deal(task.labelled(), 0.6, 0.8))
    elif task.split is None:
        raise QuietGNNError(
            f"dataset.split={kind} needs a standard split, and this data has none. "
            "Type dataset.split=random."
        )
    elif kind == "full":
        held_out = np.concatenate([task.split.validation, task.split.test])
        split = task.split._replace(train=np.setdiff1d(task.labelled(), held_out))
    else:
        split = task.split
    if len(split.train) == 0:
        raise QuietGNNError(f"With dataset.split={kind}, no labelled node is in the training set.")
    return split


def deal(nodes: np.ndarray, *cuts: float) -> list[np.ndarray]:
    """`nodes` in a fixed random order, cut at these fractions. Each part is sorted."""
    order = shuffled(nodes, derive_key("split"))
    return [np.sort(part) for part in np.split(order, [round(cut * len(nodes)) for cut in cuts])]

"""How the embeddings of all featureless types share one table, and who owns which row."""

from collections.abc import Mapping
from itertools import accumulate

import numpy as np


class EmbeddingLayout:
    """The types lie end to end, so that one collective serves them all.

    Each starts at a multiple of the rank count, so node v and its row both belong to rank
    v mod ranks.
    """

    def __init__(self, num_nodes: Mapping[str, int], width: int, ranks: int) -> None:
        self.num_nodes = num_nodes
        self.width = width
        *starts, self.num_rows = accumulate(
            (count + -count % ranks for count in num_nodes.values()), initial=0
        )
        self.starts = dict(zip(num_nodes, starts, strict=True))

    def rows(self, nodes: Mapping[str, np.ndarray]) -> np.ndarray:
        """The table's rows for `nodes`, type after type."""
        parts = [ids.astype(np.int64) + self.starts[name] for name, ids in nodes.items()]
        return np.concatenate([np.empty(0, np.int64), *parts])

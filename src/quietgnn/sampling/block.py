"""One layer's share of a batch, and the interface of whatever samples it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
from torch import Tensor

from quietgnn.graph.graph import Relation
from quietgnn.kernels.edges import Edges


@dataclass(frozen=True)
class Block:
    """A bipartite graph from a layer's input nodes to its output nodes.

    It lists every type and relation of its `Hop`, empty or not, so all ranks take one path.
    """

    sources: Mapping[str, np.ndarray]
    """Distinct int64 ids, always on the host. A type's targets come first."""
    targets: Mapping[str, Tensor]
    edges: Mapping[Relation, Edges]
    """In positions within `sources` and `targets`."""
    picks: Mapping[Relation, Tensor] = field(default_factory=dict)
    """Where a model has set them: the sources that each relation reads, which its edges index."""

    def moved(self, move: Callable[[Tensor], Tensor]) -> "Block":
        return Block(
            self.sources,
            {name: move(ids) for name, ids in self.targets.items()},
            {relation: edges.moved(move) for relation, edges in self.edges.items()},
            {relation: move(positions) for relation, positions in self.picks.items()},
        )


class Sampler(Protocol):
    def sample(self, seeds: np.ndarray, fanout: Sequence[int], key: int) -> list[Block]:
        """The blocks that compute the distinct `seeds`, the input layer first.

        `fanout` is in the same order, and counts per relation. Several threads may call at once.
        """

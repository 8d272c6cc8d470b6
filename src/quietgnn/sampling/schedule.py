"""Which seeds each rank takes at each step. Any process can work out any rank's future."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from quietgnn.kernels.random import derive_key, shuffled


@dataclass(frozen=True)
class Step:
    seeds: tuple[np.ndarray, ...]
    """Each rank's seeds. In the last step some ranks may have none."""
    key: int
    """Keys the step's sampling and dropout. All ranks share it."""

    @property
    def size(self) -> int:
        return sum(map(len, self.seeds))


@dataclass(frozen=True)
class Schedule:
    """Deals global batches of `ranks * batch_size` seeds evenly among the ranks.

    The global batches depend on that product alone, so W ranks at B see what one sees at W * B.
    """

    seed: int
    ranks: int
    batch_size: int
    steps_per_epoch: int | None = None
    """A cap on training steps."""

    def training(self, nodes: np.ndarray, epoch: int) -> list[Step]:
        order = shuffled(nodes, derive_key(self.seed, "order", epoch))
        batches = zip(range(self.training_steps(len(nodes))), self._deal(order), strict=False)
        return [Step(seeds, derive_key(self.seed, "train", epoch, n)) for n, seeds in batches]

    def evaluation(self, nodes: np.ndarray) -> list[Step]:
        """One key for all steps, so that a node is judged alike in whichever batch it falls."""
        return [Step(seeds, derive_key(self.seed, "evaluate")) for seeds in self._deal(nodes)]

    def training_steps(self, num_nodes: int) -> int:
        steps = -(-num_nodes // (self.ranks * self.batch_size))
        return min(steps, self.steps_per_epoch or steps)

    def _deal(self, nodes: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
        size = self.ranks * self.batch_size
        for start in range(0, len(nodes), size):
            yield tuple(np.array_split(nodes[start : start + size], self.ranks))

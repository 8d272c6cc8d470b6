"""What a model may ask of the loader, besides blocks and rows. No weight enters any of it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from quietgnn.graph.graph import Relation
from quietgnn.kernels.convolve import Sum
from quietgnn.sampling.block import Block
from quietgnn.sampling.view import View


class Aggregation(NamedTuple):
    """A first layer's weighted sum of one type's rows, over some relations into one type."""

    relations: Sequence[Relation]
    totals: bool
    """Whether it needs the sum of the weights too."""

    def over(self, block: Block) -> Sum:
        return Sum(self.relations[0].source, list(map(block.edges_of, self.relations)), self.totals)


class Extras(NamedTuple):
    transform: Callable[[Block, View], Block] | None = None
    """Applied to each block once it is sampled, to weigh or renumber its edges."""
    sums: Sequence[Sequence[Aggregation]] | None = None
    """For each target type, if that is all the first layer does with its rows."""
    dense: bool = False
    """Whether each type's rows come as one decoded float32 matrix, and not where they lie."""

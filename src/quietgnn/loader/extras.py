"""What a model may ask of the loader, besides blocks and rows. None of it needs a parameter."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from quietgnn.graph.graph import Relation
from quietgnn.kernels.convolve import Sum
from quietgnn.sampling.block import Block
from quietgnn.sampling.facts import with_facts
from quietgnn.sampling.view import View


class Aggregation(NamedTuple):
    """A first layer's weighted sum of one type's rows, over some relations into one type."""

    relations: Sequence[Relation]
    totals: bool
    """Whether the layer needs each target's sum of edge weights too."""

    def over(self, block: Block) -> Sum:
        """Return this sum over the edges of one block."""
        return Sum(self.relations[0].source, list(map(block.edges_of, self.relations)), self.totals)


class Extras(NamedTuple):
    """The work that a model leaves to the loader, which can do it ahead of the step."""

    transform: Callable[[Block, View], Block] | None = None
    """A function that weighs or renumbers the edges of each block, once it is sampled."""
    sums: Sequence[Sequence[Aggregation]] | None = None
    """The first layer's sums for each target type, if it reads its rows in no other way."""
    dense: bool = False
    """Whether each type's rows come as one decoded float32 matrix, and not where they lie."""

    def applied(self, blocks: Sequence[Block], view: View) -> list[Block]:
        """Return freshly sampled blocks with their edges' facts, and transformed.

        The first also asks for the rows of any stored tables. Only the first block of dense rows
        keeps its nodes' times, which `to_pyg` passes on.
        """
        ready: list[Block] = []
        for block in blocks:
            block_view = replace(view, times=block.moments.by_type()) if block.moments else view
            if view.graph.edge_inputs:
                block = with_facts(block, block_view, with_times=self.dense)
            if self.transform:
                block = self.transform(block, block_view)
            keeps_times = self.dense and not ready
            ready.append(
                replace(block, moments=None) if block.moments and not keeps_times else block
            )
        ready[0] = ready[0].with_stored(view.graph.stored_types)
        return ready

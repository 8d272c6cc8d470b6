"""MeCache's Meta Reduction, and the plain PCA that it is compared with."""

from collections.abc import Sequence
from dataclasses import dataclass

from quietgnn.errors import QuietGNNError
from quietgnn.reduction.reduce import Request


@dataclass(frozen=True)
class Meta:
    level: Sequence[int]
    """The predicted type's width, and every other featured type's."""

    def widths(self, request: Request) -> dict[str, int]:
        predicted, other = self.level
        graph = request.graph
        return {t: predicted if t == graph.target.node_type else other for t in graph.features}


@dataclass(frozen=True)
class PCA(Meta):
    """One width for all types."""

    def __post_init__(self) -> None:
        if (width := self.level[0]) != self.level[1]:
            raise QuietGNNError(
                f"reduction=pca gives all types one width. Type reduction.level=[{width},{width}], "
                "or reduction=meta."
            )

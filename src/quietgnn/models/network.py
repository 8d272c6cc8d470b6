"""What training asks of any model."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from torch import Tensor, nn

from quietgnn.kernels.rows import Rows
from quietgnn.loader.extras import Extras
from quietgnn.sampling.block import Block


@dataclass(frozen=True)
class Shape:
    """The sizes that every model takes."""

    layers: int
    hidden: int
    embedding_dim: int
    dropout: float
    outputs: int
    """The task's, for each seed."""
    norm: str = "none"
    """Of hidden values: none, layer or l2."""


class Outputs(NamedTuple):
    """Of the seeds."""

    hidden: Tensor
    """The last hidden values. A model that shows none gives its logits."""
    logits: Tensor


class Network(nn.Module, ABC):
    linear: ClassVar[bool] = False
    """Whether its layers only sum rows before they multiply, as push-down needs."""

    @property
    def nbytes(self) -> int:
        return sum(parameter.nbytes for parameter in self.parameters())

    @abstractmethod
    def extras(self) -> Extras:
        """What it needs of the loader."""

    @abstractmethod
    def outputs(
        self,
        blocks: Sequence[Block],
        rows: Mapping[str, Rows],
        key: int,
        sums: list[Tensor] | None = None,
    ) -> Outputs:
        """`key` fixes the dropout masks. `sums` are those that its extras ask for."""

    def forward(self, blocks: Sequence[Block], rows: Mapping[str, Rows], key: int) -> Tensor:
        """[seeds, outputs]."""
        return self.outputs(blocks, rows, key).logits

"""What training asks of any model."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

import torch
from torch import Tensor, nn

from quietgnn.graph.graph import TypedGraph
from quietgnn.graph.stored import StoredGraph, StoredRows
from quietgnn.kernels.rows import Rows
from quietgnn.loader.extras import Extras
from quietgnn.options import Choices
from quietgnn.sampling.block import Block
from quietgnn.sampling.seeding import Pairs

LINEAR_ONES = "Type model=rgcn, sage or gcn"
"""The advice in refusals of options that need one of our linear models."""


@dataclass(frozen=True)
class Shape:
    """The sizes that every model takes."""

    layers: int
    hidden: int
    embedding_dim: int
    dropout: float
    outputs: int
    """How many values the task needs for each node that the last layer computes."""
    norm: str = "none"
    """The normalisation of hidden values: none, layer or l2."""


class Outputs(NamedTuple):
    """A model's rows for the last block's targets, concatenated type after type."""

    hidden: Tensor
    """The last hidden values. A model that exposes none gives its logits."""
    logits: Tensor


def end_to_end(parts: Sequence[Tensor]) -> Tensor:
    """Concatenate tensors along their rows. A single tensor is returned without a copy."""
    return parts[0] if len(parts) == 1 else torch.cat(list(parts))


class Head(nn.Module):
    """The module that turns the nodes' outputs into the seeds' outputs.

    This base class is the identity, for tasks whose seeds are the nodes themselves.
    """

    def forward(self, outputs: Tensor, pairs: Pairs | None) -> Tensor:
        """Return a row for each seed. Where seeds are edges, `pairs` index their ends' outputs."""
        return outputs

    def regularized(self, loss_sum: Tensor, outputs: Tensor, pairs: Pairs | None) -> Tensor:
        """Return `loss_sum` plus this head's penalty on the nodes' `outputs`, if it has one."""
        return loss_sum


class Network(nn.Module, ABC):
    """The interface of every model that the training loop can run."""

    linear: ClassVar[bool] = False
    """Whether its layers only sum rows before they multiply, as push-down needs."""
    takes_subgraph: ClassVar[bool] = False
    """Whether it runs on one subgraph, as PyG's modules do, and so reads no edge's facts."""
    samples: ClassVar[bool] = True
    """Whether it reads sampled neighbours. If not, it reads only the tables of `stored_rows`."""
    reads_labels: ClassVar[bool] = False
    """Whether the training labels are among its inputs, so that a run must keep them."""
    bias_columns: ClassVar[int] = 0
    """How many columns follow the task's in a node's output. A link's score takes them unscaled."""
    new_rows: ClassVar[Literal["mean", "zeros"]] = "mean"
    """The learned row of a node that a trained model has never seen: its type's mean, or zeros."""

    def __init__(self) -> None:
        super().__init__()
        self.head = Head()
        """The task's head. It is kept here, so that it is trained and saved with the model."""

    @classmethod
    def refusals(cls, choices: Choices) -> Iterator[str]:
        """Yield a message for each of the job's other options that this model cannot go with."""
        if choices.keys.get("parallel.pushdown") and not cls.linear:
            yield (
                f"parallel.pushdown needs a first layer that sums, and {choices.typed('model')} "
                f"weighs each row by attention or another rule. {LINEAR_ONES}, or remove "
                "parallel.pushdown."
            )
        if choices.keys["train.first_layer"] == "stored" and not cls.linear:
            yield (
                "train.first_layer=stored needs a first layer that sums, and "
                f"{choices.typed('model')} weighs each row by attention or another rule. "
                f"{LINEAR_ONES}, or remove train.first_layer."
            )

    @classmethod
    def is_layerwise(cls) -> bool:
        """Tell whether the layers can be run one at a time, as `Model.infer` does."""
        return False

    def stored_rows(self, graph: TypedGraph) -> StoredRows:
        """Return the sums to store, under `train.first_layer=stored` or without `samples`."""
        raise NotImplementedError

    def read_stored(self, graph: StoredGraph) -> None:
        """Read the graph's stored tables from now on. It is called again once they are filled."""
        raise NotImplementedError

    def start_at(self, logits: Tensor) -> None:
        """Add `logits` to an untrained model's last bias, if the model knows which that is."""

    def running_statistics(self) -> list[Tensor]:
        """Return the buffers that training changes, and that would differ from rank to rank."""
        return []

    @property
    def nbytes(self) -> int:
        """The size of all parameters, in bytes."""
        return sum(parameter.nbytes for parameter in self.parameters())

    @abstractmethod
    def extras(self) -> Extras:
        """Return what the model needs from the loader, besides blocks and rows."""

    @abstractmethod
    def outputs(
        self,
        blocks: Sequence[Block],
        rows: Mapping[str, Rows],
        key: int,
        sums: list[Tensor] | None = None,
    ) -> Outputs:
        """Return the hidden values and the logits of the last block's targets.

        Args:
            blocks: One block for each layer, from the input layer on.
            rows: The input rows of the first block's sources, by table.
            key: The random key that fixes the dropout masks.
            sums: The first layer's sums, where the loader took them ahead as `extras` asked.
        """

    def forward(self, blocks: Sequence[Block], rows: Mapping[str, Rows], key: int) -> Tensor:
        """Return the [nodes, outputs] logits, before the head."""
        return self.outputs(blocks, rows, key).logits

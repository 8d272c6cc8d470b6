"""The forms in which a job sends its rows and its dense gradients."""

from collections.abc import Iterable
from dataclasses import dataclass

from torch import Tensor

from quietgnn.comm.wire.all_reduce import AllReduce, ErrorFeedback, PowerSGD
from quietgnn.comm.wire.codecs import PLAIN, BFloat16, Codec, Quantized

_DENSE_CODECS = {"bfloat16": BFloat16(), "int8": Quantized(bits=8)}


@dataclass(frozen=True)
class Wire:
    """A job's choice of a codec for rows, and of an all-reduce for dense gradients."""

    codec: Codec = PLAIN
    """The codec of features, partial sums, embeddings, their gradients, and CAGNET activations."""
    dense: str = "float32"
    """The form of the gradients of the parameters that every rank has."""
    rank: int = 4
    """The rank of PowerSGD's factors."""
    factors: str = "float32"
    """The form in which those factors travel."""

    def all_reduce(self, parameters: Iterable[Tensor], exact: int, ranks: int) -> AllReduce:
        """Return the all-reduce that `dense` names, for the trainable ones among `parameters`.

        `exact` is the number of words that follow the gradients, and are never rounded.
        """
        shapes = [parameter.shape for parameter in parameters if parameter.requires_grad]
        if ranks == 1 or self.dense == "float32":
            return AllReduce(shapes, exact, ranks)
        if self.dense == "powersgd":
            return PowerSGD(shapes, exact, ranks, self.rank, _DENSE_CODECS.get(self.factors))
        return ErrorFeedback(shapes, exact, ranks, _DENSE_CODECS[self.dense])

"""A matrix whose rows lie scattered over several buffers, and are read where they lie."""

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor


@dataclass(frozen=True)
class Rows:
    """Row i is row `index[i]` of the buffers laid end to end."""

    buffers: tuple[Tensor, ...]
    """Contiguous matrices of one width, on one device. They are read as float32.

    Each has the first one's type, or else float32, as partial sums of narrow rows do.
    """
    index: Tensor
    sink: Tensor | None = None
    """Where autograd delivers the rows' gradient, shaped like them. Its values are never read."""

    @classmethod
    def of(cls, *matrices: Tensor) -> "Rows":
        """The rows of `matrices`, in order and without gradient."""
        index = torch.arange(sum(map(len, matrices)), dtype=torch.int32, device=matrices[0].device)
        return cls(tuple(matrix.detach().contiguous() for matrix in matrices), index)

    @classmethod
    def tracking(cls, matrix: Tensor) -> "Rows":
        """The rows of `matrix`, whose gradient flows back into it."""
        return replace(cls.of(matrix), sink=matrix if matrix.requires_grad else None)

    def learnable(self) -> "Rows":
        """These rows with a sink of their own, which takes no memory until it has a gradient."""
        zero = torch.zeros((), device=self.device)
        return replace(self, sink=zero.expand(len(self), self.width).requires_grad_())

    def gradient(self) -> Tensor:
        """What the backward pass left in the sink of `learnable` rows."""
        if self.sink is None or self.sink.grad is None:
            return torch.zeros(len(self), self.width, device=self.device)
        return self.sink.grad

    def __len__(self) -> int:
        return len(self.index)

    @property
    def width(self) -> int:
        return self.buffers[0].shape[1]

    @property
    def dtype(self) -> torch.dtype:
        return self.buffers[0].dtype

    @property
    def device(self) -> torch.device:
        return self.index.device

    @cached_property
    def addresses(self) -> Tensor:
        """Where each row starts, as int64. Valid while this object lives.

        The address of a float32 row among narrower ones is negated.
        """
        index, start = self.index.long(), 0
        addresses = index
        for buffer in filter(len, self.buffers):
            if buffer.shape[1] != self.width or buffer.dtype not in (self.dtype, torch.float32):
                raise ValueError("the buffers differ in width or type")
            if not buffer.is_contiguous():
                raise ValueError("a buffer is not contiguous")
            sign, stride = 1 if buffer.dtype == self.dtype else -1, self.width * buffer.itemsize
            own = (index * (sign * stride)).add_(sign * (buffer.data_ptr() - start * stride))
            addresses = torch.where(index >= start, own, addresses) if start else own
            start += len(buffer)
        # A device is not asked, as the host would have to wait for its answer.
        if index.is_cpu and len(index) and not 0 <= self.index.min() <= self.index.max() < start:
            raise IndexError("a row index lies outside the buffers")
        return addresses

"""A matrix whose rows lie scattered over several buffers, and are read where they lie."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from quietgnn.kernels import memory
from quietgnn.kernels.jit import kernel, run_split
from quietgnn.kernels.pointers import AHEAD, prefetch, widen

_KERNEL_TYPES = {torch.float32: np.float32, torch.float16: np.uint16, torch.int8: np.int8}


@dataclass(frozen=True)
class Rows:
    """Row i is row `index[i]` of the buffers laid end to end."""

    buffers: tuple[Tensor, ...]
    """Contiguous matrices of one width and type, on one device. They are read as float32."""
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
    def device(self) -> torch.device:
        return self.index.device

    @property
    def on_host(self) -> bool:
        return self.device.type == "cpu"

    @property
    def like(self) -> np.ndarray:
        """Tells a kernel the stored number type, as `widen` takes it."""
        return np.empty(0, _KERNEL_TYPES[self.buffers[0].dtype])

    @cached_property
    def addresses(self) -> np.ndarray:
        """Where each row starts in host memory. Valid while this object lives."""
        first = self.buffers[0]
        for buffer in self.buffers:
            if (buffer.shape[1], buffer.dtype) != (self.width, first.dtype):
                raise ValueError("the buffers differ in width or type")
            if not buffer.is_contiguous():
                raise ValueError("a buffer is not contiguous")
        bases = np.array([buffer.data_ptr() for buffer in self.buffers])
        sizes = np.array([len(buffer) for buffer in self.buffers])
        return _resolve(self.index.numpy(), bases, sizes, self.width * first.element_size())


def gather(rows: Rows) -> Tensor:
    """A dense copy of the rows, outside autograd."""
    if not rows.on_host:
        return gather_twin(rows).detach()
    out = memory.empty(len(rows), rows.width)
    gather_into(out, rows, rows.addresses)
    return out


def gather_into(out: Tensor, rows: Rows, addresses: np.ndarray) -> None:
    """Copy those of the host's `rows` that lie at `addresses`."""
    run_split(_gather, len(out), out.numel(), addresses, rows.like, out.numpy())


def gather_twin(rows: Rows) -> Tensor:
    """A dense copy of the rows, whose gradient flows to their sink."""
    out = torch.zeros(len(rows), rows.width, device=rows.device)
    local = rows.index
    for buffer in filter(len, rows.buffers):
        # Selecting by mask would make the host wait for the device.
        part = buffer.index_select(0, local.clamp(0, len(buffer) - 1)).float()
        out = torch.where(local[:, None] >= 0, part, out)
        local = local - len(buffer)
    return out if rows.sink is None else out + (rows.sink - rows.sink.detach())


def assign(rows: Rows, values: Tensor) -> None:
    """Overwrite the rows where they lie. They must be distinct."""
    local = rows.index.long()
    for buffer in rows.buffers:
        inside = (local >= 0) & (local < len(buffer))
        buffer[local[inside]] = values[inside]
        local = local - len(buffer)


@kernel
def _resolve(index: np.ndarray, bases: np.ndarray, sizes: np.ndarray, stride: int) -> np.ndarray:
    addresses = np.zeros(len(index), np.int64)
    start = 0
    for buffer in range(len(bases)):
        origin = bases[buffer] - start * stride
        for i in range(len(index)):
            addresses[i] = origin + index[i] * stride if index[i] >= start else addresses[i]
        start += sizes[buffer]
    for row in index:
        if not 0 <= row < start:
            raise IndexError("a row index lies outside the buffers")
    return addresses


@kernel
def _gather(
    start: int, stop: int, addresses: np.ndarray, like: np.ndarray, out: np.ndarray
) -> None:
    width = out.shape[1]
    for i in range(start, stop):
        prefetch(addresses[min(i + AHEAD, stop - 1)], like.itemsize * width)
        row, target = addresses[i], out[i]
        for j in range(width):
            target[j] = widen(row, j, like)

"""Ways to sum the dense gradients over the ranks. Each leaves all ranks with the same sum."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from quietgnn.comm.peers import Message, Peers
from quietgnn.comm.wire.codecs import Codec
from quietgnn.kernels.random import draw_each

_WORD_BYTES = 4
_MAX_BLOCK_WIDTH = 256
"""The most values that share one scale when they are rounded."""


@dataclass
class AllReduce:
    """The plain all-reduce of one flat float32 buffer, and the base of the compressed ones.

    The buffer holds gradients of these `shapes`, and then `exact` words that are never rounded.
    """

    shapes: Sequence[torch.Size]
    exact: int
    ranks: int
    state: dict[str, Tensor] = field(default_factory=dict, init=False)
    """The tensors that a step leaves for the next. They differ between ranks."""

    @property
    def size(self) -> int:
        """The number of gradient values, without the exact words."""
        return sum(map(math.prod, self.shapes))

    @property
    def step_bytes(self) -> int:
        """The bytes that all ranks together send in one step."""
        return 2 * (self.ranks - 1) * _WORD_BYTES * (self.size + self.exact)

    def __call__(self, flat: Tensor, peers: Peers) -> None:
        """Replace the buffer `flat` with its sum over all ranks, in place. Collective."""
        peers.all_reduce(flat, "gradients")


@dataclass
class ErrorFeedback(AllReduce):
    """A reduce-scatter and an all-gather, both rounded. The error is added to the next step."""

    codec: Codec

    @property
    def step_bytes(self) -> int:
        blocks, width = self._blocks_per_rank
        bytes_per_peer = 2 * blocks * self.codec.row_bytes(width) + _WORD_BYTES * self.exact
        return self.ranks * (self.ranks - 1) * bytes_per_peer

    def __call__(self, flat: Tensor, peers: Peers) -> None:
        codec, ranks = self.codec, self.ranks
        blocks, width = self._blocks_per_rank
        if not self.state:
            self.state["residual"] = flat.new_zeros(ranks * blocks, width)
        residual = self.state["residual"]
        gradients, words = flat.split([self.size, self.exact])

        # Reduce-scatter: each rank gets everyone's terms of its blocks, and all the exact words.
        residual.view(-1)[: self.size] += gradients
        sent = codec.encode(residual)
        counts, ones = [blocks] * ranks, [1] * ranks
        terms, all_words = peers.exchange(
            [Message(sent, counts, counts), Message(words.repeat(ranks, 1), ones, ones)],
            "gradients",
        )
        residual -= codec.decode(sent, residual)

        # All-gather. The sum is taken in this rank's part of the residual, which keeps its error.
        local_sum = residual.view(ranks, blocks, width)[peers.rank]
        local_sum += codec.decode(terms, residual).view(ranks, blocks, width).sum(0)
        gathered = torch.cat(peers.all_gather(codec.encode(local_sum), "gradients", counts))
        total = codec.decode(gathered, residual)
        local_sum -= total.view(ranks, blocks, width)[peers.rank]
        gradients.copy_(total.view(-1)[: self.size])
        words.copy_(all_words.sum(0))

    @property
    def _blocks_per_rank(self) -> tuple[int, int]:
        """The number of blocks that each rank sums, and the number of values in a block."""
        blocks = math.ceil(self.size / self.ranks / _MAX_BLOCK_WIDTH)
        return blocks, math.ceil(self.size / self.ranks / blocks)


@dataclass
class PowerSGD(AllReduce):
    """PowerSGD (Vogels, Karimireddy and Jaggi, NeurIPS 2019), with error feedback.

    In one step of power iteration, a matrix M is sent as P = MQ and then Q = M'P. Vectors, and
    matrices that are no larger than those two factors, are sent whole.
    """

    rank: int
    """The number of columns of P and Q."""
    codec: Codec | None = None
    """The codec that rounds the factors, and what is sent whole. With None, they are float32."""

    @property
    def step_bytes(self) -> int:
        factored = self._factored_shapes.values()
        whole = self.size - sum(map(math.prod, factored))
        lefts = self._sum_of(self.rank * sum(rows for rows, _ in factored) + whole, self.exact)
        rights = self._sum_of(self.rank * sum(columns for _, columns in factored), 0)
        return lefts.step_bytes + (rights.step_bytes if factored else 0)

    def __call__(self, flat: Tensor, peers: Peers) -> None:
        *parts, words = flat.split([*map(math.prod, self.shapes), self.exact])
        gradients = {n: parts[n].view(shape) for n, shape in self._factored_shapes.items()}
        whole = {f"residual/{n}": part for n, part in enumerate(parts) if n not in gradients}
        if not self.state:
            self._initialize_state(gradients)
        matrices = [self.state[f"residual/{n}"].add_(gradient) for n, gradient in gradients.items()]
        bases = [self.state[f"basis/{n}"] for n in gradients]

        # P = MQ, summed over the ranks and made orthonormal. Any P that all ranks share will do,
        # so its rounding needs no feedback.
        lefts = list(map(torch.mm, matrices, bases))
        for key in whole.keys() & self.state:
            whole[key] += self.state.pop(key)
        errors = self._sum_together([*lefts, *whole.values()], words, peers)
        self.state.update(zip(whole, errors[len(lefts) :], strict=False))
        lefts = [torch.linalg.qr(left).Q for left in lefts]

        # Q = M'P. What PQ' misses of this rank's M stays as its residual, with Q's rounding.
        rights = [matrix.T @ left for matrix, left in zip(matrices, lefts, strict=True)]
        for matrix, left, right in zip(matrices, lefts, rights, strict=True):
            matrix -= left @ right.T
        errors = self._sum_together(rights, words[:0], peers)
        for matrix, left, error in zip(matrices, lefts, errors, strict=False):
            matrix += left @ error.T

        for gradient, left, right, basis in zip(
            gradients.values(), lefts, rights, bases, strict=True
        ):
            torch.mm(left, right.T, out=gradient)
            if self.codec:  # Values that share a scale must be of one size, as the vectors are.
                right = torch.nn.functional.normalize(right, dim=0, eps=1e-30)
            # Q is the next basis, but for columns of zeros, which would stay zero for ever.
            basis.copy_(right.where(right.any(0), basis))

    def _sum_of(self, size: int, exact: int) -> AllReduce:
        """Return a new all-reduce of `size` values and `exact` words, in the factors' form."""
        layout = [torch.Size([size])], exact, self.ranks
        return ErrorFeedback(*layout, self.codec) if self.codec else AllReduce(*layout)

    def _sum_together(self, tensors: Sequence[Tensor], words: Tensor, peers: Peers) -> list[Tensor]:
        """Sum each tensor and the exact `words` over the ranks in place, all at once. Collective.

        Returns what rounding has left unsent of each tensor, or no tensors if nothing is rounded.
        """
        if not tensors:
            return []
        # A factor's columns differ in size, so those that are rounded travel one after another.
        views = [tensor.t() if self.codec else tensor for tensor in tensors]
        sizes = [view.numel() for view in views]
        flat = torch.cat([*(view.reshape(-1) for view in views), words])
        all_reduce = self._sum_of(sum(sizes), len(words))
        all_reduce(flat, peers)
        for view, total in zip([*views, words], flat.split([*sizes, len(words)]), strict=True):
            view.copy_(total.view(view.shape))
        if not self.codec:
            return []
        errors = all_reduce.state["residual"].view(-1)[: sum(sizes)].split(sizes)
        return [e.view(view.shape).t().clone() for e, view in zip(errors, views, strict=True)]

    def _initialize_state(self, gradients: dict[int, Tensor]) -> None:
        """Give each matrix a zero residual, and a basis of random signs that all ranks share."""
        for n, gradient in gradients.items():
            signs = draw_each(n, torch.arange(gradient.shape[1] * self.rank)) % 2 * 2 - 1
            self.state[f"basis/{n}"] = signs.view(-1, self.rank).to(gradient)
            self.state[f"residual/{n}"] = torch.zeros_like(gradient)

    @property
    def _factored_shapes(self) -> dict[int, tuple[int, int]]:
        """The matrix shapes of the gradients that are sent as two factors, by parameter number."""
        factored = {}
        for n, shape in enumerate(self.shapes):
            if not shape:
                continue
            rows, columns = math.prod(shape[:-1]), shape[-1]
            if self.rank * (rows + columns) < rows * columns:
                factored[n] = (rows, columns)
        return factored

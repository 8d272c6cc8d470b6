"""The values that embeddings start from. They depend on neither the ranks nor the home."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor

from quietgnn.graph.disk import row_chunks
from quietgnn.kernels.random import derive_key

_RANGE = 0.1


def initial_chunks(
    name: str, count: int, width: int, seed: int
) -> Iterator[tuple[slice, Callable[[], Tensor]]]:
    """Runs of a type's rows, each with a function that makes its values."""

    def make(chunk: slice) -> Tensor:
        generator = torch.Generator().manual_seed(derive_key(seed, name, chunk.start))
        return torch.empty(chunk.stop - chunk.start, width).uniform_(
            -_RANGE, _RANGE, generator=generator
        )

    return ((chunk, partial(make, chunk)) for chunk in row_chunks(count, width))

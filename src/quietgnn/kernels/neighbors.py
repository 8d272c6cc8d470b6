"""Uniform neighbour sampling without replacement, by Floyd's method."""

import numpy as np
import torch
from torch import Tensor

from quietgnn.kernels.jit import kernel
from quietgnn.kernels.random import draw, draw_twin


@kernel
def sample_neighbors(
    indptr: np.ndarray, indices: np.ndarray, nodes: np.ndarray, fanout: int, key: int
) -> tuple[np.ndarray, np.ndarray]:
    """Up to `fanout` in-neighbours of each node (all if it is -1), as offsets and source ids.

    A node's choice depends on `key` and its own id alone. Degrees must be below 2^31.
    """
    # Separate passes keep the random reads independent, so the processor overlaps them.
    starts = np.empty(len(nodes), np.int64)
    degrees = np.empty(len(nodes), np.int64)
    offsets = np.zeros(len(nodes) + 1, np.int64)
    for i in range(len(nodes)):
        starts[i] = indptr[nodes[i]]
        degrees[i] = indptr[nodes[i] + 1] - starts[i]
        offsets[i + 1] = offsets[i] + (degrees[i] if fanout < 0 else min(degrees[i], fanout))

    picks = np.empty(offsets[-1], np.int64)
    for i in range(len(nodes)):
        first, count = offsets[i], offsets[i + 1] - offsets[i]
        if count == degrees[i]:
            for j in range(count):
                picks[first + j] = starts[i] + j
            continue
        node_key = draw(key, nodes[i])
        for j in range(count):
            top = degrees[i] - count + j
            pick = starts[i] + ((draw(node_key, j) >> 31) * (top + 1) >> 32)
            taken = False
            for earlier in range(j):
                taken |= picks[np.uint64(first + earlier)] == pick
            picks[first + j] = starts[i] + top if taken else pick

    for e in range(len(picks)):
        picks[e] = indices[picks[e]]
    return offsets, picks


def sample_neighbors_twin(
    indptr: Tensor, indices: Tensor, nodes: Tensor, fanout: int, key: int
) -> tuple[Tensor, Tensor]:
    starts = indptr[nodes].long()
    degrees = indptr[nodes + 1] - starts
    counts = degrees if fanout < 0 else degrees.clamp(max=fanout)
    offsets = torch.cat([counts.new_zeros(1), counts.cumsum(0)])
    owner = torch.repeat_interleave(counts)
    positions = torch.arange(len(owner), device=nodes.device) - offsets[owner]

    crowded = counts < degrees
    node_keys = draw_twin(key, nodes[crowded])
    chosen = nodes.new_empty(len(node_keys), max(fanout, 0))
    for j in range(fanout):
        top = degrees[crowded] - fanout + j
        pick = (draw_twin(node_keys, nodes.new_tensor(j)) >> 31) * (top + 1) >> 32
        chosen[:, j] = torch.where((chosen[:, :j] == pick[:, None]).any(1), top, pick)
    positions[crowded[owner]] = chosen.flatten()
    return offsets, indices[starts[owner] + positions].long()

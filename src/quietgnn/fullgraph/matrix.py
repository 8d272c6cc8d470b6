"""Blocks of the adjacency matrix, cut from the mapped graph. No rank builds the whole."""

from copy import copy
from typing import Self

import numpy as np
import scipy.sparse
import torch

from quietgnn.errors import QuietGNNError
from quietgnn.graph.graph import Adjacency
from quietgnn.kernels.edges import Edges
from quietgnn.kernels.ids import group_by, id_dtype
from quietgnn.kernels.jit import kernel
from quietgnn.kernels.random import draw


class Matrix:
    """A[v, u] counts the edges from u to v. Normalised, it is D^-1/2 (A + I) D^-1/2.

    D is one more than the in-degree. Rows and columns are numbered part after part.
    """

    def __init__(self, edges: Adjacency, owners: np.ndarray, parts: int, normalize: bool) -> None:
        self.bounds, order = group_by(owners.astype(np.int64), parts)
        self._nodes = order.astype(id_dtype(len(order)))
        self._edges, self._normalize, self._transposed = edges, normalize, False
        self._norms = np.ones(len(order), np.float32)
        if normalize:
            self._norms /= np.sqrt(self._norms + np.diff(edges.indptr))
        self._column_of = np.full(len(order), -1, np.int32)

    @property
    def nonzeros(self) -> int:
        return len(self._edges.indices) + self._normalize * len(self._nodes)

    def nodes(self, vertices: range | np.ndarray) -> np.ndarray:
        """The graph's own ids. Within a part they ascend."""
        if isinstance(vertices, range):
            return self._nodes[vertices.start : vertices.stop]
        return self._nodes[vertices]

    def transposed(self) -> Self:
        """The matrix itself, if it is symmetric."""
        if _asymmetry(*self._edges) == 0:
            return self
        flipped = copy(self)
        flipped._transposed = not self._transposed
        return flipped

    def block(self, rows: range | np.ndarray, columns: range | np.ndarray) -> Edges:
        targets, sources = self.nodes(rows), self.nodes(columns)
        if self._transposed:
            targets, sources = sources, targets
        self._column_of[sources] = np.arange(len(sources))
        offsets, found, weights = _extract(
            *self._edges, targets, self._column_of, self._norms, self._normalize
        )
        self._column_of[sources] = -1
        if len(found) >= 2**31:
            raise QuietGNNError(f"One block of the graph has {len(found):,} edges. Use more ranks.")
        if self._transposed:
            shape = len(targets), len(sources)
            turned = scipy.sparse.csr_array((weights, found, offsets), shape).tocsc()
            offsets, found, weights = turned.indptr, turned.indices, turned.data
        indices = (part.astype(np.int32, copy=False) for part in (offsets, found))
        return Edges(*map(torch.from_numpy, (*indices, weights)))


@kernel
def _extract(
    indptr: np.ndarray,
    indices: np.ndarray,
    targets: np.ndarray,
    column_of: np.ndarray,
    norms: np.ndarray,
    loops: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    offsets = np.zeros(len(targets) + 1, np.int64)
    for row, v in enumerate(targets):
        count = int(loops and column_of[v] >= 0)
        for u in indices[indptr[v] : indptr[v + 1]]:
            count += column_of[u] >= 0
        offsets[row + 1] = offsets[row] + count
    columns, weights = np.empty(offsets[-1], np.int32), np.empty(offsets[-1], np.float32)
    size = 0
    for v in targets:
        for e in range(indptr[v], indptr[v + 1] + loops):
            u = indices[e] if e < indptr[v + 1] else v
            if column_of[u] >= 0:
                columns[size], weights[size] = column_of[u], norms[u] * norms[v]
                size += 1
    return offsets, columns, weights


@kernel
def _asymmetry(indptr: np.ndarray, indices: np.ndarray) -> int:
    """A hash of the edges less that of their reverses. It is zero by chance once in 2^63."""
    total = 0
    for v in range(len(indptr) - 1):
        for u in indices[indptr[v] : indptr[v + 1]]:
            total += draw(draw(0, u), v) - draw(draw(0, v), u)
    return total

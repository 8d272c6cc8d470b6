"""Feature rows that are mostly zeros. They stay compressed until they are read."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, TypeAlias

import numpy as np
import scipy.sparse

from quietgnn.graph.absent import AbsentRows
from quietgnn.graph.padded import PaddedRows
from quietgnn.kernels.jit import kernel
from quietgnn.storage.artifacts import map_array
from quietgnn.storage.capacity import require_memory

_PARTS = ("indptr", "indices", "values")
_MIN_VALUES = 1 << 18
"""A matrix with no more values than this, zeros included, is stored dense."""
_MAX_DENSITY = 1 / 8
"""A matrix with this share of nonzero entries, or more, is stored dense."""
_BATCH_ROWS = 100_000
"""How many rows a batch may well read. So many must fit in memory once they are expanded."""


def stays_sparse(shape: tuple[int, int], entries: int) -> bool:
    """Tell whether compressing saves enough to pay for expanding each batch's rows.

    `entries` is the number of nonzero values in the matrix.
    """
    values = shape[0] * shape[1]
    return values > _MIN_VALUES and entries < _MAX_DENSITY * values


@dataclass(frozen=True, eq=False)
class SparseRows:
    """A matrix in CSR form, which is indexed like the dense float32 matrix that it stands for."""

    indptr: np.ndarray
    indices: np.ndarray
    values: np.ndarray
    width: int
    dtype: ClassVar[np.dtype] = np.dtype(np.float32)
    itemsize: ClassVar[int] = 4
    ndim: ClassVar[int] = 2

    @classmethod
    def of(cls, matrix: Any, node_type: str) -> "SparseRows":
        """Convert any SciPy sparse matrix. One that is too wide to train on is refused."""
        rows = min(matrix.shape[0], _BATCH_ROWS)
        width = matrix.shape[1]
        batch_bytes = cls.itemsize * rows * width
        require_memory(
            {f"{rows:,} rows of the {width:,} features of '{node_type}'": batch_bytes},
            "Keep fewer columns. In place of an identity matrix give none, and rows are learned.",
        )
        with np.errstate(over="ignore"):
            matrix = scipy.sparse.csr_array(matrix, dtype=np.float32, copy=True)
        matrix.sum_duplicates()
        return cls(matrix.indptr, matrix.indices, matrix.data, width)

    @classmethod
    def open(cls, folder: Path, width: int, stem: str = "") -> "SparseRows":
        """Memory-map the rows that `save` wrote to `folder` with the same `stem`."""
        indptr, indices, values = (map_array(folder / f"{stem}{part}.npy") for part in _PARTS)
        return cls(indptr, indices, values, width)

    def save(self, folder: Path, stem: str = "") -> None:
        """Write the three CSR arrays to `folder`, in files whose names start with `stem`."""
        for part in _PARTS:
            np.save(folder / f"{stem}{part}.npy", getattr(self, part))

    def __len__(self) -> int:
        return len(self.indptr) - 1

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.width

    @property
    def nbytes(self) -> int:
        """The size of the rows once expanded, which is how they travel and are cached."""
        return self.itemsize * len(self) * self.width

    def __getitem__(self, key: Any) -> np.ndarray:
        """Return dense rows, chosen by a slice, a mask or ids, and perhaps only some columns."""
        rows, columns = key if isinstance(key, tuple) else (key, slice(None))
        ids = np.arange(*rows.indices(len(self))) if isinstance(rows, slice) else np.asarray(rows)
        ids = np.flatnonzero(ids) if ids.dtype == bool else ids.astype(np.int64)
        dense = np.empty((ids.size, self.width), self.dtype)
        starts, stops = self.indptr[:-1][ids.ravel()], self.indptr[1:][ids.ravel()]
        _expand(starts, stops, self.indices, self.values, dense)
        return dense.reshape(*ids.shape, self.width)[..., columns]

    def take(self, ids: np.ndarray, columns: range) -> "SparseRows":
        """Return the rows `ids`, cut to `columns`, and still compressed."""
        whole = scipy.sparse.csr_array((self.values, self.indices, self.indptr), self.shape)
        part = whole[ids][:, columns.start : columns.stop]
        return SparseRows(part.indptr, part.indices, part.data, len(columns))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)


LazyRows: TypeAlias = SparseRows | PaddedRows
"""Rows that are made only when they are read."""
FeatureRows: TypeAlias = np.ndarray | LazyRows | AbsentRows


@kernel
def _expand(
    starts: np.ndarray, stops: np.ndarray, indices: np.ndarray, values: np.ndarray, out: np.ndarray
) -> None:
    """Fill each row of `out` with zeros, and the CSR entries from its start to its stop."""
    for row in range(len(out)):
        out[row] = 0
        for entry in range(starts[row], stops[row]):
            out[row, indices[entry]] = values[entry]

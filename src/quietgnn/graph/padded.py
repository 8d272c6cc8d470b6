"""Feature rows with rows of zeros after them, for nodes of which nothing is known."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np


@dataclass(frozen=True, eq=False)
class PaddedRows:
    """A matrix and `padding` more rows of zeros. The matrix is not copied."""

    rows: Any
    padding: int
    ndim: ClassVar[int] = 2

    def __len__(self) -> int:
        return len(self.rows) + self.padding

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.rows.shape[1]

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(self.rows.dtype)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.itemsize * len(self) * self.shape[1]

    def __getitem__(self, key: Any) -> np.ndarray:
        """Return the rows of a slice, or of some ids, and perhaps only some columns."""
        key, columns = key if isinstance(key, tuple) else (key, slice(None))
        ids = np.arange(*key.indices(len(self))) if isinstance(key, slice) else np.asarray(key)
        is_stored = ids < len(self.rows)
        found = np.zeros((len(ids), self.shape[1]), self.dtype)
        found[is_stored] = self.rows[ids[is_stored]]
        return found[:, columns]

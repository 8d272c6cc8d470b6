"""Reads pickles of arrays and plain containers, and refuses all others without running them."""

import collections
import pickle
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from quietgnn.errors import QuietGNNError


def _latin1_bytes(text: str, encoding: str) -> bytes:
    """How Python 3 writes bytes under protocol 2."""
    return text.encode("latin1")


_SAMPLE = np.empty(0)
_ALLOWED: dict[tuple[str, str], Any] = {
    ("numpy", "ndarray"): np.ndarray,
    ("numpy", "dtype"): np.dtype,
    ("numpy", "_reconstruct"): _SAMPLE.__reduce__()[0],
    ("numpy", "_frombuffer"): _SAMPLE.__reduce_ex__(5)[0],
    ("numpy", "scalar"): np.int64().__reduce__()[0],
    ("scipy", "csr_matrix"): scipy.sparse.csr_matrix,
    ("collections", "defaultdict"): collections.defaultdict,
    ("builtins", "list"): list,
    ("__builtin__", "list"): list,
    ("_codecs", "encode"): _latin1_bytes,
}


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        # Submodules have moved between releases, so only the package counts. Nothing is imported.
        allowed = _ALLOWED.get((module.split(".")[0], name))
        if allowed is None:
            raise pickle.UnpicklingError(f"it names {module}.{name}, which could run code")
        return allowed


def load_plain_pickle(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            return _PlainUnpickler(file, encoding="latin1").load()
    except (pickle.UnpicklingError, EOFError, ValueError, TypeError, AttributeError) as error:
        raise QuietGNNError(f"{path} is not a pickle of plain arrays: {error}.") from error

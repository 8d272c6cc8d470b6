"""Numbering, grouping and finding ids, on the host and without sorting."""

import numpy as np

from quietgnn.kernels.jit import kernel
from quietgnn.kernels.pointers import prefetch

_IDS_AHEAD = 32
_WINDOW = 16


def id_dtype(limit: int) -> type[np.signedinteger]:
    """The narrower of int32 and int64 that holds every value up to `limit`."""
    return np.int32 if limit < 2**31 else np.int64


@kernel
def relabel(ids: np.ndarray, scratch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct ids in order of first appearance, and each id's position among them.

    `scratch` is an int32 array of zeros with an entry for every possible id. It is left so.
    """
    distinct = np.empty(len(ids) + 1, np.int64)
    positions = np.empty(len(ids), np.int32)
    base = np.int64(scratch.ctypes.data)
    count = 0
    for i in range(len(ids)):
        prefetch(base + 4 * ids[min(i + _IDS_AHEAD, len(ids) - 1)], 1)
        # Whether an id is new cannot be predicted, so this is written without a branch.
        seen = scratch[ids[i]]
        new = np.int64(seen == 0)
        distinct[count] = ids[i]
        count += new  # type: ignore[assignment]
        number = seen + new * count
        scratch[ids[i]] = number
        positions[i] = number - 1
    for i in range(count):
        scratch[distinct[i]] = 0
    return distinct[:count], positions


@kernel
def group_by(keys: np.ndarray, groups: int) -> tuple[np.ndarray, np.ndarray]:
    """A stable counting sort of keys in [0, groups): each group's offset, and the order."""
    offsets = np.zeros(groups + 2, np.int64)
    for key in keys:
        offsets[key + 2] += 1
    for group in range(groups):
        offsets[group + 2] += offsets[group + 1]
    order = np.empty(len(keys), np.int64)
    for i in range(len(keys)):
        order[offsets[keys[i] + 1]] = i
        offsets[keys[i] + 1] += 1
    return offsets[:-1], order


@kernel
def find(keys: np.ndarray, bounds: np.ndarray, shift: int, ids: np.ndarray) -> np.ndarray:
    """Each id's position in the sorted, non-empty `keys`, or -1.

    `bounds[b]` is the position of the first key that is at least `(b + 1) << shift`, and no
    key is as large as `(len(bounds) + 1) << shift`.
    """
    found = np.empty(len(ids), np.int64)
    last = len(keys) - 1
    # In a pass of their own, the directory's reads overlap, and tell which keys to prefetch.
    for i in range(len(ids)):
        bucket = min(ids[i] >> shift, len(bounds))
        found[i] = bounds[bucket - 1] if bucket > 0 else 0
    base = np.int64(keys.ctypes.data)
    for i in range(len(ids)):
        prefetch(base + keys.itemsize * found[min(i + _IDS_AHEAD, len(ids) - 1)], _WINDOW * 4)
        start, wanted = found[i], ids[i]
        if start + _WINDOW <= last and keys[start + _WINDOW] >= wanted:
            below = 0
            for j in range(_WINDOW):  # Of fixed length and without a branch, so it vectorises.
                below += keys[np.uint64(start + j)] < wanted
            position = start + below
        else:
            position = min(start + np.searchsorted(keys[start:], wanted), last)
        found[i] = np.int64(keys[position] == wanted) * (position + 1) - 1
    return found

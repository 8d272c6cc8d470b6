"""Numbering, grouping and finding ids, on the host and without sorting."""

import numpy as np

from quietgnn.kernels.constants import SPLITMIX
from quietgnn.kernels.jit import kernel
from quietgnn.kernels.pointers import prefetch
from quietgnn.storage import spill

_IDS_AHEAD = 32
"""How many ids ahead a loop asks for the memory that it will need."""
_WINDOW = 16
"""How many keys `find` compares at once, before it resorts to a binary search."""


def id_dtype(limit: int) -> type[np.signedinteger]:
    """Return the narrower of int32 and int64 that holds every value up to `limit`."""
    return np.int32 if limit < 2**31 else np.int64


def relabel(ids: np.ndarray, limit: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct ids in order of first appearance, and each id's position among them.

    All ids are below `limit`. A table with a place for every possible id is used only if it is not
    much larger than a hash table, so memory follows the ids and not the graph.
    """
    bits = (2 * len(ids)).bit_length()
    if limit <= 2 << bits:
        return _relabel_by_place(ids, np.zeros(limit, np.int32))
    return _relabel_by_hash(ids, np.zeros(1 << bits, np.int32))


@kernel
def _relabel_by_place(ids: np.ndarray, table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Relabel with a zeroed table that gets, at each id, 1 + its position among the distinct."""
    distinct = np.empty(len(ids) + 1, np.int64)
    positions = np.empty(len(ids), np.int32)
    base = np.int64(table.ctypes.data)
    count = 0
    for i in range(len(ids)):
        prefetch(base + 4 * ids[min(i + _IDS_AHEAD, len(ids) - 1)], 1)
        # Whether an id is new cannot be predicted, so this is written without a branch.
        seen = table[ids[i]]
        new = np.int64(seen == 0)
        distinct[count] = ids[i]
        count += new  # type: ignore[assignment]
        number = seen + new * count
        table[ids[i]] = number
        positions[i] = number - 1
    return distinct[:count], positions


@kernel
def _relabel_by_hash(ids: np.ndarray, table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Relabel with a zeroed hash table, whose length is a power of two, by linear probing.

    A slot holds an id's position plus one, so that 0 marks it as empty.
    """
    distinct = np.empty(len(ids), np.int64)
    positions = np.empty(len(ids), np.int32)
    base = np.int64(table.ctypes.data)
    count = 0
    for i in range(len(ids)):
        coming = ids[min(i + _IDS_AHEAD, len(ids) - 1)]
        prefetch(base + 4 * bucket_of(coming, len(table)), 1)  # type: ignore[arg-type]
        place = bucket_of(ids[i], len(table))
        while table[place] and distinct[table[place] - 1] != ids[i]:
            place = (place + 1) & (len(table) - 1)
        if not table[place]:
            distinct[count] = ids[i]
            count += 1
            table[place] = count
        positions[i] = table[place] - 1
    return distinct[:count], positions


@kernel
def bucket_of(node: int, buckets: int) -> int:
    """Return a node's bucket by Fibonacci hashing. There must be fewer than 2^32 buckets."""
    word = (np.uint64(node) * np.uint64(SPLITMIX[0])) >> np.uint64(32)
    return np.int64((word * np.uint64(buckets)) >> np.uint64(32))  # type: ignore[return-value]


@kernel
def group_by(keys: np.ndarray, groups: int) -> tuple[np.ndarray, np.ndarray]:
    """Sort keys in [0, groups) by a stable counting sort, and return `offsets` and `order`.

    The positions of the keys that equal g are `order[offsets[g]:offsets[g + 1]]`.
    """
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


def count_by(keys: np.ndarray, groups: int, ids: np.ndarray | None = None) -> np.ndarray:
    """Return `np.bincount` of `keys[ids]`, or of all keys, without making a copy of them."""
    counts = np.zeros(groups, np.int64)
    for run in spill.chunks(len(keys) if ids is None else len(ids)):
        chosen = keys[run] if ids is None else keys[ids[run]]
        counts += np.bincount(chosen, minlength=groups)
    return counts


def split_by_key(ids: np.ndarray, keys: np.ndarray, groups: int) -> list[np.ndarray]:
    """Split `ids` into `groups` arrays by their `keys[ids]`, and keep their order in each.

    Large results lie in a mapped file.
    """
    starts = np.append(0, count_by(keys, groups, ids).cumsum())
    out = spill.zeros(len(ids), ids.dtype)
    parts = np.split(out, starts[1:-1])
    _distribute(ids, keys, starts, out)
    return parts


@kernel
def _distribute(ids: np.ndarray, keys: np.ndarray, cursors: np.ndarray, out: np.ndarray) -> None:
    """Write each id to `out` at its group's cursor, and advance that cursor."""
    for node in ids:
        out[cursors[keys[node]]] = node
        cursors[keys[node]] += 1


@kernel
def find(keys: np.ndarray, bounds: np.ndarray, shift: int, ids: np.ndarray) -> np.ndarray:
    """Return each id's position in `keys`, or -1 if it is not among them.

    Args:
        keys: The ids to search among. They are sorted, and there is at least one.
        bounds: A directory of the keys. `bounds[b]` is the position of the first key that is at
            least `(b + 1) << shift`.
        shift: How many low bits of an id the directory ignores. Every key is below `(len(bounds) +
            1) << shift`.
        ids: The ids to look for.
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
        start = found[i]
        wanted = ids[i]
        if start + _WINDOW <= last and keys[start + _WINDOW] >= wanted:
            below = 0
            for j in range(_WINDOW):  # Of fixed length and without a branch, so it vectorises.
                below += keys[np.uint64(start + j)] < wanted
            position = start + below
        else:
            position = min(start + np.searchsorted(keys[start:], wanted), last)
        # This is the position or -1, without a branch.
        found[i] = np.int64(keys[position] == wanted) * (position + 1) - 1
    return found


def occurrences(keys: np.ndarray, groups: int) -> np.ndarray:
    """Return how many equal keys come before each of the `keys`, which are in [0, groups)."""
    offsets, order = group_by(keys, groups)
    earlier = np.empty(len(keys), np.int64)
    earlier[order] = np.arange(len(keys)) - offsets[keys[order]]
    return earlier

"""METIS (Karypis and Kumar, 1998). It cuts the fewest edges, and holds every level in memory."""

from pathlib import Path

import numpy as np

_TRIES = 4
_FEW_EDGES = 1 << 22
"""Up to here, METIS is quick enough to run `_TRIES` times for the best cut."""
_HEADER_WORDS = 3


def cut(parhip_file: Path, parts: int) -> np.ndarray:
    """Return each node's part."""
    import pymetis

    words = np.fromfile(parhip_file, np.int64)
    _, nodes, edges = words[:_HEADER_WORDS]
    offsets, indices, weights = np.split(words[_HEADER_WORDS:], [nodes + 1, nodes + 1 + edges])
    indptr = (offsets - offsets[0]) // words.itemsize
    options = pymetis.Options(seed=0, ncuts=_TRIES if edges < _FEW_EDGES else 1)
    adjacency = pymetis.CSRAdjacency(indptr, indices)
    found = pymetis.part_graph(parts, adjacency, vweights=weights, recursive=False, options=options)
    return np.array(found.vertex_part, np.int16)

"""Which ranks store each feature row. Its owner always does."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from quietgnn.graph.graph import TypedGraph
from quietgnn.graph.partition import Partition
from quietgnn.kernels.jit import kernel
from quietgnn.kernels.random import derive_key, draw
from quietgnn.storage.artifacts import artifact_path, build_once, map_array
from quietgnn.storage.manifests import Manifest

FORMAT = 1
MOST_RANKS = 32
"""A mask is stored in 32 bits, one for each rank."""


def load_placement(
    graph: TypedGraph, partition: Partition, copies: int | None, cap: float | None, work_dir: Path
) -> Mapping[str, np.ndarray]:
    """Return the mask of the ranks that store each row, by type. It is kept in `work_dir`.

    A row is on `copies` ranks. If that is None, it is on its owner and on the ranks whose halo has
    it, which `cap` limits as in `halo_masks`.
    """
    inputs = [FORMAT, graph.key, partition.parts, partition.checksum, copies, cap]
    if graph.stored_types:
        inputs.append(list(graph.features))
    folder = artifact_path(work_dir, "placements", graph.label, inputs)

    def build(draft: Path) -> Manifest:
        for number, table in enumerate(graph.features):
            name = graph.stored_types.get(table, table)
            if copies is None:
                masks = halo_masks(graph, partition, name, cap)
            else:
                key = derive_key("placement", name)
                masks = hashed_masks(partition.owners[name], partition.parts, copies, key)
            np.save(draft / f"masks_{number}.npy", masks.astype(np.uint32))
        return {"types": list(graph.features)}

    types = build_once(folder, FORMAT, build)["types"]
    return {name: map_array(folder / f"masks_{number}.npy") for number, name in enumerate(types)}


def halo_masks(graph: TypedGraph, partition: Partition, name: str, cap: float | None) -> np.ndarray:
    """Return each row's mask, if a rank stores its nodes and their in-neighbours (its halo).

    With a `cap`, a rank's halo has at most `cap` times as many rows as the rank owns: those of
    highest degree.
    """
    owner_bits = 1 << partition.owners[name].astype(np.int64)
    masks = owner_bits.copy()
    for relation, edges in graph.adjacency.items():
        if relation.source == name:
            _mark_neighbors(masks, *edges, partition.owners[relation.target])
    if cap is not None:
        by_degree = np.argsort(-graph.out_degrees(name), kind="stable")
        for bit in 1 << np.arange(partition.parts):
            halo = by_degree[((masks ^ owner_bits)[by_degree] & bit) > 0]
            num_kept = int(cap * np.count_nonzero(owner_bits == bit))
            masks[halo[num_kept:]] ^= bit
    return masks


@kernel
def _mark_neighbors(
    masks: np.ndarray, indptr: np.ndarray, indices: np.ndarray, owners: np.ndarray
) -> None:
    """Add the owner of each edge's target to the mask of the edge's source."""
    for target in range(len(indptr) - 1):
        for source in indices[indptr[target] : indptr[target + 1]]:
            masks[source] |= 1 << owners[target]


@kernel
def hashed_masks(owners: np.ndarray, ranks: int, copies: int, key: int) -> np.ndarray:
    """Return each row's mask: its owner, and `copies` - 1 others that a hash of the node picks."""
    masks = np.empty(len(owners), np.int64)
    for node in range(len(owners)):
        mask = 1 << owners[node]
        count, attempt = 1, 0
        while count < copies:
            bit = 1 << (draw(draw(key, node), attempt) % ranks)
            if mask & bit == 0:
                count += 1
            mask |= bit
            attempt += 1
        masks[node] = mask
    return masks

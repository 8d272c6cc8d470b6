"""Which rank owns each node. Nodes keep their ids, so nothing is ever renumbered."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from quietgnn.comm.agreement import agree
from quietgnn.comm.peers import Peers
from quietgnn.graph.artifacts import Manifest, artifact_path, build_once, map_array
from quietgnn.graph.graph import Graph
from quietgnn.graph.metis import metis_owners
from quietgnn.kernels.ids import group_by, id_dtype
from quietgnn.kernels.random import derive_key, shuffled
from quietgnn.tracking.console import Console

FORMAT = 1
Partitioner = Literal["metis", "random", "block"]


@dataclass(frozen=True)
class Partition:
    parts: int
    owners: Mapping[str, np.ndarray]
    positions: Mapping[str, np.ndarray]
    """Each node's place among its owner's nodes of that type, which are in order of id."""
    checksum: int

    def locate(self, node_type: str, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each node's owner, and its position there."""
        return self.owners[node_type][ids], self.positions[node_type][ids]

    def members(self, node_type: str, part: int) -> np.ndarray:
        return np.flatnonzero(self.owners[node_type] == part)

    def agree(self, peers: Peers) -> None:
        """Raise unless every rank has this same partition. Collective."""
        advice = "Install one version of pymetis everywhere, and delete work_dir/partitions."
        agree(peers, {"the partition's checksum": self.checksum}, advice)


def load_partition(
    graph: Graph, parts: int, partitioner: str, work_dir: Path, console: Console
) -> Partition:
    """Made once. It is the same for every seed, and on every machine."""
    inputs = [FORMAT, graph.key, graph.target.split_name, parts, partitioner]
    folder = artifact_path(work_dir, "partitions", f"{graph.label}_{partitioner}_{parts}", inputs)

    def build(draft: Path) -> Manifest:
        checksum = 0
        for i, owners in enumerate(assign_owners(graph, parts, partitioner).values()):
            offsets, order = group_by(owners.astype(np.int64), parts)
            positions = np.empty(len(owners), id_dtype(len(owners)))
            positions[order] = np.arange(len(owners)) - np.repeat(offsets[:-1], np.diff(offsets))
            np.save(draft / f"owners_{i}.npy", owners.astype(np.int16))
            np.save(draft / f"positions_{i}.npy", positions)
            checksum = zlib.crc32(owners.astype(np.int16).data, checksum)
        return {"types": list(graph.num_nodes), "parts": parts, "checksum": checksum}

    if not folder.exists():
        console.say(f"Partitioning into {parts} ({partitioner}), once")
    manifest = build_once(folder, FORMAT, build)
    owners, positions = (
        {name: map_array(folder / f"{kind}_{i}.npy") for i, name in enumerate(manifest["types"])}
        for kind in ("owners", "positions")
    )
    return Partition(parts, owners, positions, manifest["checksum"])


def assign_owners(graph: Graph, parts: int, partitioner: str) -> dict[str, np.ndarray]:
    """`metis` and `random` balance each type and the training nodes. `block` cuts id ranges."""
    if partitioner == "block" or parts == 1:
        return {name: np.arange(n) * parts // max(n, 1) for name, n in graph.num_nodes.items()}
    if partitioner == "metis":
        return metis_owners(graph, parts)
    owners = {}
    for name, count in graph.num_nodes.items():
        order = shuffled(np.arange(count), derive_key("partition", name))
        if name == graph.target.node_type:
            order = order[np.argsort(~np.isin(order, graph.target.training_nodes()), kind="stable")]
        owners[name] = np.empty(count, np.int64)
        owners[name][order] = np.arange(count) % parts
    return owners

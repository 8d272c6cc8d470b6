"""Which rank owns each node. Nodes keep their ids, so nothing is ever renumbered."""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np

from quietgnn.comm.agreement import agree
from quietgnn.comm.peers import Peers
from quietgnn.comm.waiting import waiting_for_all
from quietgnn.errors import QuietGNNError
from quietgnn.graph.graph import TypedGraph
from quietgnn.graph.partitioners.base import BlockPartitioner, Partitioner
from quietgnn.graph.partitioners.edge_cut import EdgeCut, KaMinPar, Metis, Streaming
from quietgnn.graph.partitioners.isolated import PartitionerFailed
from quietgnn.kernels.ids import id_dtype
from quietgnn.kernels.jit import kernel
from quietgnn.storage import spill
from quietgnn.storage.artifacts import artifact_path, build_once, map_array, verify
from quietgnn.storage.capacity import private_memory_limit, require_memory
from quietgnn.storage.manifests import Manifest
from quietgnn.tracking.console import Console

FORMAT = 1
_CANDIDATES = {"metis": Metis(), "kaminpar": KaMinPar(), "stream": Streaming()}
"""The partitioners that `auto` chooses among, the best first."""
_HEADROOM = 2
"""The factor by which memory must exceed a partitioner's estimate, for `auto` to take it.

A directed graph has twice the edges once it is undirected, and other ranks need memory too.
"""
_ADVICE = "Type parallel.partitioner=auto, or run quietgnn prepare on a larger machine."


class NamedPartitioner(NamedTuple):
    """A job's choice of `parallel.partitioner`."""

    name: str
    method: Partitioner | None = None
    """The partitioner itself, or None for `auto`."""
    version: Sequence[object] = ()
    """The class, the parameters and the source of a user's partitioner."""

    def folder(self, graph: TypedGraph, parts: int, work_dir: Path) -> Path:
        """Return where its partition of `graph` is kept."""
        inputs = [FORMAT, graph.key, graph.target.split_name, parts, self.name, *self.version]
        return artifact_path(work_dir, "partitions", f"{graph.label}_{self.name}_{parts}", inputs)


@dataclass(frozen=True)
class Partition:
    """An assignment of every node to one of `parts` ranks."""

    parts: int
    owners: Mapping[str, np.ndarray]
    """The part that owns each node, by type."""
    positions: Mapping[str, np.ndarray]
    """Each node's place among its owner's nodes of that type, which are in order of id."""
    checksum: int

    @classmethod
    def striped(cls, num_nodes: Mapping[str, int], parts: int) -> "Partition":
        """Return the partition in which node v belongs to part v mod `parts`. It is not saved."""
        owners, positions = {}, {}
        for name, count in num_nodes.items():
            positions[name], remainders = np.divmod(np.arange(count, dtype=id_dtype(count)), parts)
            owners[name] = remainders.astype(np.int16)
        return cls(parts, owners, positions, 0)

    def with_tables(self, types: Mapping[str, str]) -> "Partition":
        """Return the partition with further tables, each divided as its node type in `types` is."""
        owners = {table: self.owners[name] for table, name in types.items()}
        positions = {table: self.positions[name] for table, name in types.items()}
        return replace(
            self, owners={**self.owners, **owners}, positions={**self.positions, **positions}
        )

    def locate(self, node_type: str, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each node's owner, and its position among that owner's nodes."""
        return self.owners[node_type][ids], self.positions[node_type][ids]

    def members(self, node_type: str, part: int) -> np.ndarray:
        """Return the ascending ids of the nodes of one type that a part owns."""
        owners = self.owners[node_type]
        return spill.flatnonzero(len(owners), lambda chunk: owners[chunk] == part)

    def agree(self, peers: Peers) -> None:
        """Raise unless every rank has this same partition. Collective."""
        advice = (
            "Name one parallel.partitioner, install one version of it everywhere, and delete "
            "work_dir/partitions."
        )
        agree(peers, {"the partition's checksum": self.checksum}, advice)


def usable_partitioners(graph: TypedGraph, parts: int, work_dir: Path) -> list[str]:
    """List the partitioners that `auto` may take on this machine, the best first.

    One is usable if its partition is there already. Otherwise it must be installed, must surely fit
    in memory, and must not have failed on this graph before. Streaming is always usable.
    """
    limit = private_memory_limit()
    usable = []
    for name, method in _CANDIDATES.items():
        folder = NamedPartitioner(name).folder(graph, parts, work_dir)
        fits = limit is None or _HEADROOM * method.memory(graph) <= limit
        promising = fits and find_spec(method.package) and not _failure_note(folder).exists()
        if promising or folder.exists() or name == "stream":
            usable.append(name)
    return usable


def make_partition(
    graph: TypedGraph,
    parts: int,
    partitioner: NamedPartitioner,
    work_dir: Path,
    peers: Peers,
    console: Console,
) -> str:
    """Have one rank of each machine make the partition, and return the partitioner's name.

    `auto` takes the best partitioner that succeeds on every machine. Collective.
    """
    candidates = [partitioner]
    if partitioner.method is None:
        usable = peers.share(usable_partitioners(graph, parts, work_dir))
        names = [name for name in usable[0] if all(name in others for others in usable)]
        candidates = [NamedPartitioner(name, _CANDIDATES[name]) for name in names]
    first_on_machine = peers.rank == peers.machine_ranks[0]
    for candidate in candidates:
        folder = candidate.folder(graph, parts, work_dir)
        failure = None
        with waiting_for_all(peers):
            try:
                if first_on_machine and not folder.exists():
                    _build_partition(graph, parts, candidate, folder, console)
            except PartitionerFailed as error:
                failure = str(error)
                _failure_note(folder).write_text(f"{failure}\n")
        all_failures = peers.uncounted().share(failure)
        failure = next(filter(None, all_failures), None)
        if failure is None:
            return candidate.name
        if partitioner.method is None:
            console.say(f"{failure} parallel.partitioner=auto does without it for this graph.")
    raise QuietGNNError(f"{failure} {_ADVICE}")


def load_partition(
    graph: TypedGraph, parts: int, partitioner: NamedPartitioner, work_dir: Path, console: Console
) -> Partition:
    """Open the partition, which is made first if need be. It is the same for every seed."""
    name = make_partition(graph, parts, partitioner, work_dir, Peers(), console)
    folder = partitioner._replace(name=name).folder(graph, parts, work_dir)
    manifest = verify(folder, FORMAT)
    owners, positions = {}, {}
    for i, node_type in enumerate(manifest["types"]):
        owners[node_type] = map_array(folder / f"owners_{i}.npy")
        positions[node_type] = map_array(folder / f"positions_{i}.npy")
    return Partition(parts, owners, positions, manifest["checksum"])


def made_or_blocks(
    graph: TypedGraph, partitioner: NamedPartitioner, work_dir: Path, peers: Peers
) -> Partition:
    """Return the partitioner's partition if all `peers` have it on disk already. Collective.

    Otherwise return equal ranges of ids, which are not saved.
    """
    if all(peers.share(partitioner.folder(graph, peers.size, work_dir).exists())):
        return load_partition(graph, peers.size, partitioner, work_dir, Console(enabled=False))
    owners = BlockPartitioner().partition(graph, peers.size)
    positions = {name: _positions(type_owners, peers.size) for name, type_owners in owners.items()}
    return Partition(peers.size, owners, positions, 0)


def _failure_note(folder: Path) -> Path:
    """Name the file that keeps later jobs from spending the same time on the same failure."""
    return folder.with_suffix(".failed")


def _build_partition(
    graph: TypedGraph, parts: int, partitioner: NamedPartitioner, folder: Path, console: Console
) -> None:
    """Run the partitioner, and save each type's owners and positions in `folder`."""
    method = BlockPartitioner() if parts == 1 else partitioner.method
    assert method is not None

    def build(draft: Path) -> Manifest:
        if isinstance(method, EdgeCut):
            answer: object = method.partition(graph, parts, scratch=draft)
        else:
            answer = method.partition(graph, parts)
        checksum = 0
        for i, owners in enumerate(_checked_owners(answer, graph, parts, partitioner.name)):
            np.save(draft / f"owners_{i}.npy", owners)
            np.save(draft / f"positions_{i}.npy", _positions(owners, parts))
            checksum = zlib.crc32(owners.data, checksum)
        return {"types": list(graph.num_nodes), "parts": parts, "checksum": checksum}

    if isinstance(method, EdgeCut):
        _require_usable(graph, method, partitioner.name)
    if parts > 1:
        console.say(f"Partitioning into {parts} ({partitioner.name}), once")
    build_once(folder, FORMAT, build)


def _require_usable(graph: TypedGraph, method: EdgeCut, name: str) -> None:
    """Raise unless the partitioner's package is installed, and its work fits in memory."""
    if not find_spec(method.package):
        raise QuietGNNError(
            f"parallel.partitioner={name} needs the package {method.package}, which is not "
            f"installed. Type parallel.partitioner=auto, or run pip install {method.package}, "
            "which compiles it where it has no wheel."
        )
    require_memory({name: method.memory(graph)}, _ADVICE, private_memory_limit())


def _checked_owners(
    answer: object, graph: TypedGraph, parts: int, name: str
) -> Iterator[np.ndarray]:
    """Yield each type's owners from a partitioner's answer, or raise what is wrong with them."""
    must = f"parallel.partitioner={name} must return"
    if not isinstance(answer, Mapping) or answer.keys() != graph.num_nodes.keys():
        returned = list(answer) if isinstance(answer, Mapping) else type(answer).__name__
        raise QuietGNNError(f"{must} a dict with the keys {list(graph.num_nodes)}, not {returned}.")
    for node_type, count in graph.num_nodes.items():
        owners = np.asarray(answer[node_type])
        wanted = f"{must} {count} integers from 0 to {parts - 1} for '{node_type}'"
        if owners.shape != (count,) or (count and owners.dtype.kind not in "iu"):
            raise QuietGNNError(f"{wanted}, not {owners.dtype} values of shape {owners.shape}.")
        if count and not 0 <= owners.min() <= owners.max() < parts:
            raise QuietGNNError(f"{wanted}, not from {owners.min()} to {owners.max()}.")
        yield np.ascontiguousarray(owners, np.int16)


def _positions(owners: np.ndarray, parts: int) -> np.ndarray:
    """Return each node's place among the nodes that have the same owner, in order of id."""
    positions = spill.zeros(len(owners), id_dtype(len(owners)))
    _fill_positions(owners, np.zeros(parts, np.int64), positions)
    return positions


@kernel
def _fill_positions(owners: np.ndarray, counts: np.ndarray, positions: np.ndarray) -> None:
    """Number each owner's nodes into `positions`. `counts` is [parts], and starts at zero."""
    for node, owner in enumerate(owners):
        positions[node] = counts[owner]
        counts[owner] += 1

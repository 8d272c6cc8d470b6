"""`parallel=coded`: partitioned training, with copies of feature rows and coded delivery."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, Literal

import numpy as np

from quietgnn.comm.peers import Peers
from quietgnn.comm.wire.codecs import PLAIN
from quietgnn.errors import QuietGNNError
from quietgnn.graph.shards import Shard
from quietgnn.options import NOT_NEGATIVE, POSITIVE
from quietgnn.parallel.caching import load_profile
from quietgnn.parallel.partitioned import Partitioned, feature_shards
from quietgnn.parallel.setup import Setup
from quietgnn.store.cache.profile import Profile
from quietgnn.store.coded.model import designed_load, halo_load
from quietgnn.store.coded.placement import MOST_RANKS, load_placement
from quietgnn.store.coded.shards import CodedStore
from quietgnn.units import format_bytes


@dataclass(frozen=True)
class Coded(Partitioned):
    """The strategy that stores feature rows on several ranks, and multicasts coded packets."""

    pushdown: bool = field(default=False, init=False)
    scheme: Literal["halo", "designed"] = "halo"
    """Who stores copies of a row: the ranks whose halo it is in, or `replication` hashed ranks."""
    coding: bool = True
    """Whether to code the packets. If not, the copies are kept, and rows are sent plainly."""
    replication: Annotated[int | None, POSITIVE] = None
    """How many ranks store each row in the designed scheme, by default 2."""
    halo_cap: Annotated[float | None, NOT_NEGATIVE] = None
    """The most halo rows that a rank stores, as a multiple of the rows that it owns."""
    default_ranks: ClassVar[int] = 4

    @property
    def copies(self) -> int | None:
        """How many ranks store each row, or None in the halo scheme, where the graph decides."""
        return (self.replication or 2) if self.scheme == "designed" else None

    def check(self, ranks: int) -> None:
        if not 3 <= ranks <= MOST_RANKS:
            raise QuietGNNError(
                f"parallel=coded needs 3 to {MOST_RANKS} ranks, and has {ranks}: a coded packet "
                "has a sender and two receivers. Use 4 ranks, say, or parallel=partitioned."
            )
        if self.scheme == "halo" and self.replication is not None:
            raise QuietGNNError(
                "With parallel.scheme=halo, the graph decides who has copies. Remove "
                "parallel.replication, or type parallel.scheme=designed."
            )
        if self.scheme == "designed" and self.halo_cap is not None:
            raise QuietGNNError("parallel.scheme=designed has no halo. Remove parallel.halo_cap.")
        if self.copies is not None and self.copies >= ranks:
            raise QuietGNNError(
                f"parallel.replication={self.copies} on {ranks} ranks leaves nothing to send. "
                f"It must be from 1 to {ranks - 1}."
            )

    def shards(self, setup: Setup, rank: int) -> list[Shard]:
        return [
            Shard(name, np.flatnonzero((masks >> rank) & 1))
            for name, masks in self.placement(setup).items()
        ]

    def features(self, setup: Setup, rank: int) -> CodedStore:
        runtime = setup.runtime
        masks = self.placement(setup)
        runtime.peers.ledger.add_purposes("multicast", "features", "ids")
        shards, on_device, disk = feature_shards(setup, self.shards(setup, rank))
        scheme = self.scheme if self.coding else None
        partition = self.partition(setup)
        return CodedStore(
            shards, masks, partition, rank, scheme, runtime, setup.graph.features, on_device, disk
        )

    def independent(self, setup: Setup) -> bool:
        """Return False, since a packet joins the rows that several ranks' batches need."""
        return False

    def describe(self, setup: Setup) -> dict[str, Any]:
        """Print the storage that the copies take, and add it to the summary's entries. Collective.

        The entries also hold the modelled bytes of an epoch, unless a cache or a codec is in use.
        """
        placement = self.placement(setup)
        tables = setup.graph.features
        row_bytes = {name: tables[name].shape[1] * tables[name].itemsize for name in placement}
        stored_bytes = sum(
            row_bytes[name] * int(np.bitwise_count(masks).sum())
            for name, masks in placement.items()
        )
        one_copy_bytes = sum(tables[name].nbytes for name in placement)
        copies = stored_bytes / one_copy_bytes if one_copy_bytes else 1.0
        setup.runtime.console.say(
            f"Storage: {format_bytes(stored_bytes)} of feature rows in all, "
            f"{copies:.2f} copies of each"
        )
        epoch_bytes = None
        if setup.caching is None and setup.runtime.wire.codec == PLAIN:
            loads = self._expected_loads(setup, placement)
            epoch_bytes = round(sum(row_bytes[name] * rows for name, rows in loads.items()))
        coded = {
            "stored_bytes": stored_bytes,
            "copies": copies,
            "modelled_epoch_bytes": epoch_bytes,
        }
        return {**super().describe(setup), "coded": coded}

    def placement(self, setup: Setup) -> Mapping[str, np.ndarray]:
        """Return each feature row's bit mask of the ranks that store it, by node type."""
        partition = self.partition(setup)
        work_dir = setup.runtime.work_dir
        masks = load_placement(setup.graph, partition, self.copies, self.halo_cap, work_dir)
        return {name: masks[name] for name in setup.read_types(featured=True)}

    def _expected_loads(
        self, setup: Setup, placement: Mapping[str, np.ndarray]
    ) -> dict[str, float]:
        """Return how many rows of each type an epoch should multicast, by the scheme's model.

        Collective. In the halo scheme, only rank 0's result takes the coding into account.
        """
        peers = setup.runtime.peers
        profile = load_profile(setup, peers.rank)
        loads = {}
        for name, masks in placement.items():
            demands = _share_demands(profile, name, masks, peers)
            step_load: float = sum(sum(demand.values()) for demand in demands)
            if self.coding and self.copies and step_load:
                distinct_masks, counts = np.unique(masks, return_counts=True)
                rows_by_mask = dict(zip(distinct_masks.tolist(), counts.tolist(), strict=True))
                step_load = designed_load(demands, rows_by_mask)
            elif self.coding and peers.rank == 0:
                step_load = halo_load(demands)
            loads[name] = step_load * profile.steps
        return loads


def _share_demands(
    profile: Profile, node_type: str, masks: np.ndarray, peers: Peers
) -> list[dict[int, float]]:
    """Return, for each rank, how many remote rows of each mask a step needs on average. Collective.

    Args:
        profile: The reads of this rank's batches.
        masks: For each row of `node_type`, the bit mask of the ranks that store it.
    """
    reads = profile.reads[node_type]
    needed = np.flatnonzero((reads > 0) & ((masks >> peers.rank) & 1 == 0))
    distinct_masks, mask_indices = np.unique(masks[needed], return_inverse=True)
    total_reads = np.bincount(mask_indices, reads[needed], len(distinct_masks))
    step_reads = total_reads / profile.epochs / profile.steps
    by_rank = peers.share((distinct_masks.tolist(), step_reads.tolist()))
    return [dict(zip(rank_masks, rank_reads, strict=True)) for rank_masks, rank_reads in by_rank]

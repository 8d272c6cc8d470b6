"""Decides whether a machine's feature rows fit in its memory, and opens them on disk if not."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from quietgnn.comm.peers import Peers
from quietgnn.graph.absent import AbsentRows
from quietgnn.graph.padded import PaddedRows
from quietgnn.graph.row_files import RowFile, RowLayout, mapped_file
from quietgnn.graph.sparse import FeatureRows
from quietgnn.parallel.caching import choose, own_problem
from quietgnn.parallel.setup import Caching, Setup
from quietgnn.storage.capacity import available_memory, lies_in_memory, require_memory
from quietgnn.store.cache.budget import Budget
from quietgnn.store.cache.fixed import Cache
from quietgnn.store.cache.future import Future, Needs, ScheduledPolicy
from quietgnn.store.cache.lookahead import Lookahead
from quietgnn.store.cache.lru import LRU
from quietgnn.store.cache.policy import RowClass, ids_by_type
from quietgnn.store.cache.speeds import NOMINAL, TypedSpeeds
from quietgnn.store.disk import DiskTables
from quietgnn.units import format_bytes

_LEAST_SHARE = 1 / 16
"""The share of the available memory that features get, whatever else needs it."""
_CACHE_SHARE = 3 / 4
"""The share of the spare memory that the cache takes. The rest allows for a wrong estimate."""
_RANK_BYTES = 400_000_000
"""What a rank is taken to need for its model's values, and its libraries' code and buffers."""
_LEAST_BATCH_BYTES = 1 << 26
"""A batch is taken to have at least as many bytes of rows as one of layer-wise inference."""
_COPIES_BESIDE_PREFETCHED = 2
"""One batch is in use. The model's sums and the rows on their way to the cache take another."""


class Machine(NamedTuple):
    """A machine's ranks, the size of their feature rows, and the memory that is there for them."""

    ranks: int
    feature_bytes: int
    """The size of the feature rows that they read from host memory, if those all lie there."""
    available_bytes: int
    """The memory that they may still take."""
    has_gpus: bool


def require_room_for_learned_rows(setup: Setup) -> None:
    """Refuse a job whose learned rows do not fit in what is left of this machine's memory."""
    layout, local_ranks = setup.embedding_layout, len(setup.runtime.peers.machine_ranks)
    values = 4 * layout.width * sum(layout.num_nodes.values())  # They are float32.
    sizes = {"learned rows": values, "their optimizer state": setup.learned_bytes - values}
    if not setup.epochs or setup.residents.learned:  # Then the host's state is never written.
        del sizes["their optimizer state"]
    require_memory(
        {name: size * local_ranks // setup.ranks for name, size in sizes.items()},
        "Learned rows cannot stay on disk. Use more machines, or lower model.embedding_dim.",
        available_memory(swap=True),
    )


def within_memory(setup: Setup, machine: Machine, shares_rows: bool) -> Setup:
    """Return the setup with a `memory_cache`, if the features exceed the machine's budget.

    On CPU the job's own cache lies in the same memory, and comes out of the same budget. If it
    would only stand in front of the disk, and has no budget of its own, it becomes the memory's.
    """
    if setup.disk_budget.automatic:
        budget, prefetch = _automatic_budget(setup, machine)
        setup = replace(setup, prefetch=prefetch)
    else:
        budget = setup.disk_budget.resolve(machine.feature_bytes)
    if machine.feature_bytes <= budget:
        return setup
    rank_budget, caching = budget // machine.ranks, setup.caching
    if caching and not machine.has_gpus:
        if caching.budget.automatic and shares_rows and not setup.striped:
            memory_cache = replace(caching, budget=Budget(rank_budget))
            return replace(setup, caching=None, memory_cache=memory_cache)
        size = caching.budget.resolve(setup.stored_bytes)
        if caching.budget.automatic:
            size = min(size, rank_budget // 2)
        caching = replace(caching, budget=Budget(size))
        rank_budget = max(0, rank_budget - size)
    policy = Lookahead() if setup.epochs else LRU()
    memory_cache = Caching(policy, Budget(rank_budget), None, TypedSpeeds())
    return replace(setup, caching=caching, memory_cache=memory_cache)


def _automatic_budget(setup: Setup, machine: Machine) -> tuple[int, int]:
    """Return the bytes of `disk.budget=auto`, and how many batches there is room to prefetch.

    If the features fit, those bytes are their size.
    """
    least = int(_LEAST_SHARE * machine.available_bytes)
    room = machine.available_bytes - setup.topology_bytes - machine.ranks * _RANK_BYTES
    if not setup.residents.learned:
        room -= machine.ranks * setup.learned_bytes_per_rank
    needed = machine.feature_bytes
    if setup.caching and not machine.has_gpus:
        cached = min(setup.caching.budget.resolve(setup.stored_bytes), setup.cacheable_bytes)
        needed += machine.ranks * cached
    if machine.feature_bytes <= least or 2 * needed <= room:  # No batch need be sampled to see it.
        return machine.feature_bytes, setup.prefetch
    batch_bytes = machine.ranks * _batch_bytes(setup)
    room -= _COPIES_BESIDE_PREFETCHED * batch_bytes
    if needed <= room:
        return machine.feature_bytes, setup.prefetch
    prefetch = max(0, min(setup.prefetch, (room - least) // batch_bytes))
    budget = max(least, int(_CACHE_SHARE * (room - prefetch * batch_bytes)))
    return min(budget, machine.feature_bytes - 1), prefetch


def _batch_bytes(setup: Setup) -> int:
    """Return the size of the feature rows in a batch from the middle of an epoch."""
    if not setup.epochs:
        return _LEAST_BATCH_BYTES
    steps, tables = setup.sampling.steps(0), setup.graph.features
    step = steps[(len(steps) - 1) // 2]
    ids = setup.sampling.inputs(step, step.busiest)
    featured = setup.read_types(featured=True)
    size = sum(len(ids[name]) * tables[name].shape[1] * tables[name].itemsize for name in featured)
    return max(_LEAST_BATCH_BYTES, size)


def could_stay_on_disk(setup: Setup, rows: FeatureRows) -> bool:
    """Tell whether a table is a file of dense rows, or stands for one elsewhere.

    A file that lies in memory anyway is read so only if the user has given a budget.
    """
    stored = rows.rows if isinstance(rows, PaddedRows) else rows
    mapped = mapped_file(stored)
    if mapped is None:
        return isinstance(stored, AbsentRows)
    return not (setup.disk_budget.automatic and lies_in_memory(Path(str(mapped.filename))))


def open_tables(setup: Setup, tables: Mapping[str, FeatureRows]) -> DiskTables | None:
    """Open the `tables` of a rank that stay on disk, if any do. They have no cache yet."""
    if setup.memory_cache is None:
        return None
    files: dict[str, RowLayout] = {}
    for name, rows in tables.items():
        if name in setup.residents.features or not could_stay_on_disk(setup, rows):
            continue
        stored = rows.rows if isinstance(rows, PaddedRows) else rows
        mapped = mapped_file(stored)
        if mapped is not None:
            files[name] = RowFile(mapped)
        elif isinstance(stored, AbsentRows) and setup.runtime.bus.dry:
            files[name] = RowLayout(stored.shape, stored.dtype)
    lengths = {name: len(rows) for name, rows in tables.items()}
    return DiskTables(files, lengths, setup.runtime.bus) if files else None


def open_memory_cache(
    setup: Setup, disk: DiskTables, shards: Mapping[str, np.ndarray] | None
) -> dict[str, Any]:
    """Put the cache in front of a rank's tables on disk, and return the summary's entry.

    `shards` has the nodes of each table's rows, unless the tables are whole.
    """
    caching, runtime, home = setup.memory_cache, setup.runtime, disk.home
    assert caching is not None
    policy, budget, alone = caching.policy, caching.budget.resolve(0), Peers()
    if budget and isinstance(policy, ScheduledPolicy):
        schedule = home, setup.sampling, setup.epochs, runtime.peers.rank, runtime.timers
        future = Future(*schedule) if shards is None else _ShardFuture(*schedule, shards)
        disk.use_cache(policy.open(future, budget, alone), follows_reads=not setup.epochs)
    elif budget and not isinstance(policy, ScheduledPolicy):
        chosen = choose(policy, own_problem(setup, home, None, budget, NOMINAL))
        contents = ids_by_type(chosen, RowClass.FEATURES)
        disk.use_cache(Cache(home, budget).set_contents(contents, alone))
    runtime.console.say(
        f"On disk: {format_bytes(home.stored_bytes)} of features, of which a rank keeps up to "
        f"{format_bytes(budget)} in memory"
    )
    files = [file for file in home.files.values() if isinstance(file, RowFile)]
    return {
        "features": list(home.files),
        "bytes": home.stored_bytes,
        "budget_bytes": budget,
        "prefetch": setup.prefetch,
        "direct": all(file.direct for file in files),
    }


@dataclass(frozen=True)
class _ShardFuture(Future):
    """The rows of its shards that a rank may read in each step, for itself or for any other."""

    shards: Mapping[str, np.ndarray]
    """The ascending nodes whose rows each shard has."""

    def needs(self, epoch: int) -> Iterator[Needs]:
        for step in self.sampling.steps(epoch):
            with self.timers.phase("enumerate"):
                batches = [self.sampling.inputs(step, rank) for rank in range(len(step.seeds))]
                needs = {}
                for name in self.home.shapes:
                    ids = np.unique(np.concatenate([batch[name] for batch in batches]))
                    nodes = self.shards[name]
                    rows = np.searchsorted(nodes, ids.astype(nodes.dtype))
                    in_range = rows < len(nodes)
                    needs[name] = rows[in_range][nodes[rows[in_range]] == ids[in_range]]
            yield needs

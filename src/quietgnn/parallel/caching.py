"""Opens the cache that a policy asks for, around any home of features."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from quietgnn.comm.peers import Peers
from quietgnn.comm.runtime import Runtime
from quietgnn.errors import QuietGNNError
from quietgnn.kernels.ids import id_dtype
from quietgnn.parallel.setup import Caching, Setup
from quietgnn.storage import spill
from quietgnn.store.base import Store
from quietgnn.store.cache.costs import predict_bytes
from quietgnn.store.cache.fixed import Cache
from quietgnn.store.cache.future import Future, ScheduledPolicy
from quietgnn.store.cache.policy import (
    NO_EMBEDDINGS,
    Contents,
    FixedPolicy,
    LinkSpeeds,
    Problem,
    RowClass,
    ids_by_type,
)
from quietgnn.store.cache.profile import Profile, default_epochs, make_profile
from quietgnn.store.cache.speeds import link_speeds
from quietgnn.store.cache.striped import StripedCache
from quietgnn.store.device_routes import make_router
from quietgnn.store.requests import Stripes
from quietgnn.units import format_bytes

_CLASS_TITLES = {
    RowClass.FEATURES: "R: features, on every rank",
    RowClass.OWNED_FEATURES: "R: features, on their owner",
    RowClass.EMBEDDINGS: "E: embeddings, on every rank",
    RowClass.OWNED_EMBEDDINGS: "E: embeddings, on their owner",
    RowClass.OPTIMIZER: "O: optimizer state, on its owner",
}


def open_cache(
    setup: Setup, home: Store, shared: bool, chosen: Contents | None
) -> tuple[Store, Contents, dict[str, Any]]:
    """Wrap the features' `home` in the job's cache, if it has one. Collective.

    Args:
        shared: Whether all ranks read the same tables, and so make one choice of rows. Otherwise
            each rank chooses among the features that its peers hold.
        chosen: The rows that a fixed policy has chosen already, if it has.

    Returns:
        The store of features, all the rows that a fixed policy chose (embeddings included), and
        the summary's entries about the cache.
    """
    caching, runtime = setup.caching, setup.runtime
    if caching is None:
        return home, {}, {}
    peers = runtime.peers
    budget = _agree_on_budget(setup, caching)
    if isinstance(caching.policy, ScheduledPolicy):
        runtime.console.say(
            f"Cache: up to {format_bytes(budget)} a rank of features, by the schedule"
        )
        future = Future(home, setup.sampling, setup.epochs, peers.rank, runtime.timers)
        return caching.policy.open(future, budget, peers), {}, {"cache": {"budget_bytes": budget}}

    report: dict[str, Any] = {}
    if chosen is None:
        speeds = link_speeds(caching.speeds, runtime.bus, peers)
        if shared:
            problem = shared_problem(setup, budget, speeds)
            chosen = _choose_on_first_rank(caching.policy, problem, peers)
        else:
            problem = own_problem(setup, home, peers.rank, budget, speeds)
            chosen = choose(caching.policy, problem)
        report = _report(problem, chosen, runtime)
    striped_ids = ids_by_type(chosen, RowClass.OWNED_FEATURES)
    cache: Store
    if striped_ids:
        router = make_router(Stripes(peers.size), setup.graph.num_nodes, runtime)
        cache = StripedCache(home, budget, striped_ids, peers, router)
    else:
        cache = Cache(home, budget).set_contents(ids_by_type(chosen, RowClass.FEATURES), peers)
    return cache, chosen, {"cache": report}


def needs_profile(setup: Setup) -> bool:
    """Tell whether the job has a cache policy that chooses rows from a profile of reads."""
    return setup.caching is not None and not isinstance(setup.caching.policy, ScheduledPolicy)


def profile_epochs(setup: Setup) -> int:
    """Return how many epochs to profile: `cache.profile_epochs`, or else the default."""
    caching = setup.caching or setup.memory_cache
    configured = caching.profile_epochs if caching else None
    return configured or default_epochs(setup.sampling.steps_per_epoch, setup.epochs)


def load_profile(setup: Setup, rank: int | None = None) -> Profile:
    """Return the profile of the rows that one rank's batches read, or by default all ranks'."""
    runtime = setup.runtime
    epochs = profile_epochs(setup)
    return make_profile(setup.sampling, epochs, runtime.work_dir, runtime.console, rank)


def shared_problem(setup: Setup, budget_bytes: int, speeds: LinkSpeeds) -> Problem:
    """Return the cache problem of all ranks together, for tables in shared host memory."""
    return Problem(
        graph=setup.graph,
        layout=NO_EMBEDDINGS if setup.residents.learned else setup.embedding_layout,
        ranks=setup.ranks,
        budget_bytes=budget_bytes,
        speeds=speeds,
        profile=load_profile(setup),
        sampling=setup.sampling,
        striped=setup.striped,
        on_device=setup.residents.features,
    )


def own_problem(
    setup: Setup, home: Store, rank: int | None, budget_bytes: int, speeds: LinkSpeeds
) -> Problem:
    """Return the cache problem of one rank, whose features are partitioned among the ranks.

    The policy sees a job of one rank, with that rank's peers in the place of the host. Rows that
    `home` holds on this rank are marked as near, and their reads are not counted. Without a `rank`,
    the reads are those of all ranks.
    """
    profile = load_profile(setup, rank)
    is_local, remote_reads = {}, {}
    for name, shape in home.shapes.items():
        is_local[name] = spill.zeros(shape.rows, bool)
        remote_reads[name] = spill.zeros(shape.rows, np.int32)
        for chunk in spill.chunks(shape.rows):
            local = home.holders(name, np.arange(chunk.start, chunk.stop)) < 0
            is_local[name][chunk] = local
            remote_reads[name][chunk] = np.where(local, 0, profile.reads[name][chunk])
    return Problem(
        graph=setup.graph,
        layout=NO_EMBEDDINGS,
        ranks=1,
        budget_bytes=budget_bytes,
        speeds=LinkSpeeds(host_read=speeds.peer, host_write=speeds.peer, peer=speeds.peer),
        profile=replace(profile, reads=remote_reads),
        near=is_local,
        sampling=setup.sampling,
        rank=rank,
        on_device=setup.graph.features.keys() - home.shapes.keys(),
    )


def choose(policy: FixedPolicy, problem: Problem) -> Contents:
    """Return the rows that the policy chooses, checked, and without any that need no cache."""
    contents = {}
    for table, ids in policy.choose(problem).items():
        is_local = problem.near.get(table.node_type)
        contents[table] = ids if is_local is None else ids[~is_local[ids]]
    problem.check(contents)
    return {table: ids for table, ids in contents.items() if table in problem.tables()}


def _agree_on_budget(setup: Setup, caching: Caching) -> int:
    """Return the smallest of the ranks' budgets, in bytes. Raise if it cannot fit. Collective."""
    stored_bytes = setup.stored_bytes
    free_bytes = setup.runtime.bus.free_bytes()
    budget: int = min(setup.runtime.peers.share(caching.budget.resolve(stored_bytes, free_bytes)))
    if free_bytes is not None and min(budget, setup.cacheable_bytes) > free_bytes:
        raise QuietGNNError(
            f"cache.budget comes to {format_bytes(budget)}, but the GPU has "
            f"{format_bytes(free_bytes)} free. Lower it, or type cache.budget=auto."
        )
    return budget


def _choose_on_first_rank(policy: FixedPolicy, problem: Problem, peers: Peers) -> Contents:
    """Choose the rows on rank 0, and broadcast them. Collective.

    Only one rank runs the policy, since that may take memory in proportion to the graph.
    """
    chosen = choose(policy, problem) if peers.rank == 0 else {}
    counts = peers.share([len(chosen.get(table, ())) for table in problem.tables()])[0]
    contents = {}
    for table, count in zip(problem.tables(), counts, strict=True):
        dtype = id_dtype(problem.graph.num_nodes[table.node_type])
        # The other ranks have chosen nothing, and receive the ids into zeros.
        ids = torch.from_numpy(np.array(chosen.get(table, np.zeros(count, dtype)), dtype))
        contents[table] = peers.start_broadcast(ids, 0, "ids").wait().long().numpy()
    return contents


def _report(problem: Problem, contents: Contents, runtime: Runtime) -> dict[str, Any]:
    """Print the contents by type and class, and return them for the summary. Collective."""
    held = {table: ids for table, ids in contents.items() if len(ids)}
    lines, entries = [], []
    for table, ids in held.items():
        row_class, name = table
        size = int(problem.bytes_by_rank({table: ids}).max())
        share = len(ids) / problem.graph.num_nodes[name]
        class_title = _CLASS_TITLES[row_class]
        lines.append([name, class_title, f"{len(ids):,}", f"{share:.1%}", format_bytes(size)])
        entries.append({"type": name, "class": row_class.value, "rows": len(ids), "bytes": size})
    used = int(problem.bytes_by_rank(held).max())
    budget = problem.budget_bytes
    title = f"Cache: {format_bytes(used)} a rank, of a budget of {format_bytes(budget)}"
    columns = ["type", "class", "rows", "of type", "size a rank"]
    runtime.console.table(title, columns, lines, text_columns=2)

    predicted = predict_bytes(problem, contents)
    if problem.rank is not None:
        # One rank's problem counts its peers as the host. Add up the ranks, and relabel the bytes.
        peers = runtime.peers
        for part, sizes in predicted.items():
            total = peers.ledger.total(peers.share(sizes)).bytes["host"]["features"]
            predicted[part] = {"peer/features": total}
    return {
        "budget_bytes": budget,
        "used_bytes": used,
        "profiled_epochs": problem.profile.epochs,
        "bytes_per_second": problem.speeds._asdict(),
        "predicted_bytes": predicted,
        "contents": entries,
    }

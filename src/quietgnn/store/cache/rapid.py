"""RapidGNN's cache: each epoch's most frequent remote rows, in one of two buffers.

While an epoch reads one buffer, a background thread enumerates the next epoch and fills the other.
Another `EpochPolicy` gets the same two buffers, and chooses other rows.
"""

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np

from quietgnn.comm.peers import Peers
from quietgnn.kernels.ids import id_dtype
from quietgnn.storage import spill
from quietgnn.store.cache.fixed import Cache, Held
from quietgnn.store.cache.future import Future
from quietgnn.store.cache.policy import NO_EMBEDDINGS, Contents, Problem, RowClass, ids_by_type
from quietgnn.store.cache.profile import Profile
from quietgnn.store.cache.speeds import NOMINAL


class EpochPolicy(ABC):
    """A cache policy that chooses feature rows anew for each epoch, knowing what it will read.

    Example:
        class MostReadNext(EpochPolicy):
            def choose(self, problem):
                table = Table(RowClass.FEATURES, "paper")
                reads = problem.profile.reads["paper"]
                return fill(problem, [Candidates(table, np.arange(len(reads)), reads)])
    """

    @abstractmethod
    def choose(self, problem: Problem) -> Contents:
        """Return the ids to hold of each table. It runs on a background thread, an epoch ahead.

        The `problem` is one rank's. Its profile counts the coming epoch's reads of rows that must
        travel, and its budget is that of one buffer, which is half of `cache.budget`.
        """

    def open(self, future: Future, budget_bytes: int, peers: Peers) -> "DoubleBuffer":
        """Return a cache around `future.home` whose rows this policy chooses. Collective."""
        return DoubleBuffer(self, future, budget_bytes, peers.branch())


class Rapid(EpochPolicy):
    """The policy that caches the rows which save the most fetches in the coming epoch."""

    def choose(self, problem: Problem) -> Contents:
        sizes = {table.node_type: problem.slot_bytes(table) for table in problem.tables()}
        chosen = hot_set(problem.profile.reads, problem.held, sizes, problem.budget_bytes)
        return {table: chosen[table.node_type] for table in problem.tables()}


def hot_set(
    uses: Mapping[str, np.ndarray],
    cached: Mapping[str, np.ndarray],
    row_costs: Mapping[str, int],
    budget_bytes: int,
) -> dict[str, np.ndarray]:
    """Return the ids of the rows that save the most fetches within the budget, by type.

    A newcomer costs one fetch. Rows that save nothing still fill the room that is left: they
    cost nothing either, and the epoch after may need them.

    Args:
        uses: The number of batches that use each row, by type.
        cached: The ascending ids that are cached now.
        row_costs: The bytes that a row of each type takes of the budget.
        budget_bytes: The budget of all types together.
    """

    def score_rows(name: str, chunk: slice) -> np.ndarray:
        """Score rows by fetches saved, and then by uses. One neither used nor cached scores 0."""
        scores = 2 * uses[name][chunk]
        cached_ids = cached.get(name, np.empty(0, int))
        chunk_bounds = np.array([chunk.start, chunk.stop], cached_ids.dtype)
        start, stop = np.searchsorted(cached_ids, chunk_bounds)
        scores[cached_ids[start:stop] - chunk.start] += 1
        return scores

    # The first pass finds the cutoff: the score whose rows fit only in part.
    chunks = [(name, chunk) for name, counts in uses.items() for chunk in spill.chunks(len(counts))]
    max_uses = max((int(counts.max(initial=0)) for counts in uses.values()), default=0)
    num_scores = 2 * max_uses + 3  # The highest is 2 * max_uses + 1, and one more stays empty.
    bytes_at = np.zeros(num_scores, int)
    for name, chunk in chunks:
        bytes_at += row_costs[name] * np.bincount(score_rows(name, chunk), minlength=num_scores)
    bytes_at_or_above = bytes_at[::-1].cumsum()[::-1]
    cutoff = max(0, int((bytes_at_or_above > budget_bytes).sum()) - 1)
    room = budget_bytes - bytes_at_or_above[cutoff + 1] if cutoff else -1  # A 0 is never taken.

    # The second takes all rows above the cutoff, and those at it while there is room.
    chosen = {name: [np.empty(0, id_dtype(len(counts)))] for name, counts in uses.items()}
    for name, chunk in chunks:
        scores = score_rows(name, chunk)
        taken = scores > cutoff
        tied = np.flatnonzero(scores == cutoff)
        taken[tied[: max(0, room // row_costs[name])]] = True
        room -= len(tied) * row_costs[name]
        ids = chunk.start + np.flatnonzero(taken)
        chosen[name].append(ids.astype(id_dtype(len(uses[name]))))
    return {name: np.concatenate(parts) for name, parts in chosen.items()}


class DoubleBuffer(Cache):
    """A cache that serves an epoch from one buffer, while a thread fills the next epoch's."""

    def __init__(
        self, policy: EpochPolicy, future: Future, budget_bytes: int, peers: Peers
    ) -> None:
        """Start with no rows. `peers` is a channel for the background thread alone."""
        super().__init__(future.home, budget_bytes)
        self._policy, self._future, self._peers = policy, future, peers
        self._ready_for: int | None = None
        """The epoch for which the held rows were chosen."""

    @contextmanager
    def epoch(self, number: int, first: int = 0) -> Iterator[None]:
        """Hold this epoch's rows, and build the next epoch's in the background. Collective."""
        with self._filling_next(number), self.inner.epoch(number, first):
            yield

    @contextmanager
    def _filling_next(self, number: int) -> Iterator[None]:
        abandon = threading.Event()
        if self._ready_for != number:
            self.cached = self._build_for(number, abandon)
            self._ready_for = number
        if number + 1 >= self._future.epochs:
            yield
            return
        with ThreadPoolExecutor(1, "quietgnn-rapid") as pool:
            next_buffer = pool.submit(self._build_for, number + 1, abandon)
            try:
                yield
                with self._future.timers.phase("wait"):
                    self.cached = next_buffer.result()
                self._ready_for = number + 1
            finally:
                abandon.set()

    def state_dict(self) -> dict[str, np.ndarray]:
        ids = {f"ids/{name}": table.ids.ids() for name, table in self.cached.items()}
        return {**ids, "ready_for": np.array(-1 if self._ready_for is None else self._ready_for)}

    def load_state_dict(self, state: Mapping[str, np.ndarray], epoch: int) -> None:
        contents = {name: state[f"ids/{name}"] for name in self.shapes if f"ids/{name}" in state}
        self.set_contents(contents, self._peers)
        self._ready_for = int(state["ready_for"])

    def _build_for(self, epoch: int, abandon: threading.Event) -> dict[str, Held]:
        """Return new buffers with the rows that the policy chooses for `epoch`. Collective."""
        uses = self._count_uses(epoch, abandon)
        self._record_histogram(uses)
        cached_ids = {name: np.empty(0, int) for name in uses}
        for name, table in self.cached.items():
            cached_ids[name] = table.ids.keys
        sampling = self._future.sampling
        problem = Problem(
            graph=sampling.sampler.topology.graph,
            layout=NO_EMBEDDINGS,
            ranks=1,
            budget_bytes=self.budget_bytes // 2,  # The other half is the other buffer's.
            speeds=NOMINAL,
            profile=Profile(1, sampling.steps_per_epoch, uses, uses),
            held=cached_ids,
        )
        chosen = self._policy.choose(problem)
        problem.check(chosen)
        with self.bus.ahead():
            return self.build(ids_by_type(chosen, RowClass.FEATURES), self._peers)

    def _count_uses(self, epoch: int, abandon: threading.Event) -> dict[str, np.ndarray]:
        """Return how many steps of `epoch` need each remote row. Setting `abandon` cancels it."""
        uses = {name: spill.zeros(shape.rows, np.int32) for name, shape in self.shapes.items()}
        for needs in self._future.needs(epoch):
            if abandon.is_set():
                raise CancelledError
            for name, ids in needs.items():
                uses[name][ids] += 1
        return uses

    def _record_histogram(self, uses: Mapping[str, np.ndarray]) -> None:
        """Count the used rows in the ledger, by their uses rounded up to a power of two."""
        for type_uses in uses.values():
            for chunk in spill.chunks(len(type_uses)):
                counts = type_uses[chunk]
                _, powers = np.frexp(counts[counts > 0] - 1)  # That is ceil(log2(count)).
                for power, rows in enumerate(np.bincount(powers).tolist()):
                    self.bus.ledger.count(f"{self.purpose}/used/{2**power}", rows)

"""The traffic and the work of the pass that stores sums, from a dry run of it."""

import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from quietgnn.graph.sparse import FeatureRows
from quietgnn.graph.stored import StoredGraph, SumPath
from quietgnn.loader.extras import Extras
from quietgnn.parallel.sampled import Sampled
from quietgnn.parallel.setup import Setup
from quietgnn.parallel.stored.share import RankShare
from quietgnn.parallel.stored.tables import PURPOSE, TableFiller

# These two constants are fitted to runs of 4 ranks on 2 cores.
_VALUES_READ_PER_SECOND = 2e9
_VALUES_WRITTEN_PER_SECOND = 2.5e8

Summands = Mapping[SumPath, FeatureRows]
"""The whole tables that the hops of a pass read, besides the features."""


def with_stored_values(strategy: Sampled, setup: Setup, extras: Extras) -> tuple[Setup, Summands]:
    """Take the job's sums in this one process, if their values decide how well they compress."""
    graph, summands = setup.graph, dict[SumPath, FeatureRows]()
    compresses = setup.runtime.wire.codec.compresses and setup.ranks > 1
    if isinstance(graph, StoredGraph) and compresses and not strategy.shares_rows:
        filler = TableFiller(RankShare(setup, None), graph, extras, kept=summands)
        setup = replace(setup, graph=filler.run({}))
    return setup, summands


def rehearse_pass(
    strategy: Sampled, setup: Setup, extras: Extras, summands: Summands
) -> Mapping[str, float]:
    """Run one rank's pass dry, and return its bytes between ranks, `rounds` and `seconds` of work.

    The bytes also join the rank's ledger, as in training. Collective.
    """
    if not isinstance(setup.graph, StoredGraph):
        return Counter()
    start, peers = time.thread_time(), setup.runtime.peers
    share = RankShare(setup, strategy.partition(setup))
    TableFiller(share, setup.graph, extras, summands).run(strategy.held_rows(setup, peers.rank))
    counts = share.peers.ledger.read()
    seconds = time.thread_time() - start
    seconds += counts["values read"] / _VALUES_READ_PER_SECOND
    seconds += counts["values written"] / _VALUES_WRITTEN_PER_SECOND
    sent = peers.ledger.read()[f"peer/{PURPOSE}"]
    return {f"peer/{PURPOSE}": sent, "rounds": counts["rounds"], "seconds": seconds}

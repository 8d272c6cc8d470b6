"""One hop of the pass: sums over all neighbours, for a batch of a rank's nodes at a time.

Few bytes travel. A remote row that many of the rank's nodes need is fetched once, and cached. For
the other edges, push-down chooses between a source's row and a mean that its owner takes.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from quietgnn.comm.wire.codecs import Codec
from quietgnn.graph.graph import Decoding, Hop, Relation
from quietgnn.kernels import memory
from quietgnn.kernels.backend import backend
from quietgnn.kernels.edges import Edges
from quietgnn.kernels.jit import kernel
from quietgnn.kernels.rows import Rows
from quietgnn.loader.extras import Extras
from quietgnn.parallel.stored.share import Input, RankShare
from quietgnn.sampling.block import Block
from quietgnn.sampling.native import HopSampler, batch_bounds, in_degrees
from quietgnn.sampling.seeding import Query
from quietgnn.sampling.topology import Topology
from quietgnn.sampling.view import View
from quietgnn.storage import spill
from quietgnn.store.base import NO_MEANS, Means, RowRequest, Store
from quietgnn.store.cache.fixed import Cache
from quietgnn.store.pushdown import push_down

BATCH_BYTES = 1 << 27
"""The limit on a batch, counting a row for each node and edge. A node's edges are never split."""
_LEAST_WIDTH = 16
"""An edge's ids and weights take about as much memory as a row of this width."""
CACHE_BYTES = 1 << 28
"""The most bytes of remote rows that a rank keeps. It is fixed, as it bears on the rounding."""


class Summand(NamedTuple):
    """A table whose rows are summed."""

    table: Input
    codec: Codec
    decoding: Decoding | None


class StoredSum(NamedTuple):
    """One sum that a hop takes for the nodes of a type."""

    summand: str | None
    """The name of the table to sum. With None, the edges' weights alone are added up."""
    relations: Sequence[Relation]
    outputs: Sequence[np.ndarray]
    """The float32 matrices to write, each with a row for each of the rank's nodes."""


@dataclass
class HopSums:
    """Takes all the sums of one hop. `run` is collective."""

    share: RankShare
    summands: Mapping[str, Summand]
    sums: Sequence[StoredSum]
    extras: Extras
    """What the model asks of a loader, which says how it weighs the edges."""

    def run(self) -> None:
        """Write every sum's outputs."""
        share = self.share
        by_codec: dict[Codec, dict[str, Input]] = defaultdict(dict)
        for name, summand in self.summands.items():
            by_codec[summand.codec][name] = summand.table
        stores = [share.open(tables, codec) for codec, tables in by_codec.items()]
        if share.partition and share.peers.size > 1:
            wanted = self._worth_caching()
            stores = [self._cached(store, wanted) for store in stores]
        topology = Topology(share.graph)
        by_target: dict[str, list[StoredSum]] = defaultdict(list)
        for part in self.sums:
            by_target[part.relations[0].target].append(part)
        for target, sums in by_target.items():
            for rows, block in self._blocks(topology, target, sums):
                self._sum_block(block, sums, stores, rows)

    def _blocks(
        self, topology: Topology, target: str, sums: Sequence[StoredSum]
    ) -> Iterator[tuple[slice, Block]]:
        """Yield batches of this rank's nodes: their places, and their weighted block of all edges.

        All ranks get the same number of batches.
        """
        graph, nodes = self.share.graph, self.share.nodes(target)
        # A model may weigh an edge by the target's edges of other relations, so all are listed.
        relations = tuple(relation for relation in graph.adjacency if relation.target == target)
        sources = tuple(dict.fromkeys([target, *(relation.source for relation in relations)]))
        sampler = HopSampler(topology, Hop((target,), relations, sources))
        widths: dict[str, int] = defaultdict(int)
        for name in {part.summand for part in sums if part.summand}:
            table = self.summands[name].table
            widths[table.node_type] += table.rows.shape[1]
        widest = max([_LEAST_WIDTH, *widths.values()])
        bounds = batch_bounds(in_degrees(graph, relations, nodes), BATCH_BYTES // (4 * widest))
        bounds += bounds[-1:] * (self.share.most(len(bounds)) - len(bounds))
        batches, console = list(pairwise(bounds)), self.share.setup.runtime.console
        for start, stop in console.track(batches, f"Summing into {target}", len(batches)):
            blocks = sampler.sample(Query({target: nodes[start:stop]}), [-1], 0)
            yield slice(start, stop), self.extras.applied(blocks, View(topology))[0]

    def _sum_block(
        self, block: Block, sums: Sequence[StoredSum], stores: Sequence[Store], rows: slice
    ) -> None:
        """Fetch what one block needs, and write its sums to the `rows` of their outputs."""
        needed = {part.summand for part in sums}
        means: dict[str, Means] = {}
        fetched: dict[str, Rows] = {}
        for store in stores:
            requests = {}
            for name in store.shapes:
                node_type = self.summands[name].table.node_type
                if name not in needed:
                    requests[name] = RowRequest.of(torch.empty(0, dtype=torch.int64))
                    continue
                if node_type not in means:
                    block, means[node_type] = self._push_down(block, store, name)
                requests[name] = RowRequest.of(block.sources[node_type], means[node_type])
            fetched |= self.share.fetch(store, requests)
        for part in sums:
            edges = [block.edges_of(relation) for relation in part.relations]
            self._count_work(part, edges)
            if not self.share.dry:
                self._write(part, edges, fetched, rows)

    def _push_down(self, block: Block, store: Store, name: str) -> tuple[Block, Means]:
        """Replace some sources of a table's type by means, as they suit all tables of that type."""
        if self.share.partition is None:
            return block, NO_MEANS
        node_type = self.summands[name].table.node_type
        holders = store.holders(name, block.sources[node_type].numpy())
        row_bytes = self._row_bytes(node_type)
        return push_down(block, node_type, holders, row_bytes, row_bytes)

    def _write(
        self, part: StoredSum, edges: Sequence[Edges], fetched: Mapping[str, Rows], rows: slice
    ) -> None:
        """Take one sum over a block's `edges`, and write it to the `rows` of its outputs."""
        out, *copies = (torch.from_numpy(output[rows]) for output in part.outputs)
        if part.summand is None:
            out[:, 0] = _totals(edges)
        elif len(out):
            for number, relation_edges in enumerate(edges):
                kernels = backend(memory.HOST)
                kernels.aggregate(out, None, fetched[part.summand], relation_edges, number > 0)
            if decoding := self.summands[part.summand].decoding:
                scale, offset = map(torch.tensor, decoding)
                out.mul_(scale).addr_(_totals(edges), offset)
        for copy in copies:
            copy.copy_(out)

    def _count_work(self, part: StoredSum, edges: Sequence[Edges]) -> None:
        """Count the values that a sum reads and writes, from which the planner models its time."""
        width = self.summands[part.summand].table.rows.shape[1] if part.summand else 1
        ledger = self.share.peers.ledger
        ledger.add("values read", width * sum(len(each.sources) for each in edges))
        ledger.add("values written", width * edges[0].num_targets)

    def _row_bytes(self, node_type: str) -> int:
        """Return the size of a node's float32 rows, in all the tables that this hop sums."""
        tables = (summand.table for summand in self.summands.values())
        return 4 * sum(table.rows.shape[1] for table in tables if table.node_type == node_type)

    def _worth_caching(self) -> dict[str, np.ndarray]:
        """Return, by type, the remote nodes whose rows would each spare more than one mean.

        A mean stands for all of a target's edges from one owner, so each of those edges is worth
        its share of the mean. If the rows exceed `CACHE_BYTES`, those that are worth most are kept.
        """
        share, graph = self.share, self.share.graph
        assert share.partition is not None
        summed = {r for part in self.sums if part.summand for r in part.relations}
        worth: dict[str, np.ndarray] = {}
        for relation in filter(summed.__contains__, graph.adjacency):
            source = relation.source
            if source not in worth:
                worth[source] = spill.zeros(graph.num_nodes[source], np.float32)
            owners, counts = share.partition.owners[source], np.zeros(share.peers.size, np.int64)
            edges, targets = graph.adjacency[relation], share.nodes(relation.target)
            _add_worth(*edges, targets, owners, share.peers.rank, counts, worth[source])

        def above(values: np.ndarray, bar: float) -> np.ndarray:
            return spill.flatnonzero(len(values), lambda chunk: values[chunk] > bar)

        bar = 1.001  # The sum of a whole mean's shares may be rounded up.
        while True:
            chosen = {name: above(values, bar) for name, values in worth.items()}
            if sum(len(ids) * self._row_bytes(name) for name, ids in chosen.items()) <= CACHE_BYTES:
                return chosen
            bar *= 1.25

    def _cached(self, store: Store, wanted: Mapping[str, np.ndarray]) -> Store:
        """Return the store behind a cache of the `wanted` nodes' rows. Collective."""
        types = {name: self.summands[name].table.node_type for name in store.shapes}
        contents = {
            name: wanted[node_type] for name, node_type in types.items() if node_type in wanted
        }
        size = sum(len(ids) * store.shapes[name].row_bytes for name, ids in contents.items())
        return Cache(store, self.share.most(size)).set_contents(contents, self.share.peers)


def _totals(edges: Sequence[Edges]) -> Tensor:
    """Return each target's sum of the weights of all these edges."""
    totals = torch.zeros(edges[0].num_targets)
    for each in edges:
        totals.index_add_(0, each.targets(), each.coefficients())
    return totals


@kernel
def _add_worth(
    indptr: np.ndarray,
    indices: np.ndarray,
    targets: np.ndarray,
    owners: np.ndarray,
    rank: int,
    counts: np.ndarray,
    worth: np.ndarray,
) -> None:
    """Add to each remote source 1 over the number of its target's edges from the same owner.

    `counts` has a zero for each rank, before and after.
    """
    for target in targets:
        sources = indices[indptr[target] : indptr[target + 1]]
        for source in sources:
            counts[owners[source]] += 1
        for source in sources:
            if owners[source] != rank:
                worth[source] += 1 / counts[owners[source]]
        for source in sources:
            counts[owners[source]] = 0

"""Exact inference: each layer once, with all neighbours, for only the nodes that are needed.

A node's owner computes its values, and keeps them in tables that spill. The next layer reads those
through a store, as the first reads features. Nothing is computed twice for one cutoff.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import torch
from torch import Tensor

from quietgnn.graph.graph import TypedGraph
from quietgnn.graph.partition import Partition
from quietgnn.kernels.aggregate import gather
from quietgnn.kernels.jit import kernel
from quietgnn.loader.loader import BatchLoader
from quietgnn.models.base import Model
from quietgnn.models.network import Shape, end_to_end
from quietgnn.sampling.native import HopSampler, batch_bounds
from quietgnn.sampling.schedule import Schedule, SeedOrder, Step, Steps
from quietgnn.sampling.seeding import Hidden, Query, Seeding
from quietgnn.storage import spill
from quietgnn.store.base import Access, RowRequest
from quietgnn.store.requests import route
from quietgnn.store.shards import ShardStore
from quietgnn.tasks.base import Answers
from quietgnn.training.evaluation import Evaluator

PURPOSE = "activations"
BATCH_BYTES = 1 << 26
"""The limit on a batch, counting a row for each node and edge. A node's edges are never split."""
_ANSWERS_AT_ONCE = 1 << 13
_WANTED, _DONE = 1, 2
"""The states of a node in a layer. It starts at 0, as one that nobody has asked for."""
_KEPT_CUTOFFS = 2
"""How many cutoffs' values are kept. Validation and the test are scored, and then predicted."""


def table_bytes(graph: TypedGraph, shape: Shape) -> int:
    """Return about how many bytes all ranks' float32 tables take on disk."""
    hidden_rows = sum(
        graph.num_nodes[t] for hop in graph.hops(shape.layers)[:-1] for t in hop.targets
    )
    output_rows = sum(graph.num_nodes[name] for name in graph.target.seed_types)
    # With times, there are tables for the two kept cutoffs and for one more.
    cutoffs = 3 if graph.target.edges and graph.target.edges.times is not None else 1
    return 4 * cutoffs * (shape.hidden * hidden_rows + shape.outputs * output_rows)


@dataclass(frozen=True)
class _Pending:
    """The seeding of one layer: the nodes of all types that this rank has yet to compute.

    A seed is a place in the types' lists, laid end to end. Every batch has a cost for each type
    and relation of the graph, so batches of a single type would cost their square.
    """

    rows: Mapping[str, np.ndarray]
    """By type, the pending nodes' places among `members`."""
    members: Mapping[str, np.ndarray]
    """By type, all nodes that this rank owns."""
    cutoff: float | None
    hidden: Hidden
    order = SeedOrder(in_order=True)

    @property
    def key(self) -> list[object]:
        return []

    def owners(self, node_owners: Mapping[str, np.ndarray]) -> np.ndarray:
        by_type = [node_owners[name][self.members[name][rows]] for name, rows in self.rows.items()]
        return np.concatenate(by_type)

    def rows_of(self, seeds: np.ndarray) -> dict[str, np.ndarray]:
        """Split ascending seeds by type, and leave out the types that have none."""
        by_type = {}
        start = 0
        for name, rows in self.rows.items():
            first, last = np.searchsorted(seeds, [start, start + len(rows)])
            if first < last:
                by_type[name] = rows[seeds[first:last] - start]
            start += len(rows)
        return by_type

    def query(self, step: Step, rank: int) -> Query:
        nodes = {t: self.members[t][rows] for t, rows in self.rows_of(step.seeds[rank]).items()}
        return Query(nodes, None, self.hidden, self.cutoff)


class _Layers:
    """The values of this rank's nodes in each layer, as far as they have been asked for.

    Its methods are collective.
    """

    def __init__(
        self, model: Model, loader: BatchLoader, partition: Partition, seeding: Seeding
    ) -> None:
        self._model, self._loader, self._partition = model, loader, partition
        self._cutoff = seeding.cutoff
        self._hidden_edges = seeding.hidden or {}
        self._runtime = loader.runtime
        self._topology = loader.sampling.sampler.topology
        self._graph = self._topology.graph
        self._hops = self._graph.hops(len(model.layers))
        rank = self._runtime.peers.rank
        self._nodes = {name: partition.members(name, rank) for name in self._hops[0].targets}
        self._states = [
            {name: spill.zeros(len(self._nodes[name]), np.int8) for name in hop.targets}
            for hop in self._hops
        ]
        # Without a classifier, the last layer gives logits and no hidden values.
        hidden_hops = self._hops[:-1] if model.classifier is None else self._hops
        self.hidden = [self._make_store(hop.targets, model.shape.hidden) for hop in hidden_hops]
        width = model.shape.outputs + model.bias_columns
        if model.classifier:
            width = model.classifier.out_features
        self.logits = self._make_store(model.seed_types, width)

    def compute(self, depth: int, queries: Iterable[Query]) -> None:
        """Compute the layers up to and including `depth`, for the nodes of the queries.

        All ranks must have the same number of queries.
        """
        for query in queries:
            self._mark_wanted(depth, {t: torch.tensor(ids) for t, ids in query.nodes.items()})
        # Going down, a layer's pending nodes ask for their sources in the layer below.
        work = {}
        for layer in reversed(range(depth + 1)):
            pending = self._pending(layer)
            steps = self._batches(layer, pending)
            work[layer] = pending, steps
            if layer > 0:
                sampler = HopSampler(self._topology, self._hops[layer])
                for step in steps:
                    query = pending.query(step, self._runtime.peers.rank)
                    block = sampler.sample(query, [-1], 0)[0]  # -1 takes all neighbours.
                    self._mark_wanted(layer - 1, block.sources)
        for layer in range(depth + 1):
            self._compute_layer(layer, *work[layer])

    def _make_store(self, types: Sequence[str], width: int) -> ShardStore:
        """Return a store of zeros, with a row for each of this rank's nodes of these types."""
        runtime = self._runtime
        shards = {}
        for name in types:
            table = spill.zeros((len(self._nodes[name]), width), np.float32, runtime.spill_dir)
            shards[name] = torch.from_numpy(table)
        return ShardStore(shards, self._partition, runtime.peers.rank, runtime.bus, PURPOSE)

    def _mark_wanted(self, layer: int, nodes: Mapping[str, Tensor]) -> None:
        """Have the nodes' owners mark them as wanted in a layer, unless they are done."""
        requests = {name: RowRequest.of(ids) for name, ids in nodes.items()}
        routes = route(requests, self._partition, self._runtime.bus, self._runtime.peers)
        for name, type_route in routes.items():
            rows = torch.cat([type_route.local, type_route.rows_asked]).numpy()
            state = self._states[layer][name]
            state[rows] = np.maximum(state[rows], _WANTED)

    def _pending(self, layer: int) -> _Pending:
        """Return this rank's nodes that are wanted in a layer, and not yet done."""

        def wanted(state: np.ndarray) -> np.ndarray:
            return spill.flatnonzero(len(state), lambda chunk: state[chunk] == _WANTED)

        rows = {name: wanted(state) for name, state in self._states[layer].items()}
        return _Pending(rows, self._nodes, self._cutoff, self._hidden_edges)

    def _batches(self, layer: int, pending: _Pending) -> Steps:
        """Cut the pending nodes into batches. A rank that has fewer gets empty ones."""
        hop = self._hops[layer]
        peers = self._runtime.peers
        ends = np.cumsum([len(rows) for rows in pending.rows.values()])
        degrees = spill.zeros(int(ends[-1]), np.int64)
        by_type = dict(zip(pending.rows, np.split(degrees, ends[:-1]), strict=True))
        for relation in hop.relations:
            name = relation.target
            indptr = self._graph.adjacency[relation].indptr
            _add_degrees(indptr, self._nodes[name], pending.rows[name], by_type[name])
        widest = self._model.shape.hidden
        if layer == 0:
            input_widths = self._graph.input_widths(self._model.shape.embedding_dim)
            stored_width = sum(input_widths[name] for name in self._graph.stored_types)
            widest = max(widest, *(input_widths[name] for name in hop.sources)) + stored_width
        bounds = batch_bounds(degrees, BATCH_BYTES // (4 * widest))  # A float32 has 4 bytes.
        num_batches = len(bounds) - 1

        def step(number: int) -> Step:
            start = bounds[min(number, num_batches)]
            stop = bounds[min(number + 1, num_batches)]
            return Step((np.arange(start, stop),) * peers.size, 0)

        return Steps(range(max(peers.share(num_batches))), step)

    @torch.no_grad()
    def _compute_layer(self, layer: int, pending: _Pending, steps: Steps) -> None:
        """Run a layer on its pending nodes, keep their hidden values, and add to their logits."""
        inputs = self.hidden[layer - 1] if layer else None
        to_host = partial(self._runtime.bus.to_host, purpose=PURPOSE)
        title = f"Layer {layer + 1}"
        with self._loader.one_layer(self._hops[layer], inputs, steps, pending) as batches:
            for batch in self._runtime.console.track(batches.items, title, batches.length):
                hidden, terms = self._model.infer(layer, batch.blocks[0], batch.rows, batch.sums)
                for name, rows in pending.rows_of(batch.seeds).items():
                    index = torch.from_numpy(rows)
                    if name in hidden:
                        self.hidden[layer].shards[name].index_copy_(0, index, to_host(hidden[name]))
                    if name in terms:
                        self.logits.shards[name].index_add_(0, index, to_host(terms[name]))
                    self._states[layer][name][rows] = _DONE


@dataclass(frozen=True)
class LayerwiseEvaluator(Evaluator):
    """An evaluator that computes exact values layer by layer, and keeps them.

    It is for a model that no longer changes.
    """

    partition: Partition
    layerwise = True
    _by_cutoff: dict[float | None, _Layers] = field(default_factory=dict, init=False)

    def answers(self, seeds: np.ndarray, seeding: Seeding, hidden: bool = False) -> Answers:
        model = self.algorithm.model.eval()
        loader = self.algorithm.loader
        peers, bus = self.runtime.peers, self.runtime.bus
        assert isinstance(model, Model) and isinstance(loader, BatchLoader)
        for link in ("peer", "host"):
            peers.ledger.add_purposes(link, PURPOSE)
        layers = self._layers(model, loader, seeding)
        owners = seeding.owners(self.partition.owners)
        if hidden and layers.hidden:
            depth = len(layers.hidden) - 1
            store = layers.hidden[-1]
        else:
            depth = len(model.layers) - 1
            store = layers.logits

        schedule = Schedule(0, peers.size, _ANSWERS_AT_ONCE, owners=owners, in_order=True)
        steps = schedule.evaluation(seeds)
        layers.compute(depth, (seeding.query(step, peers.rank) for step in steps))
        for step in steps:
            query = seeding.query(step, peers.rank)
            requests = {name: RowRequest.of(bus.send_ids(ids)) for name, ids in query.nodes.items()}
            rows = store.fetch(store.plan(requests, Access.READ, peers), peers)
            pairs = query.pairs and query.pairs.moved(partial(bus.to_device, purpose="blocks"))
            with torch.no_grad():
                values = self.head(end_to_end(list(map(gather, rows.values()))), pairs)
            yield step.seeds[peers.rank], values

    def _layers(self, model: Model, loader: BatchLoader, seeding: Seeding) -> _Layers:
        """Return the values for what a seeding sees. Only those of the first cutoffs are kept."""
        if not seeding.hidden and seeding.cutoff in self._by_cutoff:
            return self._by_cutoff[seeding.cutoff]
        layers = _Layers(model, loader, self.partition, seeding)
        if not seeding.hidden and len(self._by_cutoff) < _KEPT_CUTOFFS:
            self._by_cutoff[seeding.cutoff] = layers
        return layers


@kernel
def _add_degrees(indptr: np.ndarray, nodes: np.ndarray, rows: np.ndarray, sums: np.ndarray) -> None:
    """Add the degree of each node `nodes[rows[i]]` to `sums[i]`."""
    for i, row in enumerate(rows):
        sums[i] += indptr[nodes[row] + 1] - indptr[nodes[row]]

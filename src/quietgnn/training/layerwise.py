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

from quietgnn import spill
from quietgnn.graph.graph import Graph
from quietgnn.graph.partition import Partition
from quietgnn.kernels.aggregate import gather
from quietgnn.kernels.jit import kernel
from quietgnn.loader.loader import Loader
from quietgnn.models.base import Model
from quietgnn.models.network import Shape, end_to_end
from quietgnn.sampling.native import HopSampler
from quietgnn.sampling.schedule import Schedule, Step, Steps
from quietgnn.sampling.seeding import NodeSeeding, Query, Seeding
from quietgnn.store.base import Access, Request
from quietgnn.store.requests import route
from quietgnn.store.shards import ShardStore
from quietgnn.tasks.base import Answers
from quietgnn.training.evaluation import Evaluator

PURPOSE = "activations"
BATCH_BYTES = 1 << 26
"""A batch's nodes and edges, were each a row of its own. One node's edges are never split."""
_ANSWERS_AT_ONCE = 1 << 13
_WANTED, _DONE = 1, 2
_KEPT_CUTOFFS = 2
"""Validation and the test are scored, and then predicted again."""


def table_bytes(graph: Graph, shape: Shape) -> int:
    """What all ranks' tables take on disk, about."""
    hidden = sum(graph.num_nodes[t] for hop in graph.hops(shape.layers)[:-1] for t in hop.targets)
    seeds = sum(graph.num_nodes[name] for name in graph.target.seed_types)
    cutoffs = 3 if graph.target.edges and graph.target.edges.times is not None else 1
    return 4 * cutoffs * (shape.hidden * hidden + shape.outputs * seeds)


class _Layers:
    """This rank's nodes' values, as far as they have been asked for. Methods are collective."""

    def __init__(
        self, model: Model, loader: Loader, partition: Partition, seeding: Seeding
    ) -> None:
        self._model, self._loader, self._partition = model, loader, partition
        self._seeding = partial(NodeSeeding, cutoff=seeding.cutoff, hidden=seeding.hidden)
        self._runtime, self._topology = loader.runtime, loader.sampling.sampler.topology
        self._graph, rank = self._topology.graph, self._runtime.peers.rank
        self._hops = self._graph.hops(len(model.layers))
        self._nodes = {name: partition.members(name, rank) for name in self._hops[0].targets}
        self._states = [
            {t: spill.zeros(len(self._nodes[t]), np.int8) for t in hop.targets}
            for hop in self._hops
        ]
        hidden = self._hops[: len(self._hops) - (model.classifier is None)]
        self.hidden = [self._store(hop.targets, model.shape.hidden) for hop in hidden]
        width = model.classifier.out_features if model.classifier else model.shape.outputs
        self.logits = self._store(model.seed_types, width)

    def compute(self, depth: int, queries: Iterable[Query]) -> None:
        """Up to that layer, for the nodes of these. All ranks have as many."""
        for query in queries:
            self._want(depth, {t: torch.tensor(ids) for t, ids in query.nodes.items()})
        rank, batches = self._runtime.peers.rank, {}
        for layer in reversed(range(depth + 1)):
            batches[layer] = {name: self._batches(layer, name) for name in self._states[layer]}
            sampler = HopSampler(self._topology, self._hops[layer])
            for name, steps in batches[layer].items() if layer else ():
                for step in steps:
                    query = self._seeding(name).query(step, rank)
                    self._want(layer - 1, sampler.sample(query, [-1], 0)[0].sources)
        for layer in range(depth + 1):
            for name, steps in batches[layer].items():
                self._run(layer, name, steps)

    def _store(self, types: Sequence[str], width: int) -> ShardStore:
        runtime, shapes = self._runtime, {name: (len(self._nodes[name]), width) for name in types}
        tables = {t: spill.zeros(own, np.float32, runtime.spill_dir) for t, own in shapes.items()}
        shards = {name: torch.from_numpy(own) for name, own in tables.items()}
        return ShardStore(shards, self._partition, runtime.peers.rank, runtime.bus, PURPOSE)

    def _want(self, layer: int, nodes: Mapping[str, Tensor]) -> None:
        """Tell their owners."""
        requests = {name: Request.of(ids) for name, ids in nodes.items()}
        routes = route(requests, self._partition, self._runtime.bus, self._runtime.peers)
        for name, own in routes.items():
            rows, state = np.append(own.local, own.rows_asked), self._states[layer][name]
            state[rows] = np.maximum(state[rows], _WANTED)

    def _batches(self, layer: int, name: str) -> Steps:
        """Of the type's nodes that are wanted. A rank with fewer gets empty ones."""
        state, nodes, hop = self._states[layer][name], self._nodes[name], self._hops[layer]
        rows = spill.flatnonzero(len(state), lambda run: state[run] == _WANTED)
        sizes = spill.zeros(len(rows), np.int64)
        for relation in (own for own in hop.relations if own.target == name):
            _add_degrees(self._graph.adjacency[relation].indptr, nodes, rows, sizes)
        widths = self._graph.input_widths(self._model.shape.embedding_dim)
        widest = max(self._model.shape.hidden, *(widths[t] * (not layer) for t in hop.sources))
        bounds, peers = _cuts(sizes, BATCH_BYTES // (4 * widest)), self._runtime.peers

        def step(number: int) -> Step:
            start, stop = (bounds[min(n, len(bounds) - 1)] for n in (number, number + 1))
            return Step((nodes[rows[start:stop]],) * peers.size, 0)

        return Steps(range(max(peers.share(len(bounds) - 1))), step)

    @torch.no_grad()
    def _run(self, layer: int, name: str, steps: Steps) -> None:
        inputs, seeding = self.hidden[layer - 1] if layer else None, self._seeding(name)
        to_host, title = partial(self._runtime.bus.to_host, purpose=PURPOSE), f"Layer {layer + 1}"
        with self._loader.one_layer(self._hops[layer], inputs, steps, seeding) as batches:
            for batch in self._runtime.console.track(batches.items, title, batches.length):
                hidden, terms = self._model.infer(layer, batch.blocks[0], batch.rows, batch.sums)
                rows = torch.from_numpy(self._partition.positions[name][batch.seeds]).long()
                if name in hidden:
                    self.hidden[layer].shards[name].index_copy_(0, rows, to_host(hidden[name]))
                if name in terms:
                    self.logits.shards[name].index_add_(0, rows, to_host(terms[name]))
                self._states[layer][name][rows.numpy()] = _DONE


@dataclass(frozen=True)
class LayerwiseEvaluator(Evaluator):
    """For a model that no longer changes."""

    partition: Partition
    layerwise = True
    _by_cutoff: dict[float | None, _Layers] = field(default_factory=dict, init=False)

    def answers(self, seeds: np.ndarray, seeding: Seeding, hidden: bool = False) -> Answers:
        model, loader = self.algorithm.model.eval(), self.algorithm.loader
        peers, bus = self.runtime.peers, self.runtime.bus
        assert isinstance(model, Model) and isinstance(loader, Loader)
        for link in ("peer", "host"):
            peers.ledger.add_purposes(link, PURPOSE)
        layers, owners = self._layers(model, loader, seeding), seeding.owners(self.partition.owners)
        depth, store = len(model.layers) - 1, layers.logits
        if hidden and layers.hidden:
            depth, store = len(layers.hidden) - 1, layers.hidden[-1]

        schedule = Schedule(0, peers.size, _ANSWERS_AT_ONCE, owners=owners, in_order=True)
        steps = schedule.evaluation(seeds)
        layers.compute(depth, (seeding.query(step, peers.rank) for step in steps))
        for step in steps:
            query = seeding.query(step, peers.rank)
            requests = {name: Request.of(bus.send_ids(ids)) for name, ids in query.nodes.items()}
            rows = store.fetch(store.plan(requests, Access.READ, peers), peers)
            pairs = query.pairs and query.pairs.moved(partial(bus.to_device, purpose="blocks"))
            with torch.no_grad():
                values = self.head(end_to_end(list(map(gather, rows.values()))), pairs)
            yield step.seeds[peers.rank], values

    def _layers(self, model: Model, loader: Loader, seeding: Seeding) -> _Layers:
        """Return the values for what a seeding sees. Only those of the first cutoffs are kept."""
        if not seeding.hidden and seeding.cutoff in self._by_cutoff:
            return self._by_cutoff[seeding.cutoff]
        layers = _Layers(model, loader, self.partition, seeding)
        if not seeding.hidden and len(self._by_cutoff) < _KEPT_CUTOFFS:
            self._by_cutoff[seeding.cutoff] = layers
        return layers


@kernel
def _add_degrees(indptr: np.ndarray, nodes: np.ndarray, rows: np.ndarray, sums: np.ndarray) -> None:
    for i, row in enumerate(rows):
        sums[i] += indptr[nodes[row] + 1] - indptr[nodes[row]]


@kernel
def _cuts(degrees: np.ndarray, limit: int) -> list[int]:
    """The bounds of runs that have at most `limit` nodes and edges together, or one node."""
    bounds, size = [0], 0
    for i, degree in enumerate(degrees):
        if size and size + 1 + degree > limit:
            bounds.append(i)
            size = 0
        size += 1 + degree
    if size:
        bounds.append(len(degrees))
    return bounds

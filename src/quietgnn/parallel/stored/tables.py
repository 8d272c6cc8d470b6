"""Fills a graph's stored tables, a hop at a time, and gives each rank the rows that it needs."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import torch

from quietgnn.comm.wire.codecs import Codec, Lossless
from quietgnn.graph.absent import AbsentRows
from quietgnn.graph.disk import column_slices, row_chunks
from quietgnn.graph.graph import Decoding
from quietgnn.graph.sparse import FeatureRows
from quietgnn.graph.stored import ShardedRows, StoredGraph, SumPath
from quietgnn.kernels.aggregate import gather
from quietgnn.loader.extras import Extras
from quietgnn.parallel.stored.hop import HopSums, StoredSum, Summand
from quietgnn.parallel.stored.labels import echoes, label_rows
from quietgnn.parallel.stored.share import Input, RankShare
from quietgnn.reduction.encoding import fit_int8, to_float16, to_int8
from quietgnn.storage import spill
from quietgnn.store.base import RowRequest
from quietgnn.units import format_bytes

PURPOSE = "sums"
"""The ledger's name for all that the pass sends between ranks."""
_FLOAT32 = np.dtype(np.float32)


@dataclass
class TableFiller:
    """One rank's part in the pass. Every method is collective."""

    share: RankShare
    graph: StoredGraph
    extras: Extras
    """What the model asks of a loader, which says how it weighs the edges."""
    known: Mapping[SumPath, FeatureRows] = field(default_factory=dict)
    """For a dry run, the whole tables that the hops read, if their values are needed."""
    kept: dict[SumPath, FeatureRows] | None = None
    """If given, it receives every table that a hop reads."""

    def run(self, held: Mapping[str, np.ndarray]) -> StoredGraph:
        """Return the graph with its tables filled, and add the traffic to the job's ledger.

        On a partitioned graph, `held` has the nodes whose rows this rank must have of each table.
        """
        graph, share = self.graph, self.share
        features, decodings, lengths = dict(graph.features), dict(graph.decodings), {}
        summed = self._summed()
        for name, node_type in graph.stored_types.items():
            rows = summed.pop(name)
            if not graph.samples:
                lengths[name] = self._lengths(rows, self._columns(name))
            rows, decoding = self._narrowed(name, rows)
            if decoding:
                decodings[name] = decoding
            if share.partition:
                table = Input(node_type, rows, features[name])
                copies = self._with_copies(table, held[name])
                rows = _as_whole(table, rows if copies is None else copies)
            features[name] = rows
        graph = replace(graph, features=features, decodings=decodings, lengths=lengths)
        if not graph.samples:
            graph = self._with_seed_features(graph, held)
        share.wait_for_writers()
        self._charge()
        return graph

    def _with_seed_features(
        self, graph: StoredGraph, held: Mapping[str, np.ndarray]
    ) -> StoredGraph:
        """Return the graph with the lengths of the seeds' features, and copies of remote ones."""
        features, lengths = dict(graph.features), dict(graph.lengths)
        for name in graph.stored.features:
            table = self.share.features(name)
            lengths[name] = self._lengths(table.rows, [slice(None)], graph.decodings.get(name))
            if self.share.partition:
                copies = self._with_copies(table, held[name])
                if copies is not None:
                    features[name] = _as_whole(table, copies)
        return replace(graph, features=features, lengths=lengths)

    def _summed(self) -> dict[str, FeatureRows]:
        """Return the tables as float32, with the sums of all their paths."""
        share, graph = self.share, self.graph
        tables = {
            name: share.zeros(node_type, graph.features[name].shape[1], _FLOAT32)
            for name, node_type in graph.stored_types.items()
        }
        outputs: dict[SumPath, list[np.ndarray]] = {}
        for name, paths in graph.stored.tables.items():
            for path, columns in zip(paths, self._columns(name), strict=True):
                views = outputs.setdefault(path, [])
                if not share.dry:
                    views.append(share.own(tables[name])[:, columns])

        starts = dict.fromkeys(path.prefix(0) for path in outputs if path.values != "ones")
        inputs = {path: self._start(path) for path in starts}
        for length in range(1, 1 + max((len(path.hops) for path in outputs), default=0)):
            share.wait_for_writers()
            inputs = self._hop(length, inputs, outputs)
        for path, views in outputs.items():
            if path.values == "labels":
                self._remove_echoes(path, views)
        return tables

    def _columns(self, name: str) -> list[slice]:
        """Return the columns that each of a table's paths fills."""
        paths = self.graph.stored.tables[name]
        return column_slices(path.width(self.graph.plain) for path in paths)

    def _new_input(self, path: SumPath) -> Input:
        """Return a table of zeros for the rows of a path that another continues."""
        graph = self.graph.plain
        shape = graph.num_nodes[path.end], path.width(graph)
        rows = self.share.zeros(path.end, shape[1], _FLOAT32)
        if self.kept is not None:
            self.kept[path] = rows
        return Input(path.end, rows, self.known.get(path, AbsentRows(shape, _FLOAT32)))

    def _start(self, path: SumPath) -> Input:
        """Return the features or the training labels with which a path starts."""
        if path.values == "features":
            return self.share.features(path.start)
        table = self._new_input(path)
        if not self.share.dry:
            for places, rows in self._training_rows(path):
                self.share.own(table.rows)[places] = rows
        return table

    @cached_property
    def _training_places(self) -> np.ndarray:
        """The places of the training nodes among this rank's nodes."""
        node_type = self.graph.target.node_type
        nodes = self.share.nodes(node_type)
        is_training = spill.zeros(self.graph.num_nodes[node_type], bool)
        is_training[self.graph.split.train] = True
        return spill.flatnonzero(len(nodes), lambda chunk: is_training[nodes[chunk]])

    def _training_rows(self, path: SumPath) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the places of this rank's training nodes and their labels' rows, in chunks."""
        places, nodes = self._training_places, self.share.nodes(path.start)
        for chunk in row_chunks(len(places), path.width(self.graph.plain)):
            yield places[chunk], label_rows(self.graph.target, nodes[places[chunk]])

    def _hop(
        self,
        length: int,
        inputs: Mapping[SumPath, Input],
        outputs: Mapping[SumPath, list[np.ndarray]],
    ) -> dict[SumPath, Input]:
        """Take the sums of the paths' first `length` hops, and return those that are continued."""
        share = self.share
        paths = dict.fromkeys(path.prefix(length) for path in outputs if len(path.hops) >= length)
        continued = {path.prefix(length) for path in outputs if len(path.hops) > length}
        names = {path: str(number) for number, path in enumerate(inputs)}
        summands, sums, next_inputs = {}, [], {}
        for path in paths:
            views, before = list(outputs.get(path, ())), path.prefix(length - 1)
            if path in continued:
                next_inputs[path] = self._new_input(path)
                if not share.dry:
                    views.insert(0, share.own(next_inputs[path].rows))
            if before in names:
                is_features = before.values == "features" and not before.hops
                decoding = self.graph.decodings.get(before.start) if is_features else None
                # Rounding would leave a trace of a node's own label, once its echo is taken away.
                codec = self._exact_codec if path.values == "labels" else self._codec
                summands[names[before]] = Summand(inputs[before], codec, decoding)
            sums.append(StoredSum(names.get(before), path.hops[-1], views))
        HopSums(share, summands, sums, self.extras).run()
        return next_inputs

    @property
    def _codec(self) -> Codec:
        return self.share.setup.runtime.wire.codec

    @property
    def _exact_codec(self) -> Codec:
        return Lossless(self._codec.compresses) if self._codec.lossy else self._codec

    def _remove_echoes(self, path: SumPath, views: Sequence[np.ndarray]) -> None:
        """Take each training node's own label out of its sums of labels."""
        for view in views:
            nodes = self.share.nodes(path.start)[self._training_places]
            shares = echoes(self.graph.plain, [relation for (relation,) in path.hops], nodes)
            for places, rows in self._training_rows(path):
                view[places] -= shares[: len(places), None] * rows
                shares = shares[len(places) :]

    def _lengths(
        self, table: FeatureRows, columns: Sequence[slice], decoding: Decoding | None = None
    ) -> np.ndarray:
        """Return the root mean square length of the nonzero rows in each of the `columns`."""
        totals = np.zeros((2, len(columns)))
        for chunk in self.share.own_chunks(table):
            rows = chunk * decoding.scale + decoding.offset if decoding else chunk
            for number, part in enumerate(columns):
                squares = np.einsum("ij,ij->i", rows[:, part], rows[:, part], dtype=np.float32)
                totals[:, number] += squares.sum(dtype=np.float64), np.count_nonzero(squares)
        squares, counts = self.share.from_all(totals).sum(0)
        return np.sqrt(np.divide(squares, counts, out=np.ones_like(squares), where=counts > 0))

    def _narrowed(self, name: str, table: FeatureRows) -> tuple[FeatureRows, Decoding | None]:
        """Return a float32 table in the number type that it is stored in, with int8's decoding."""
        share, dtype, width = self.share, self.graph.features[name].dtype, table.shape[1]
        if dtype == _FLOAT32:
            return table, None
        decoding = None
        if dtype == np.int8:
            extremes = np.zeros((2, width), _FLOAT32)  # A node without edges has zeros.
            for rows in share.own_chunks(table):
                both = np.concatenate([rows, extremes])
                extremes = np.stack([both.min(0), both.max(0)])
            decoding = fit_int8(share.from_all(extremes))
        narrow = share.zeros(self.graph.stored_types[name], width, dtype)
        for rows, out in zip(share.own_chunks(table), share.own_chunks(narrow), strict=True):
            out[:] = to_int8(rows, decoding) if decoding else to_float16(rows, name)
        return narrow, decoding

    def _with_copies(self, table: Input, held: np.ndarray) -> FeatureRows | None:
        """Return the rows of the `held` nodes, or None if every rank holds only its own."""
        share, width = self.share, table.rows.shape[1]
        if not share.most(len(held) - len(table.rows)):
            return None
        store = share.open({"table": table}, self._exact_codec)
        shard = share.zeros(table.node_type, width, table.rows.dtype, len(held))
        for chunk in row_chunks(share.most(len(held)), width):
            request = RowRequest.of(torch.tensor(held[chunk]))
            for rows in share.fetch(store, {"table": request}).values():
                share.own(shard)[chunk] = gather(rows).numpy()
        return shard

    def _charge(self) -> None:
        """Add what the pass has sent, and has read from disk, to the job's ledger."""
        ledger = self.share.setup.runtime.peers.ledger
        traffic = self.share.peers.ledger.total([self.share.peers.ledger.read()])
        ledger.add_purposes("peer", PURPOSE)
        ledger.record("peer", PURPOSE, traffic.totals["peer"], traffic.messages)
        if size := traffic.counts.get("disk/features"):
            ledger.add_purposes("disk", PURPOSE)
            ledger.record("disk", PURPOSE, size)


def _as_whole(table: Input, shard: FeatureRows) -> FeatureRows:
    """Return what stands in the graph for a table of which this rank has the `shard`."""
    if not isinstance(shard, np.ndarray):  # A dry run has no rows.
        return table.whole
    return ShardedRows((len(table.whole), shard.shape[1]), shard.dtype, shard)


def fill_tables(
    filler: TableFiller, held: Mapping[str, np.ndarray]
) -> tuple[StoredGraph, dict[str, float]]:
    """Run the pass, and return the graph and the summary's entry about it. Collective."""
    runtime = filler.share.setup.runtime
    runtime.peers.barrier()
    start = time.perf_counter()
    graph = filler.run(held)
    sent = runtime.peers.ledger.read()[f"peer/{PURPOSE}"]
    seconds, sent_by_rank = zip(
        *runtime.peers.share([time.perf_counter() - start, sent]), strict=True
    )
    size = sum(graph.features[name].nbytes for name in graph.stored_types)
    runtime.console.say(
        f"Stored {format_bytes(size)} of sums in {max(seconds):.2f} s, sending "
        f"{format_bytes(sum(sent_by_rank))}. The first epoch counts both."
    )
    return graph, {"bytes": size, "seconds": max(seconds), "peer_bytes": sum(sent_by_rank)}

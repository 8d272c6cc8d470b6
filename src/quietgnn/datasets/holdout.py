"""The graph of a job that predicts edges: without those that are held out, and their reverses.

It is made once under `work_dir`, and holds only the relations that differ from the prepared ones.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from quietgnn.datasets import edge_splits
from quietgnn.errors import QuietGNNError
from quietgnn.graph.artifacts import Manifest, artifact_path, build_once, checksum, map_array
from quietgnn.graph.columns import save_columns
from quietgnn.graph.graph import Adjacency, EdgeList, Graph, Relation, Split, Target, TargetEdges
from quietgnn.kernels.ids import id_dtype

FORMAT = 1
_MIRRORED = 0.9
"""Two relations mirror each other if each has this share of the other's edges."""


def pairs_of(edges: Adjacency) -> np.ndarray:
    """[2, edges]."""
    counts = np.diff(edges.indptr)
    return np.stack([edges.indices, np.repeat(np.arange(len(counts)), counts)])


def mirrors_of(graph: Graph, relation: Relation) -> list[Relation]:
    """Those that hold its edges again, either way round. An undirected relation is its own."""
    count = graph.num_nodes[relation.target]
    own = np.unique(_keys(pairs_of(graph.adjacency[relation]), count))

    def holds(other: Relation, way: int) -> bool:
        if other[::2][::way] != relation[::2] or (other, way) == (relation, 1):
            return False
        if way < 0 and (
            other.name == f"rev_{relation.name}" or relation.name == f"rev_{other.name}"
        ):
            return True
        theirs = np.unique(_keys(pairs_of(graph.adjacency[other])[::way], count))
        shared = len(np.intersect1d(own, theirs, assume_unique=True))
        return shared > _MIRRORED * max(len(own), len(theirs))

    return [other for other in graph.adjacency if holds(other, -1) or holds(other, 1)]


def _keys(pairs: np.ndarray, count: int) -> np.ndarray:
    return pairs[0].astype(np.int64) * count + pairs[1]


@dataclass(frozen=True)
class Holdout:
    graph: Graph
    relation: Relation
    labels: Target | None
    """Of its edge list. With none, the edges themselves are predicted."""
    kind: str | None
    cuts: Sequence[Sequence[float]]
    whole: bool

    def open(self, work_dir: Path) -> Graph:
        graph, relation, labels = self.graph, self.relation, self.labels
        reads = labels and labels.labels.dtype.kind
        inputs = [FORMAT, graph.key, relation, reads, self.kind, self.cuts, self.whole]
        folder = artifact_path(work_dir, "holdouts", graph.label, inputs)
        manifest, relations = build_once(folder, FORMAT, self._build), list(graph.adjacency)

        def array(name: str) -> np.ndarray:
            return map_array(folder / f"{name}.npy")

        adjacency, data = dict(graph.adjacency), dict(graph.edge_data)
        for number, parts in manifest["relations"].items():
            arrays = {name: array(f"{name}_{number}") for name in parts}
            adjacency[relations[int(number)]] = Adjacency(*map(arrays.pop, Adjacency._fields))
            data[relations[int(number)]] = arrays
        edges = TargetEdges(
            relation,
            array("pairs"),
            tuple(Relation(*own) for own in manifest["mirrors"]),
            Adjacency(array("indptr_known"), array("indices_known")),
            array("times") if manifest["timed"] else None,
            graph.edge_lists[relation].features if labels else None,
            manifest["cuts"],
        )
        ones = np.broadcast_to(np.int32(1), edges.pairs.shape[1])
        target = replace(
            labels or Target(relation.source, ones, (), None),
            split=None if self.whole else Split(*map(array, Split._fields)),
            split_name=manifest["kind"],
            edges=edges,
        )
        return replace(
            graph,
            key=folder.name,
            adjacency=adjacency,
            edge_data=data,
            target=replace(target, warnings=[*target.warnings, *manifest["warnings"]]),
            checksums={**graph.checksums, "the split": manifest["checksum"]},
        )

    def _build(self, folder: Path) -> Manifest:
        graph, relation = self.graph, self.relation
        mirrors = mirrors_of(graph, relation)
        edges, kind, warnings = self._settle(self._listed())
        hashes = edge_splits.pair_hashes(graph, relation, edges.pairs)
        counted = np.ones(len(hashes), bool)
        if self.labels:
            counted = np.isin(np.arange(len(hashes)), self.labels.labelled(), kind="table")
        cuts = [list(own) for own in self.cuts]
        if self.whole:
            sets = np.full(len(hashes), -1, np.int8)
        elif kind == "random":
            sets = edge_splits.at_random(hashes)
        elif kind == "time" and edges.times is not None:
            cuts = edge_splits.by_time(edges.times, counted, self.cuts)
            sets = edge_splits.sets_at(edges.times, cuts)
            if len(cuts) > 1:
                warnings.append(
                    "The earlier copies' held-out edges keep their sets, but are not scored, as "
                    "later edges are trained on."
                )
        else:
            assert edges.sets is not None
            sets = edge_splits.as_given(edges.sets, hashes, edges.times)
        sets = np.where(counted, sets, -1)
        self._save_known(folder, edges.pairs, relation in mirrors)
        if self.labels is None:
            edges, sets = self._links(edges, sets, hashes, relation in mirrors, warnings)
        self._save_target(folder, edges, sets, kind)
        changed = dict.fromkeys([relation, *mirrors] if (sets > 0).any() else [])
        return {
            "relations": dict(self._save_without(folder, own, edges, sets > 0) for own in changed),
            "mirrors": mirrors,
            "kind": kind,
            "timed": edges.times is not None,
            "cuts": cuts,
            "warnings": warnings,
            "checksum": checksum(*(folder / f"{name}.npy" for name in ("pairs", *Split._fields))),
        }

    def _listed(self) -> EdgeList:
        if edges := self.graph.edge_lists.get(self.relation):
            return edges
        times = self.graph.edge_data.get(self.relation, {}).get("times")
        return EdgeList(pairs_of(self.graph.adjacency[self.relation]), times=times)

    def _settle(self, edges: EdgeList) -> tuple[EdgeList, str, list[str]]:
        """The kind of split. Times are dropped, with a warning, unless it follows them."""
        held = {"standard": edges.sets, "time": edges.times, "random": edges.pairs}
        usable = [name for name, own in held.items() if own is not None]
        if (kind := self.kind or usable[0]) not in usable:
            raise QuietGNNError(
                f"{self.relation} cannot have dataset.split={kind}. Type {' or '.join(usable)}, "
                "or give its table a split_field or a time_field in the meta.yaml."
            )
        if edges.times is None or kind == "time":
            return edges, kind, []
        if (
            kind == "standard"
            and edges.sets is not None
            and edge_splits.follows(edges.sets, edges.times)
        ):
            return edges, kind, []
        warning = (
            f"The {kind} split does not follow the times of {self.relation}, so they are not used, "
            "and the model sees later edges. To forecast, type dataset.split=time."
        )
        return edges._replace(times=None), kind, [] if self.whole else [warning]

    def _links(
        self,
        edges: EdgeList,
        sets: np.ndarray,
        hashes: np.ndarray,
        undirected: bool,
        warnings: list[str],
    ) -> tuple[EdgeList, np.ndarray]:
        """No self-loops. Unless it has times, each pair once, in one set with its reverse."""
        pairs, count = edges.pairs, self.graph.num_nodes[self.relation.target]
        same_type = self.relation.source == self.relation.target
        kept = np.flatnonzero(pairs[0] != pairs[1]) if same_type else np.arange(len(sets))
        if edges.times is not None:
            return EdgeList(pairs[:, kept], times=edges.times[kept]), sets[kept]
        ordered = np.sort(pairs, axis=0) if same_type else pairs
        _, groups = np.unique(_keys(ordered, count), return_inverse=True)
        np.maximum.at(latest := np.full(len(sets), -1, np.int8), groups, sets)
        if moved := np.count_nonzero((latest[groups] != sets) & (sets >= 0)):
            warnings.append(
                f"{moved:,} edge(s) of {self.relation} are in another set than their repeat or "
                "reverse, and are held out with it."
            )
        if undirected:  # Either end may be the source, so that sources are spread evenly.
            pairs = np.where(hashes & 1, ordered, ordered[::-1])
        kept = kept[np.sort(np.unique(_keys(pairs[:, kept], count), return_index=True)[1])]
        return EdgeList(pairs[:, kept]), latest[groups[kept]]

    def _save_target(self, folder: Path, edges: EdgeList, sets: np.ndarray, kind: str) -> None:
        if not self.whole and not (sets == 0).any():
            raise QuietGNNError(f"With dataset.split={kind}, no edge is in the training set.")
        order = np.arange(len(sets)) if edges.times is None else edges.times.argsort(kind="stable")
        for number, name in enumerate(Split._fields):
            np.save(folder / f"{name}.npy", order[sets[order] == number])
        np.save(folder / "pairs.npy", edges.pairs.astype(id_dtype(edges.pairs.max(initial=0))))
        if edges.times is not None:
            np.save(folder / "times.npy", edges.times)

    def _save_known(self, folder: Path, pairs: np.ndarray, undirected: bool) -> None:
        rows, count = (self.graph.num_nodes[name] for name in self.relation[::2])
        keys = _keys(np.hstack([pairs, pairs[::-1]]) if undirected else pairs, count)
        sources, targets = np.divmod(np.unique(keys), count)
        indptr = np.searchsorted(sources, np.arange(rows + 1))
        save_columns(folder, "known", Adjacency(indptr, targets.astype(id_dtype(count))), {})

    def _save_without(
        self, folder: Path, relation: Relation, edges: EdgeList, held_out: np.ndarray
    ) -> tuple[int, list[str]]:
        """The target or a mirror of it. Returns its number, and the names of its parts."""
        graph, count = self.graph, self.graph.num_nodes[self.relation.target]
        own, data = graph.adjacency[relation], graph.edge_data.get(relation, {})
        if edges.times is None:
            gone = edges.pairs[:, held_out]
            gone = np.hstack([gone, gone[::-1]]) if relation.source == relation.target else gone
            pairs = pairs_of(own)[:: 1 if relation.source == self.relation.source else -1]
            kept = ~np.isin(_keys(pairs, count), _keys(gone, count))
        elif "times" in data:
            kept = ~np.isin(data["times"], edges.times[held_out])
        else:
            raise QuietGNNError(
                f"{relation} holds the edges of {self.relation}, but not their times. Give it "
                "a time_field too, or leave it out."
            )
        left = Adjacency(np.append(0, kept.cumsum())[own.indptr], own.indices[kept])
        values = {name: data[name][kept] for name in ("weights", "times") if name in data}
        number = list(graph.adjacency).index(relation)
        return number, list(save_columns(folder, number, left, values))

"""`train.first_layer=stored`: the sums of features that a linear first layer finds ready."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from quietgnn.graph.graph import Relation, TypedGraph
from quietgnn.graph.stored import StoredRows, SumPath
from quietgnn.sampling.block import loops


class StoredSums(NamedTuple):
    """The stored tables that hold a first layer's sums."""

    tables: Mapping[tuple[Relation, ...], str]
    """The table of each sum of features, by the sum's relations."""
    totals: Mapping[str, str]
    """By target type, the table that has a column of total weights for each sum of mapped rows."""

    @classmethod
    def of(cls, stored: StoredRows) -> "StoredSums":
        """Find the sums among the tables that `first_layer_rows` has asked for."""
        firsts = {name: paths[0] for name, paths in stored.tables.items()}
        return cls(
            {path.hops[0]: name for name, path in firsts.items() if path.values == "features"},
            {path.end: name for name, path in firsts.items() if path.values == "ones"},
        )


def first_layer_rows(
    graph: TypedGraph, sums: Sequence[Sequence[Relation]], mapped_types: Sequence[str]
) -> StoredRows:
    """Return the tables to store for a first layer.

    Each sum has a table of its own, so that a row which is rounded holds values of one size.

    Args:
        graph: The graph that the layer reads.
        sums: The relations of each of the layer's sums, in the order of its terms.
        mapped_types: The types whose affine map has a bias, which needs the weights' totals.
    """
    features: dict[SumPath, None] = {}
    totals: dict[str, list[SumPath]] = {}
    own_rows = []
    for relations in sums:
        source, _, target = relations[0]
        if source not in graph.features:
            continue
        # Beside a learned row, features would be fetched for every sampled source.
        if list(relations) == [loops(source)] and source not in graph.also_learned:
            own_rows.append(source)
            continue
        path = SumPath(source, "features", (tuple(relations),))
        features[path] = None
        if source in mapped_types:
            totals.setdefault(target, []).append(path._replace(values="ones"))
    tables = {f"{path.end} (sum {n})": [path] for n, path in enumerate(features, 1)}
    tables |= {f"{target} (totals)": paths for target, paths in totals.items()}
    return StoredRows(tables, list(dict.fromkeys(own_rows)))

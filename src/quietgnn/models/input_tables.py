"""The tables of a model's input rows, and which one leads where a type has two."""

from collections.abc import Sequence

from quietgnn.graph.graph import TypedGraph, beside_features

FACTOR_BEHIND_FEATURES = 0.03
"""The factor on the learned row of a node that also has features, where `features_lead`."""
FACTOR_AHEAD_OF_FEATURES = 0.3
"""The factor on such a row where the features do not lead."""
_LOW_MEAN_DEGREE = 8
"""The mean degree, in edges of the predicted relation, below which a learned row overfits."""


def table_widths(graph: TypedGraph, types: Sequence[str], embedding_dim: int) -> dict[str, int]:
    """Return the width of each table of these types' input rows, by its key."""
    widths = {}
    for name in types:
        widths[name] = graph.features[name].shape[1] if name in graph.features else embedding_dim
        if name in graph.also_learned:
            widths[beside_features(name)] = embedding_dim
    return widths


def features_lead(graph: TypedGraph, node_type: str, hidden: int) -> bool:
    """Tell whether features should count for more than the learned row, in a type with both.

    A row is learned from its node's edges alone, and overfits where those are few. Wide features,
    such as a text's words, then say more. Elsewhere the row leads, and features may be useless.
    """
    if graph.features[node_type].shape[1] <= hidden:
        return False
    edges = graph.target.edges
    if edges is None:
        return True
    num_nodes = sum(graph.num_nodes[name] for name in graph.target.seed_types)
    return 2 * edges.pairs.shape[1] < _LOW_MEAN_DEGREE * num_nodes

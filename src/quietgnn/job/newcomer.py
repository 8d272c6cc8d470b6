"""Runs a trained model on a new source, which is known only by its edges."""

from dataclasses import replace

import numpy as np
from torch import Tensor

from quietgnn.errors import QuietGNNError
from quietgnn.graph.graph import Adjacency, TypedGraph
from quietgnn.loader.loader import BatchLoader
from quietgnn.sampling.seeding import NodeSeeding
from quietgnn.sampling.topology import Topology
from quietgnn.tasks.links import encode_nodes, queries_of
from quietgnn.training.evaluation import Evaluator


class Newcomer:
    """The graph's last source, a stranger, with room for edges that each question fills anew.

    Its edges carry messages to it alone, so no other node's output changes.
    """

    def __init__(self, graph: TypedGraph, evaluator: Evaluator, fanout: list[int]) -> None:
        """Copy the relation that leads from targets to sources, with room at its end."""
        edges, loader = graph.target.edges, evaluator.algorithm.loader
        assert edges is not None and isinstance(loader, BatchLoader)
        source_type, _, target_type = edges.relation
        backwards = (r for r in edges.mirrors if (r.source, r.target) == (target_type, source_type))
        relation = next(backwards, None)
        if relation is None:
            raise QuietGNNError(
                f"This model cannot know a new '{source_type}' by its edges, as no relation holds "
                f"the reverses of {edges.relation}. Train on a graph that has them."
            )
        self._seeding, self.node = NodeSeeding(source_type), graph.num_nodes[source_type] - 1
        indptr, indices = graph.adjacency[relation]
        room = graph.num_nodes[target_type]
        self._adjacency = Adjacency(np.array(indptr), np.pad(indices, (0, room)))
        data = graph.edge_data.get(relation, {})
        data = {name: _with_room(name, values, room, graph) for name, values in data.items()}
        roomy = replace(
            graph,
            adjacency={**graph.adjacency, relation: self._adjacency},
            edge_data={**graph.edge_data, relation: data},
        )
        algorithm = evaluator.algorithm._replace(loader=loader.on(Topology(roomy), fanout))
        self._evaluator = Evaluator(algorithm, evaluator.task, evaluator.runtime)

    def query(self, targets: np.ndarray) -> Tensor:
        """Return the [1, width] query of a source with edges to the distinct `targets`."""
        indptr, indices = self._adjacency
        indptr[-1] = indptr[-2] + len(targets)
        indices[indptr[-2] : indptr[-1]] = targets
        encoded = encode_nodes(self._evaluator, np.array([self.node]), self._seeding)
        return queries_of(self._evaluator, encoded.rows)


def _with_room(name: str, values: np.ndarray, room: int, graph: TypedGraph) -> np.ndarray:
    """Return an array of `edge_data` with more edges, of weight 1 and the latest time."""
    more = np.zeros((room, *values.shape[1:]), values.dtype)
    if name == "weights":
        more[:] = 1
    elif name == "weight_sums":
        more[:] = values[-1] + np.arange(1, room + 1)
    elif name == "times":
        more[:] = np.nextafter(graph.time_range[1], -np.inf)
    return np.concatenate([values, more])

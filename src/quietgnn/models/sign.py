"""SIGN (Frasca et al., 2020): a perceptron on means over the graph, which are taken once.

h(v) = ReLU(sum over paths p of x_p(v) W_p / s_p + sum over paths q of c y_q(v) W_q + b)

x_p is the mean of features along a path of up to `model.layers` relations, as in SeHGNN (Yang et
al., 2023), and s_p is the typical length of those means. y_q is the mean of the training labels
along a path of up to `model.label_hops`, less the node's own label. An affine classifier reads h.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated

import numpy as np
import torch
from torch import Tensor, nn

from quietgnn.errors import QuietGNNError
from quietgnn.graph.graph import TypedGraph
from quietgnn.graph.stored import StoredGraph, StoredRows, SumPath
from quietgnn.kernels.convolve import Term, convolve
from quietgnn.kernels.dropout import relu_dropout
from quietgnn.kernels.matmul import matmul
from quietgnn.kernels.rows import Rows
from quietgnn.loader.extras import Extras
from quietgnn.models.base import Model
from quietgnn.models.inputs import LayerInputs
from quietgnn.models.layers import NORMS, weight_matrix
from quietgnn.models.network import Network, Outputs, Shape
from quietgnn.options import Bound, Choices
from quietgnn.sampling.block import Block, loops

_MOST_LABEL_FACTOR = 4.0
"""The factor on the labels' means where half of the nodes are training nodes, or more. With fewer
it falls towards 1, as their means are then mostly noise. Both were chosen on validation sets."""
_UP_TO_TWO = Bound("0, 1 or 2", lambda hops: 0 <= hops <= 2)
"""A node's echo along a longer path would take the graph's triangles to work out."""
_MOST_PATHS = 256


class SIGN(Network):
    """The model of `model=sign`."""

    samples = False
    reads_labels = True

    def __init__(
        self, graph: TypedGraph, shape: Shape, label_hops: Annotated[int, _UP_TO_TWO] = 2
    ) -> None:
        super().__init__()
        self._dropout, self._node_type = shape.dropout, graph.target.node_type
        self._table = f"{self._node_type} (means)"
        self._paths = _useful_paths(graph, shape.layers, label_hops)
        self._widths = [path.width(graph) for path in self._paths]
        self.weight = weight_matrix(sum(self._widths), shape.hidden)
        self.bias = nn.Parameter(torch.zeros(shape.hidden))
        self.norm = NORMS[shape.norm](shape.hidden)
        self.classifier_weight = weight_matrix(shape.hidden, shape.outputs)
        self.classifier_bias = nn.Parameter(torch.zeros(shape.outputs))
        self.factors: Tensor
        """The factor on each input column. It is saved, so that a later copy is scaled alike."""
        self.register_buffer("factors", torch.zeros(sum(self._widths)))
        self._input_widths: dict[str, int] = {}
        """The width of the node's own features, if it has any, and then that of the means."""
        self._decodings: dict[str, Tensor] = {}

    @classmethod
    def refusals(cls, choices: Choices) -> Iterator[str]:
        keys, model = choices.keys, choices.typed("model")
        if choices.classes["task"].reads == "edges":
            yield f"{model} predicts labels of nodes, and no links. Type model=lightgcn or rgcn."
        if keys["train.sampler"] not in ("auto", "native"):
            yield f"{model} samples nothing. Remove train.sampler."
        if keys["model.learned_rows"] == "all":
            yield f"{model} has no learned rows. Remove model.learned_rows, or type model=rgcn."
        if keys["parallel.name"] == "coded":
            yield f"{model} sends no rows that could be coded. Type parallel=partitioned."
        if keys.get("parallel.pushdown"):
            yield f"{model} sends no rows that means could replace. Remove parallel.pushdown."
        if keys["parallel.name"] == "partitioned" and choices.classes["cache"]:
            yield f"With {model}, a rank reads only rows of its own. Type cache=none."

    def stored_rows(self, graph: TypedGraph) -> StoredRows:
        own_features = [path.start for path in self._paths if not path.hops]
        means = [path for path in self._paths if path.hops]
        return StoredRows({self._table: means} if means else {}, own_features, samples=False)

    def read_stored(self, graph: StoredGraph) -> None:
        self._input_widths = {name: rows.shape[1] for name, rows in graph.features.items()}
        self._decodings = {
            name: torch.from_numpy(np.stack(graph.decodings[name])).to(self.factors.device)
            for name in graph.decodings.keys() & graph.features
        }
        if graph.lengths and not self.factors.any():
            are_labels = [path.values == "labels" for path in self._paths]
            labelled_share = len(graph.split.train) / graph.num_nodes[self._node_type]
            label_factor = np.interp(labelled_share, [0, 0.5], [1, _MOST_LABEL_FACTOR])
            lengths = np.concatenate([graph.lengths[name] for name in graph.features])
            factors = np.where(are_labels, label_factor, 1 / lengths)
            self.factors.copy_(torch.from_numpy(factors.repeat(self._widths)))

    def start_at(self, logits: Tensor) -> None:
        self.classifier_bias.data += logits

    def extras(self) -> Extras:
        return Extras(Model.transform)

    def outputs(
        self,
        blocks: Sequence[Block],
        rows: Mapping[str, Rows],
        key: int,
        sums: list[Tensor] | None = None,
    ) -> Outputs:
        block, name = blocks[-1], self._node_type
        inputs = LayerInputs(rows, decodings=self._decodings)
        matrices = (self.factors[:, None] * self.weight).split(list(self._input_widths.values()))
        terms = [
            Term(table, [block.edges_of(loops(name))], *inputs.fold(table, matrix))
            for table, matrix in zip(self._input_widths, matrices, strict=True)
        ]
        values = self.norm(convolve(rows, {name: terms}, self.bias)[name])
        rate = self._dropout if self.training else 0.0
        hidden = relu_dropout(values, block.targets[name], rate, key)
        return Outputs(hidden, matmul(hidden, self.classifier_weight) + self.classifier_bias)


def _useful_paths(graph: TypedGraph, feature_hops: int, label_hops: int) -> list[SumPath]:
    """List the paths that bring features or training labels to the predicted nodes."""
    predicted = graph.target.node_type
    paths = [path for path in _paths(graph, feature_hops) if path.start in graph.features]
    for path in _paths(graph, label_hops):
        if path.hops and path.start == predicted:
            paths.append(path._replace(values="labels"))
    if not paths:
        raise QuietGNNError(
            f"model=sign finds no features and no labels near the '{predicted}' nodes. Raise "
            "model.layers or model.label_hops, or type model=rgcn."
        )
    return paths


def _paths(graph: TypedGraph, hops: int) -> list[SumPath]:
    """List all paths of up to `hops` relations into the predicted type, the shortest first."""
    longest = [SumPath(graph.target.node_type, "features")]
    paths = list(longest)
    for _ in range(hops):
        longest = [
            SumPath(relation.source, "features", ((relation,), *path.hops))
            for path in longest
            for relation in graph.adjacency
            if relation.target == path.start
        ]
        paths += longest
        if len(paths) > _MOST_PATHS:
            raise QuietGNNError(
                f"model=sign follows at most {_MOST_PATHS} paths of relations, and {hops} hops "
                "make more. Lower model.layers and model.label_hops, or type model=rgcn."
            )
    return paths

"""LightGCN (He et al., 2020), with a term for each target's popularity.

e'(v) = sum over v's neighbours u of e(u) / sqrt(d(u) d(v))

A node's output is its own input plus its value in every layer. There are no matrices and no ReLU.
d counts the visible edges of the predicted relation and its mirrors, or adds up their weights. A
sampled sum is scaled by (neighbours / sampled neighbours), so its expectation is the full sum.

The rest is ours. Features are mapped to the rows' width, and added to them. Any other relation adds
its mean times a learned gate. A node without an edge of the predicted relation has no use for its
learned row, and leaves it out. Two last columns add w log(1 + the target's d) to each score.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from quietgnn.graph.graph import Hop, Relation, TypedGraph, beside_features
from quietgnn.kernels.edges import Edges
from quietgnn.kernels.rows import Rows
from quietgnn.models.base import Model
from quietgnn.models.input_tables import FACTOR_BEHIND_FEATURES, features_lead
from quietgnn.models.inputs import LayerInputs
from quietgnn.models.layers import SummingLayer
from quietgnn.models.network import Outputs, Shape, end_to_end
from quietgnn.options import Choices
from quietgnn.sampling.block import Block
from quietgnn.sampling.view import View

_FACTOR_BEHIND_ROWS = 0.1
"""The factor on features that do not lead. Undamped, they are learned so fast that they overfit."""
_FIRST_GATE = 0.3
"""The gate of every other relation at the start."""
_FIRST_POPULARITY_BEHIND_FEATURES = 0.1
"""The first w where `features_lead`. A count of so few edges is mostly noise."""


class Propagation(SummingLayer):
    """One LightGCN layer. `LightGCN.transform` has put the normalisation into the edge weights."""

    def __init__(self, hop: Hop, width: int, predicted: Collection[Relation]) -> None:
        super().__init__()
        self.hop, self._width = hop, width
        self._gated = [relation for relation in hop.relations if relation not in predicted]
        self.gates = nn.ParameterList(torch.tensor(_FIRST_GATE) for _ in self._gated)

    def forward(self, block: Block, inputs: LayerInputs) -> dict[str, Tensor]:
        """Return the [targets, width] values of each target type."""
        gates = dict(zip(self._gated, self.gates, strict=True))
        values = {}
        for name, ids in block.targets.items():
            terms = []
            for relation in (r for r in self.hop.relations if r.target == name):
                for table in inputs.tables(relation.source):
                    total = inputs.summed(table, block.edges[relation])
                    terms.append(gates[relation] * total if relation in gates else total)
            first, *others = terms or [torch.zeros(len(ids), self._width, device=ids.device)]
            values[name] = sum(others, start=first)
        return values


class LightGCN(Model):
    """The model of `model=lightgcn`."""

    bias_columns = 2
    rectifies = False
    new_rows = "zeros"  # Rows are summed as they are, so a mean row would drown a few edges.

    def __init__(self, graph: TypedGraph, shape: Shape) -> None:
        assert graph.target.edges is not None
        self._relation = graph.target.edges.relation
        self._predicted = tuple(dict.fromkeys([self._relation, *graph.target.edges.mirrors]))
        self._featured = tuple(graph.features)
        super().__init__(graph, shape)
        name = self._relation.target
        by_features = name in graph.features and features_lead(graph, name, shape.hidden)
        weight = _FIRST_POPULARITY_BEHIND_FEATURES if by_features else 1.0
        self.log_popularity_weight = nn.Parameter(torch.tensor(weight).log())

    @classmethod
    def refusals(cls, choices: Choices) -> Iterator[str]:
        if choices.classes["task"].reads != "edges":
            yield (
                f"{choices.typed('model')} ranks links, and cannot learn labels. Type "
                "task=link_prediction, or model=rgcn."
            )

    @classmethod
    def is_layerwise(cls) -> bool:
        return True

    def make_layer(self, hop: Hop, inputs: int, outputs: int) -> nn.Module:
        return Propagation(hop, outputs, self._predicted)

    def _add_input_maps(self, graph: TypedGraph, widths: Mapping[str, int]) -> int:
        """Give the maps no bias, so that a node of which nothing is known has an input of zeros."""
        hidden = self.shape.hidden
        self.mapped_types = [t for t in widths if t in graph.features or widths[t] != hidden]
        self.maps = nn.ModuleList(nn.Linear(widths[t], hidden, False) for t in self.mapped_types)
        for name, linear in zip(self.mapped_types, self.maps, strict=True):
            if name in graph.also_learned and not features_lead(graph, name, hidden):
                nn.init.zeros_(linear.get_parameter("weight"))
        self._columns = {}
        return hidden

    def _factors(self, graph: TypedGraph) -> dict[str, float]:
        """Damp whichever of a type's features and its learned row does not lead."""
        factors = {}
        for name in graph.also_learned:
            leading = features_lead(graph, name, self.shape.hidden)
            factors[beside_features(name)] = FACTOR_BEHIND_FEATURES if leading else 1.0
            factors[name] = 1.0 if leading else _FACTOR_BEHIND_ROWS
        return factors

    def transform(self, block: Block, view: View) -> Block:  # type: ignore[override]
        """Weigh the predicted edges by 1 / sqrt(d(u) d(v)), and the others for a mean."""
        ends = {name for relation in self._predicted for name in relation[::2]} & set(block.sources)
        strengths = {name: self._strengths(view, name, block.sources[name]) for name in ends}
        norms = {name: torch.where(d > 0, d, 1).rsqrt() for name, d in strengths.items()}
        weighted = {}
        for relation, edges in block.edges.items():
            if relation not in self._predicted:
                weighted[relation] = edges.averaged()
                continue
            targets = block.targets[relation.target]
            shares_drawn = edges.offsets.diff() / view.degrees(relation, targets)
            scales = norms[relation.target][: len(targets)] / shares_drawn
            weights = norms[relation.source][edges.sources] * scales[edges.targets()]
            if edges.weights is not None:
                weights *= edges.weights
            weighted[relation] = replace(edges, weights=weights)
        degrees = {t: strengths[t][: len(ids)] for t, ids in block.targets.items() if t in ends}
        return replace(block, edges=weighted, degrees=degrees)

    def _strengths(self, view: View, node_type: str, nodes: Tensor) -> Tensor:
        """Return d for each node."""
        total = torch.zeros(len(nodes), device=nodes.device)
        for relation in self._predicted:
            if relation.target == node_type:
                total += view.strengths(relation, nodes)
        return total

    def outputs(
        self,
        blocks: Sequence[Block],
        rows: Mapping[str, Rows],
        key: int,
        sums: list[Tensor] | None = None,
    ) -> Outputs:
        outputs = super().outputs(blocks, rows, key, sums)
        if self.classifier:  # Only the hidden values of the first layers are wanted.
            return outputs
        inputs = self._first_inputs(rows, None)
        own_inputs = [self._own_inputs(name, blocks[-1], inputs) for name in self.seed_types]
        values = outputs.logits + end_to_end(own_inputs)
        biases = end_to_end([self._biases(name, blocks[-1]) for name in self.seed_types])
        return outputs._replace(logits=torch.cat([values, biases], 1))

    def infer(
        self, depth: int, block: Block, rows: Mapping[str, Rows], sums: list[Tensor] | None
    ) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        hidden, terms = super().infer(depth, block, rows, sums)
        if self.classifier:
            return hidden, terms
        for name, values in terms.items():
            biases = values.new_zeros(len(values), self.bias_columns)
            if depth == 0:
                values = values + self._own_inputs(name, block, self._first_inputs(rows, None))
                biases = self._biases(name, block)
            terms[name] = torch.cat([values, biases], 1)
        return hidden, terms

    def _own_inputs(self, node_type: str, block: Block, inputs: LayerInputs) -> Tensor:
        """Return the mapped inputs of a block's targets. Without edges, a learned row is zeros."""
        degrees = block.degrees[node_type]
        # A source type that no mirror leads into has no degrees, and only its rows to go by.
        has_degrees = any(relation.target == node_type for relation in self._predicted)
        terms = []
        for table in inputs.tables(node_type):
            is_masked = has_degrees and table not in self._featured
            weights = (degrees > 0).float() if is_masked else None
            loops = Edges.loops(len(degrees), degrees.device, weights)
            terms.append(inputs.summed(table, loops))
        return sum(terms[1:], start=terms[0])

    def _biases(self, node_type: str, block: Block) -> Tensor:
        """Return the last two columns: a target's popularity and 1, or for a source 1 and 0."""
        degrees = block.degrees[node_type]
        ones = torch.ones_like(degrees)
        if node_type != self._relation.target:
            return torch.stack([ones, torch.zeros_like(ones)], 1)
        return torch.stack([self.log_popularity_weight.exp() * degrees.log1p(), ones], 1)

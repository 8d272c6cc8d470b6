"""What our own models share: input maps, and a stack of layers with ReLU and dropout between."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from quietgnn.errors import QuietGNNError
from quietgnn.graph.disk import column_slices
from quietgnn.graph.graph import Hop, TypedGraph, beside_features
from quietgnn.graph.stored import StoredGraph, StoredRows
from quietgnn.kernels.dropout import relu_dropout
from quietgnn.kernels.matmul import matmul
from quietgnn.kernels.random import derive_key
from quietgnn.kernels.rows import Rows
from quietgnn.loader.extras import Aggregation, Extras
from quietgnn.models.edge_messages import EdgeMessages
from quietgnn.models.input_tables import (
    FACTOR_AHEAD_OF_FEATURES,
    FACTOR_BEHIND_FEATURES,
    features_lead,
    table_widths,
)
from quietgnn.models.inputs import LayerInputs
from quietgnn.models.layers import NORMS, LinearLayer, SummingLayer, split_by_source_type
from quietgnn.models.network import LINEAR_ONES, Network, Outputs, Shape, end_to_end
from quietgnn.models.stored_sums import StoredSums, first_layer_rows
from quietgnn.sampling.block import Block
from quietgnn.sampling.view import View


class Model(Network):
    """A stack of our own layers. It holds parameters only for what can reach the predicted types.

    With several node types, each type's features have an affine map to `hidden`, and so have
    learned rows of another width. With one type, the first layer reads the rows as they are,
    unless the features have a learned row beside them and are no wider than `hidden`.
    Where edges are predicted, a node's output is the sum of all its layers', before their ReLU.

    Example:
        class MeanModel(Model):
            def make_layer(self, hop, inputs, outputs):
                return Mean(hop, inputs, outputs)
    """

    linear: ClassVar[bool] = True
    """Whether the layers are `LinearLayer`s. Other layers are followed by an affine classifier."""
    needs_hidden_inputs: ClassVar[bool] = False
    """Whether the inputs are mapped to `hidden` even where there is only one node type."""
    rectifies: ClassVar[bool] = True
    """Whether a ReLU stands between the layers."""

    def __init__(self, graph: TypedGraph, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.seed_types = graph.target.seed_types
        self.sums_layers = bool(graph.target.edges)
        """Whether a node's output is the sum of all layers' outputs, and not just the last's."""
        hops = graph.hops(shape.layers)
        widths = table_widths(graph, hops[0].sources, shape.embedding_dim)
        input_width = self._add_input_maps(graph, widths)
        self._add_layers(graph, hops, input_width)
        self._add_input_buffers(graph)
        self._stored: StoredSums | None = None
        self._stored_decodings: dict[str, Tensor] = {}

    def _add_input_maps(self, graph: TypedGraph, widths: Mapping[str, int]) -> int:
        """Add the maps of tables of these `widths`, and return the first layer's input width."""
        hidden = self.shape.hidden
        input_types = widths.keys() & graph.num_nodes
        predicted_type = graph.target.node_type
        narrow_features = predicted_type in graph.also_learned and widths[predicted_type] <= hidden
        maps_inputs = len(input_types) > 1 or narrow_features or self.needs_hidden_inputs
        self.mapped_types = [
            name
            for name, width in widths.items()
            if maps_inputs and (name in graph.features or width != hidden)
        ]
        self.maps = nn.ModuleList(nn.Linear(widths[name], hidden) for name in self.mapped_types)
        for name, affine in zip(self.mapped_types, self.maps, strict=True):
            if name in graph.also_learned and not features_lead(graph, name, hidden):
                # These features start at zero, and count only as far as training finds them useful.
                for parameter in affine.parameters():
                    nn.init.zeros_(parameter)
        self._columns: dict[str, slice] = {}
        if not maps_inputs and len(widths) > 1:
            self._columns = dict(zip(widths, column_slices(widths.values()), strict=True))
        return hidden if maps_inputs else sum(widths.values())

    def _add_layers(self, graph: TypedGraph, hops: Sequence[Hop], input_width: int) -> None:
        """Add a layer for each hop, any classifier, the norms, and any encoders of the edges."""
        shape = self.shape
        output_width = shape.outputs if self.linear else shape.hidden
        widths = [input_width, *[shape.hidden] * (shape.layers - 1), output_width]
        self.layers = nn.ModuleList(map(self.make_layer, hops, widths, widths[1:]))
        if self.linear and not all(isinstance(layer, SummingLayer) for layer in self.layers):
            name = type(self).__name__
            raise QuietGNNError(f"A layer of {name} is no LinearLayer. Set {name}.linear = False.")
        self.classifier = None if self.linear else nn.Linear(output_width, shape.outputs)
        num_norms = shape.layers - 1 if self.linear else shape.layers
        self.norms = nn.ModuleList(NORMS[shape.norm](shape.hidden) for _ in range(num_norms))
        self.edge_messages = nn.ModuleList()
        if graph.edge_inputs:
            for hop, width in zip(hops, widths[1:], strict=True):
                self.edge_messages.append(EdgeMessages(graph, hop, width))

    def _factors(self, graph: TypedGraph) -> dict[str, float]:
        """Return the factor on each table of learned rows that lie beside features."""
        factors = {}
        for name in graph.also_learned:
            behind = features_lead(graph, name, self.shape.hidden)
            factor = FACTOR_BEHIND_FEATURES if behind else FACTOR_AHEAD_OF_FEATURES
            factors[beside_features(name)] = factor
        return factors

    def _add_input_buffers(self, graph: TypedGraph) -> None:
        """Register the factors of learned rows beside features, and the decodings of int8 rows.

        The factors are saved with the model, as a later copy of the graph may be denser.
        """
        factors = self._factors(graph)
        self._factored_tables = list(factors)
        for number, factor in enumerate(factors.values()):
            self.register_buffer(f"factor_{number}", torch.tensor(factor))
        self._decoded_types = list(graph.decodings)
        for number, decoding in enumerate(graph.decodings.values()):
            self.register_buffer(f"decoding_{number}", torch.from_numpy(np.stack(decoding)))

    @classmethod
    def is_layerwise(cls) -> bool:
        """Tell whether `infer` matches `outputs`, as it does unless a subclass overrides that."""
        return cls.outputs is Model.outputs

    def start_at(self, logits: Tensor) -> None:
        last_layer = self.classifier or self.layers[-1]
        last_layer.get_parameter("bias").data += logits

    @abstractmethod
    def make_layer(self, hop: Hop, inputs: int, outputs: int) -> nn.Module:
        """Return one layer, which maps rows of width `inputs` to rows of width `outputs`.

        `hop` has its node types, as `sources` and `targets`, and its `relations`. The layer is
        called with a `Block` and `LayerInputs`, and returns a tensor for each target type.
        """

    def stored_rows(self, graph: TypedGraph) -> StoredRows:
        first_layer = self.layers[0]
        if not isinstance(first_layer, LinearLayer):
            raise QuietGNNError(f"train.first_layer=stored needs a LinearLayer. {LINEAR_ONES}.")
        terms = chain.from_iterable(first_layer.messages().values())
        sums = [relations for relations, _ in split_by_source_type(terms)]
        return first_layer_rows(graph, sums, self.mapped_types)

    def read_stored(self, graph: StoredGraph) -> None:
        device = next(self.parameters()).device
        self._stored = StoredSums.of(graph.stored)
        for name in graph.decodings.keys() & graph.stored_types:
            self._stored_decodings[name] = torch.tensor(
                np.stack(graph.decodings[name]), device=device
            )

    def extras(self) -> Extras:
        """Ask the loader for `transform`, and for the first layer's sums if that is linear."""
        first_layer = self.layers[0]
        if self._stored or not isinstance(first_layer, LinearLayer):
            return Extras(self.transform)
        # A map or a decoding adds a shift to each row, so its sum needs the edge weights' total.
        shifted_types = {*self.mapped_types, *self._decoded_types}
        sums = []
        for messages in first_layer.messages().values():
            aggregations = [
                Aggregation(relations, totals=relations[0].source in shifted_types)
                for relations, _ in split_by_source_type(messages)
            ]
            sums.append(aggregations)
        return Extras(self.transform, sums)

    @staticmethod
    def transform(block: Block, view: View) -> Block:
        """Return the block as the layers need it. The loader runs this ahead of the step.

        By default, each target's edge weights are scaled to add up to 1 in each relation. An
        override may add what its layers need of the whole graph, from `view`.
        """
        averaged = {relation: edges.averaged() for relation, edges in block.edges.items()}
        return replace(block, edges=averaged)

    def _first_inputs(self, rows: Mapping[str, Rows], sums: list[Tensor] | None) -> LayerInputs:
        """Return the stored rows with all that the first layer folds into its weights."""
        decodings = {
            name: self.get_buffer(f"decoding_{number}")
            for number, name in enumerate(self._decoded_types)
        }
        factors = {
            table: self.get_buffer(f"factor_{number}")
            for number, table in enumerate(self._factored_tables)
        }
        return LayerInputs(
            rows,
            maps=dict(zip(self.mapped_types, self.maps, strict=True)),  # type: ignore[arg-type]
            decodings=decodings | self._stored_decodings,
            sums=sums,
            columns=self._columns,
            factors=factors,
            stored=self._stored,
        )

    def outputs(
        self,
        blocks: Sequence[Block],
        rows: Mapping[str, Rows],
        key: int,
        sums: list[Tensor] | None = None,
    ) -> Outputs:
        dropout_rate = self.shape.dropout if self.training else 0.0

        def activate(depth: int, node_type: str, values: Tensor) -> Tensor:
            """Apply the norm, ReLU and dropout that follow the layer at `depth`."""
            nodes = blocks[depth].targets[node_type]
            layer_key = derive_key(key, depth, node_type)
            values = self.norms[depth](values)
            if self.rectifies:
                return relu_dropout(values, nodes, dropout_rate, layer_key)
            if not dropout_rate:
                return values
            return values * relu_dropout(torch.ones_like(values), nodes, dropout_rate, layer_key)

        inputs = self._first_inputs(rows, sums)
        hidden: dict[str, Tensor] = {}
        shortcuts = []  # What the earlier layers add to the logits.
        for depth, block in enumerate(blocks[:-1]):
            layer_outputs = self._run_layer(depth, block, inputs)
            if self.sums_layers:
                shortcuts.append(self._seed_rows(layer_outputs, blocks).clone())
            hidden = {name: activate(depth, name, values) for name, values in layer_outputs.items()}
            inputs = LayerInputs({name: Rows.tracking(values) for name, values in hidden.items()})

        layer_outputs = self._run_layer(len(self.layers) - 1, blocks[-1], inputs)
        if self.classifier is None:
            logits = end_to_end([layer_outputs[name] for name in self.seed_types])
            # A model of one layer has no hidden values, so its outputs stand in.
            seed_hidden = self._seed_rows(hidden or layer_outputs, blocks)
        else:
            last_depth = len(blocks) - 1
            seed_hidden = end_to_end(
                [activate(last_depth, name, layer_outputs[name]) for name in self.seed_types]
            )
            logits = matmul(seed_hidden, self.classifier.weight.T) + self.classifier.bias
        return Outputs(seed_hidden, sum(shortcuts, start=logits))

    def infer(
        self, depth: int, block: Block, rows: Mapping[str, Rows], sums: list[Tensor] | None
    ) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        """Run only the layer at `depth`, as `outputs` does but without dropout.

        Returns:
            Two dicts by node type: the targets' hidden values, if the layer has any, and what the
            layer adds to their logits.
        """
        inputs = self._first_inputs(rows, sums) if depth == 0 else LayerInputs(rows)
        layer_outputs = self._run_layer(depth, block, inputs)
        is_last = depth == len(self.layers) - 1
        hidden, logit_terms = {}, {}
        if not is_last or self.classifier:
            hidden = {name: self.norms[depth](values) for name, values in layer_outputs.items()}
            if self.rectifies:
                hidden = {name: values.relu() for name, values in hidden.items()}
        if is_last and self.classifier:
            weight, bias = self.classifier.weight.T, self.classifier.bias
            logit_terms = {name: matmul(hidden[name], weight) + bias for name in self.seed_types}
        elif is_last or self.sums_layers:
            logit_terms = {name: layer_outputs[name] for name in self.seed_types}
        return hidden, logit_terms

    def _run_layer(self, depth: int, block: Block, inputs: LayerInputs) -> dict[str, Tensor]:
        """Return the outputs of the layer at `depth`, with the term for what its edges say."""
        outputs: dict[str, Tensor] = self.layers[depth](block, inputs)
        return self.edge_messages[depth](block, outputs) if self.edge_messages else outputs

    def _seed_rows(self, values: Mapping[str, Tensor], blocks: Sequence[Block]) -> Tensor:
        """Concatenate the rows of the last block's targets, which come first in every layer."""
        seeds = blocks[-1].targets
        return end_to_end([values[name][: len(seeds[name])] for name in self.seed_types])

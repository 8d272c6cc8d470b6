"""`model=pyg`: any module that is called as PyG's are, on each batch's subgraph."""

import inspect
from collections.abc import Mapping, Sequence
from functools import partial

import torch
from torch import Tensor, nn

from quietgnn.errors import QuietGNNError
from quietgnn.graph.graph import Graph
from quietgnn.kernels.rows import Rows
from quietgnn.loader import pyg
from quietgnn.loader.extras import Extras
from quietgnn.models.network import Network, Outputs, Shape
from quietgnn.sampling.block import Block


class PyG(Network):
    """A module whose `forward` takes `x` is copied for each relation by PyG's `to_hetero`.

    One that takes `x_dict` and `edge_index_dict` is called as it is.
    """

    def __init__(self, graph: Graph, shape: Shape, module: partial[nn.Module]) -> None:
        super().__init__()
        self._graph, self._widths = graph, graph.input_widths(shape.embedding_dim)
        name = getattr(module.func, "__name__", module.func)
        try:
            with torch.device("cpu"):  # Lazy parameters take their sizes from a real call.
                self.module = self._make(module, shape)
                found = self._first_call()
        except QuietGNNError:
            raise
        except Exception as error:
            raise QuietGNNError(
                f"{name} cannot be made, or called on this graph ({type(error).__name__}: "
                f"{error}). Give its arguments as model.module.NAME=VALUE."
            ) from error
        if found.shape[1:] != (shape.outputs,):
            raise QuietGNNError(
                f"{name} gives each node values of shape {list(found.shape[1:])}, but the task "
                f"needs {shape.outputs}. Let it take out_channels, or set that in model.module."
            )

    def extras(self) -> Extras:
        return Extras(dense=True)

    def outputs(
        self,
        blocks: Sequence[Block],
        rows: Mapping[str, Rows],
        key: int,
        sums: list[Tensor] | None = None,
    ) -> Outputs:
        x = pyg.inputs(self._widths, {name: own.matrix() for name, own in rows.items()})
        seeds = blocks[-1].targets[self._graph.target.node_type]
        with torch.random.fork_rng([seeds.device] if seeds.is_cuda else []):
            torch.default_generator.manual_seed(key)  # So that a resumed run drops the same values.
            if seeds.is_cuda:
                torch.cuda.manual_seed(key)
            logits = self._call(x, pyg.edge_indexes(self._graph, blocks[0]))[: len(seeds)]
        return Outputs(logits, logits)

    def _make(self, make: partial[nn.Module], shape: Shape) -> nn.Module:
        """It gets those of the usual arguments that it has, and that the config leaves out."""
        graph, accepted = self._graph, inspect.signature(make.func).parameters
        usual = {
            "in_channels": self._widths[graph.target.node_type] if graph.homogeneous else -1,
            "hidden_channels": shape.hidden,
            "out_channels": shape.outputs,
            "num_layers": shape.layers,
            "dropout": shape.dropout,
            "metadata": pyg.metadata(graph),
        }
        module = make(
            **{k: v for k, v in usual.items() if k in accepted and k not in make.keywords}
        )
        by_type = next(iter(inspect.signature(module.forward).parameters), "").endswith("_dict")
        self._by_type = by_type or not graph.homogeneous
        if by_type or graph.homogeneous:
            return module
        return pyg.import_pyg().nn.to_hetero(module, pyg.metadata(graph))

    @torch.no_grad()
    def _first_call(self) -> Tensor:
        x = {name: torch.zeros(1, width) for name, width in self._widths.items()}
        edges = dict.fromkeys(pyg.metadata(self._graph)[1], torch.zeros(2, 1, dtype=torch.int64))
        self.eval()
        return self._call(x, edges)

    def _call(self, x: Mapping[str, Tensor], edges: Mapping[pyg.EdgeType, Tensor]) -> Tensor:
        out = self.module(x, edges) if self._by_type else self.module(*x.values(), *edges.values())
        return out[self._graph.target.node_type] if isinstance(out, Mapping) else out

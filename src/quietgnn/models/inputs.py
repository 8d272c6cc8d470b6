"""A layer's input rows, and the maps that the first layer folds into its own weights."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor, nn

from quietgnn.graph.graph import Relation, beside_features
from quietgnn.kernels.aggregate import sum_rows
from quietgnn.kernels.convolve import Term, convolve
from quietgnn.kernels.edges import Edges
from quietgnn.kernels.project import Projection, project
from quietgnn.kernels.rows import Rows
from quietgnn.models.stored_sums import StoredSums
from quietgnn.sampling.block import Block, loops


class RowProduct(NamedTuple):
    """A request to multiply one type's rows at the positions `picks` by each of `matrices`."""

    node_type: str
    picks: Tensor
    matrices: Sequence[Tensor]


@dataclass(frozen=True)
class LayerInputs:
    """A layer's input rows, some with a decoding and an affine map still to come.

    A layer folds both into its own weights, so mapped rows are never materialised. A type with
    features and a learned row has two tables, and its input has both: added or side by side.
    """

    rows: Mapping[str, Rows]
    """The rows of the block's sources, by table."""
    maps: Mapping[str, nn.Linear] = field(default_factory=dict)
    """The affine map of each table that has one."""
    decodings: Mapping[str, Tensor] = field(default_factory=dict)
    """The scale and the offset of int8 rows, [2, width]."""
    sums: list[Tensor] | None = None
    """A linear layer's sums of these rows, where they were taken ahead of the step."""
    columns: Mapping[str, slice] = field(default_factory=dict)
    """The input columns that each table fills, where unmapped tables lie side by side."""
    factors: Mapping[str, Tensor] = field(default_factory=dict)
    """The factor on one of the two tables of a type that has features and learned rows."""
    stored: StoredSums | None = None
    """The tables among `rows` that hold sums of features, under `train.first_layer=stored`."""

    def tables(self, node_type: str) -> list[str]:
        """Return the keys of the rows that make up a type's input."""
        learned_table = beside_features(node_type)
        return [node_type, learned_table] if learned_table in self.rows else [node_type]

    def fold(self, table: str, matrix: Tensor) -> tuple[Tensor, Tensor | None]:
        """Fold a table's decoding, affine map and factor into `matrix`.

        Returns:
            A matrix and a shift (or None), such that (stored row) @ matrix + shift equals
            (mapped row) @ `matrix`.
        """
        return self._decoded(table, *self._mapped(table, matrix))

    def terms(
        self, block: Block, target: str, messages: Iterable[tuple[list[Relation], Tensor]]
    ) -> list[Term]:
        """Return the terms of one target type, given each sum's relations and its matrix.

        The relations of a sum have one source type.
        """
        terms, stored_shifts = [], []
        for relations, matrix in messages:
            source = relations[0].source
            stored_table = self.stored.tables.get(tuple(relations)) if self.stored else None
            for table in self.tables(source):
                if stored_table is None or table != source:
                    edges = [block.edges_of(relation) for relation in relations]
                    terms.append(Term(table, edges, *self.fold(table, matrix)))
                    continue
                # A stored row is a sum of decoded features, and has a decoding of its own.
                mapped, shift = self._mapped(table, matrix)
                terms.append(self._own_rows(block, stored_table, mapped))
                if shift is not None:
                    stored_shifts.append(shift)
        if self.stored and stored_shifts:
            totals = self.stored.totals[target]
            terms.append(self._own_rows(block, totals, torch.stack(stored_shifts)))
        return terms

    def _own_rows(self, block: Block, table: str, matrix: Tensor) -> Term:
        """Return the term in which each target's own row of a stored table meets `matrix`."""
        return Term(table, [block.edges_of(loops(table))], *self._decoded(table, matrix, None))

    def _mapped(self, table: str, matrix: Tensor) -> tuple[Tensor, Tensor | None]:
        """Return the matrix and the shift for a table's decoded rows, given the mapped rows'."""
        if table in self.columns:
            matrix = matrix[self.columns[table]]
        if table in self.factors:
            matrix = self.factors[table] * matrix
        if table not in self.maps:
            return matrix, None
        affine = self.maps[table]
        return affine.weight.T @ matrix, affine.bias @ matrix

    def _decoded(
        self, table: str, matrix: Tensor, shift: Tensor | None
    ) -> tuple[Tensor, Tensor | None]:
        """Return the matrix and the shift for a table's stored rows, given the decoded rows'."""
        if table in self.decodings:
            scale, offset = self.decodings[table]
            shift = offset @ matrix if shift is None else offset @ matrix + shift
            matrix = scale[:, None] * matrix
        return matrix, shift

    def summed(self, table: str, edges: Edges) -> Tensor:
        """Return each target's weighted sum of a table's mapped rows. Any map must have no bias."""
        rows = self.rows[table]
        if table in self.maps:
            matrix, shift = self._decoded(table, self.maps[table].weight.T, None)
            terms = {table: [Term(table, [edges], matrix, shift)]}
            total = convolve({table: rows}, terms, matrix.new_zeros(matrix.shape[1]))[table]
        else:
            total = sum_rows(rows, edges)
        return self.factors[table] * total if table in self.factors else total

    def times(self, node_type: str, matrix: Tensor) -> Tensor:
        """Return the rows of all the block's sources of a type, times `matrix` [inputs, width]."""
        rows = self.rows[node_type]
        picks = torch.arange(len(rows), dtype=torch.int32, device=rows.device)
        [[product]] = self.multiply([RowProduct(node_type, picks, [matrix])])
        return product

    def multiply(self, products: Sequence[RowProduct]) -> list[list[Tensor]]:
        """Return, for each product, a [picks, outputs] tensor for each of its matrices."""
        projections = []
        for node_type, picks, matrices in products:
            for table in self.tables(node_type):
                folded = [self.fold(table, matrix) for matrix in matrices]
                projections.append(Projection(table, picks, folded))
        projected = iter(project(self.rows, projections))
        results = []
        for product in products:
            # Where a type has two tables, their products with each matrix add up.
            by_table = [next(projected) for _ in self.tables(product.node_type)]
            by_matrix = zip(*by_table, strict=True)
            results.append([sum(others, start=first) for first, *others in by_matrix])
        return results

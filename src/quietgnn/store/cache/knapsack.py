"""Fills every rank's budget greedily, from candidate rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from quietgnn.kernels.jit import kernel
from quietgnn.store.cache.policy import Contents, Problem, RowClass, Table


class Candidates(NamedTuple):
    """Rows of one table. A candidate for both embedding tables ends in one."""

    table: Table
    ids: np.ndarray
    priority: np.ndarray
    """Higher goes first. A row without a positive priority is never taken."""


def fill(problem: Problem, offers: Sequence[Candidates]) -> Contents:
    """Take rows in order of priority, passing over those that no longer fit."""
    groups = [Candidates(table, ids[rank > 0], rank[rank > 0]) for table, ids, rank in offers]
    if not groups:
        return {}
    # A row is named by its place in an array with a stretch for each table.
    tables = list(dict.fromkeys(_table(group.table) for group in groups))
    sizes = [problem.graph.num_nodes[table.node_type] for table in tables]
    starts = dict(zip(tables, np.cumsum([0, *sizes]).tolist(), strict=False))
    held_by = np.full(sum(sizes), -1, np.int32)

    order = np.argsort(-np.concatenate([group.priority for group in groups]), kind="stable")
    _take(
        np.repeat(np.arange(len(groups)), [len(group.ids) for group in groups])[order],
        np.concatenate([group.ids for group in groups]).astype(np.int64)[order],
        np.array([starts[_table(group.table)] for group in groups]),
        np.array([problem.slot_bytes(group.table) for group in groups]),
        np.array([group.table.row_class.replicated for group in groups]),
        np.full(problem.ranks, min(problem.budget_bytes, 2**62)),
        held_by,
    )
    contents: dict[Table, np.ndarray] = {}
    for number, (table, ids, _) in enumerate(groups):
        taken = ids[held_by[starts[_table(table)] + ids] == number]
        contents[table] = np.append(contents.get(table, taken[:0]), taken)
    return contents


def _table(table: Table) -> Table:
    if table.row_class is RowClass.OWNED_EMBEDDINGS:
        return Table(RowClass.EMBEDDINGS, table.node_type)
    return table


@kernel
def _take(
    groups: np.ndarray,
    ids: np.ndarray,
    starts: np.ndarray,
    sizes: np.ndarray,
    replicated: np.ndarray,
    free: np.ndarray,
    held_by: np.ndarray,
) -> None:
    for i in range(len(ids)):
        group, owner = groups[i], ids[i] % len(free)
        row, size = starts[group] + ids[i], sizes[group]
        held = held_by[row] >= 0
        if not replicated[group]:
            if not held and free[owner] >= size:
                free[owner] -= size
                held_by[row] = group
        elif not held or not replicated[held_by[row]]:
            refund = size if held else 0  # The owner's copy is paid for already.
            free[owner] += refund
            if free.min() >= size:
                free -= size
                held_by[row] = group
            else:
                free[owner] -= refund

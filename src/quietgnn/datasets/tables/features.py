"""From a node table's columns to feature rows. All that is learned comes from the training rows.

A column's rule is plain JSON, so that a later copy of the table can be encoded alike.
"""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse

from quietgnn.datasets.tables.numbers import Numbers, is_list, is_usable
from quietgnn.datasets.tables.sheet import Role, Sheet, texts
from quietgnn.errors import QuietGNNError

MOST_CATEGORIES = 256
MOST_WIDTH = 1_000_000
VECTOR = Role(("feat", "features"))
_FEW_CATEGORIES = 12
_LIMIT = 1e4  # Of a standardised value, which outside the training rows could be anything.

Rule = dict[str, Any]


class Part(NamedTuple):
    """Some columns of the feature matrix."""

    width: int
    rows: Callable[[np.ndarray], np.ndarray]
    """For those rows of the table."""


class Encoder:
    def __init__(self, sheet: Sheet, table: pa.Table, columns: Sequence[int]) -> None:
        self._sheet, self._table, self._columns = sheet, table, columns
        self._numbers = Numbers(sheet, table, list(columns))

    def fit(self, training: np.ndarray, categories: Collection[int]) -> dict[str, Rule]:
        """By column. The rule of one that is left out has only the reason, as `unused`."""
        rules: dict[str, Rule] = {}
        for column in self._columns:
            name = self._sheet.columns[column]
            if not name or re.fullmatch(r"Unnamed: \d+|__index_level_\d+__", name):
                rules[f"column {column + 1}"] = {"unused": "no name"}
            elif name in rules:
                raise QuietGNNError(f"{self._sheet.name} has two columns named '{name}'.")
            else:
                rules[name] = self._fit(column, training, column in categories)
        return rules

    def _fit(self, column: int, training: np.ndarray, is_category: bool) -> Rule:
        cells, name = self._table.column(column), self._sheet.columns[column]
        if not is_usable(cells):
            return {"unused": "neither values nor lists of numbers"}
        named = VECTOR.find([name]) is not None and self._numbers.mostly_numeric(column)
        if not is_category and (named or is_list(cells)):
            rows = self._numbers.lists(column)[training]
            known = rows[~np.isnan(rows).any(1)]
            return {"fill": known.mean(0).tolist()} if known.size else {"unused": "blank"}
        if not is_category and self._numbers.mostly_numeric(column):
            advice = f"If they are categories, type dataset.categories=[{name}]."
            values = self._numbers.values(column, advice)[training]
            if len(known := values[~np.isnan(values)]) and known.min() < known.max():
                return {"mean": known.mean(), "deviation": known.std()}
            return {"unused": "one value in the training rows"}
        own = texts(cells).take(training)
        counts = pa.table(pc.value_counts(own).flatten(), ["value", "count"])
        if len(counts) < 2:
            return {"unused": "one value in the training rows"}
        counts = counts.filter(pc.not_equal(counts["value"], ""))
        filled = pc.sum(counts["count"]).as_py()
        if not is_category and len(counts) > max(_FEW_CATEGORIES, filled / 2):
            return {"unused": "free text"}
        commonest = counts.sort_by([("count", "descending"), ("value", "ascending")])
        return {"categories": commonest["value"][:MOST_CATEGORIES].to_pylist()}

    def parts(self, rules: Mapping[str, Rule]) -> list[Part]:
        places = {name: number for number, name in enumerate(self._sheet.columns)}
        return [
            self._part(places[name] if name in places else self._sheet.require(Role([name])), rule)
            for name, rule in rules.items()
            if "unused" not in rule
        ]

    def _part(self, column: int, rule: Rule) -> Part:
        if "categories" in rule:
            width, names = len(rule["categories"]), pa.array(rule["categories"], pa.large_string())
            found = pc.index_in(texts(self._table.column(column)), names).fill_null(-1).to_numpy()
            return Part(width, lambda rows: found[rows, None] == np.arange(width))
        if "fill" in rule:
            matrix = self._numbers.lists(column)
            if matrix.shape[1] != len(rule["fill"]):
                raise self._sheet.error(0, f"the model needs lists of {len(rule['fill'])} numbers.")
            np.copyto(matrix, np.float32(rule["fill"]), where=np.isnan(matrix))
        else:
            scores = (self._numbers.values(column) - rule["mean"]) / rule["deviation"]
            matrix = np.nan_to_num(scores).clip(-_LIMIT, _LIMIT).astype(np.float32)[:, None]
        return Part(matrix.shape[1], matrix.__getitem__)


def describe(rules: Mapping[str, Rule]) -> list[str]:
    kinds: dict[str, list[str]] = {}
    for name, rule in rules.items():
        if "unused" in rule:
            kinds.setdefault("left out", []).append(f"{name} ({rule['unused']})")
        elif "mean" in rule:
            kinds.setdefault("numbers, standardised", []).append(name)
        else:
            kind = "categories" if "categories" in rule else "lists, as they are"
            kinds.setdefault(kind, []).append(f"{name} ({len(*rule.values())})")
    return [
        f"{kind}: {', '.join(names[:40])}" + f" and {len(names) - 40} more" * (len(names) > 40)
        for kind, names in kinds.items()
    ]


def long_form(
    sheet: Sheet, roles: Sequence[Role], ids: pa.Array, known: list[str] | None
) -> tuple[Any, list[str]]:
    """A sparse [nodes, features] from rows of (node, feature, value), and the features' names.

    Features numbered from 0 keep their numbers. With `known` names, any others are dropped.
    """
    table = sheet.read()
    nodes, features = (texts(table.column(sheet.require(role))) for role in roles[:2])
    rows = pc.index_in(nodes, ids)
    sheet.refuse_any(pc.is_null(rows), nodes, "there is no node {}.")
    sheet.refuse_any(pc.equal(features, ""), features, "the feature is blank.")
    values = np.ones(len(table))
    if len(sheet.columns) > 2:
        column = sheet.require(roles[2])
        values = np.nan_to_num(Numbers(sheet, table, [column]).values(column))
    names = _feature_names(sheet, pc.unique(features)) if known is None else known
    columns = pc.index_in(features, pa.array(names, pa.large_string())).fill_null(-1).to_numpy()
    kept = np.flatnonzero(columns >= 0)
    keys = rows.to_numpy()[kept].astype(np.int64) * len(names) + columns[kept]
    cells, firsts, numbers = np.unique(keys, return_index=True, return_inverse=True)
    if len(clashes := kept[values[kept] != values[kept[firsts]][numbers]]):
        row = int(clashes[0])
        raise sheet.error(row, f"node '{nodes[row]}' has a second value for '{features[row]}'.")
    entries = values[kept[firsts]], np.divmod(cells, len(names))
    return scipy.sparse.csr_array(entries, (len(ids), len(names)), np.float32), names


def _feature_names(sheet: Sheet, distinct: pa.Array) -> list[str]:
    if len(distinct) > MOST_WIDTH:
        raise QuietGNNError(f"{sheet.name} names over {MOST_WIDTH:,} features.")
    if pc.all(pc.match_substring_regex(distinct, r"^(0|[1-9]\d{0,8})$")).as_py():
        width = pc.max(pc.cast(distinct, pa.int64())).as_py() + 1
        if width <= max(1000, 10 * len(distinct)):
            return list(map(str, range(width)))
    return sorted(distinct.to_pylist())

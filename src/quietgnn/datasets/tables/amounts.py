"""Numbers as they are dressed for people: $1,200.50, 12 %, 5 kg, or an accountant's (3.50)."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from quietgnn.datasets.cells import Cells, commonest, count, folded, sample, share

_AMOUNT = (
    r"^(?P<open>\(?)(?P<sign>[-+]?) ?(?P<before>[A-Z]{0,3}\p{Sc}|[A-Z]{3} |) ?(?P<minus>-?)"
    r"(?P<digits>[.,]?\d(?:[\d., ]*\d)?\.?(?:[eE][-+]?\d+)?)"
    r" ?(?P<after>%|\p{Sc}|[\pL°][\pL/]{0,5}[23]?|)(?P<close>[-)]?)$"
)
_MAGNITUDES = {"k": 1e3, "m": 1e6, "b": 1e9, "bn": 1e9}
_MOST_OTHER_UNITS = 0.1


class Amounts(NamedTuple):
    numbers: Cells
    """Text, with whatever is not an amount as it was."""
    unit: str = ""
    scale: np.ndarray | float = 1.0
    """Of each number. A percentage is a hundredth, and 5k five thousands."""


def strip_units(cells: Cells) -> Amounts:
    """`cells` are text or null. A column in several units is left as it is."""
    if share(_typed(sample(cells.drop_null())), _AMOUNT) <= 0.5:
        return Amounts(cells)
    if not pc.any(pc.match_substring_regex(cells, r"[^-\d.,]|\d-$")).as_py():
        return Amounts(cells)
    found = pc.extract_regex(_typed(cells), _AMOUNT)
    opening, sign, before, minus, digits, after, closing = found.flatten()
    factors, after = _magnitudes(cells, before, after)
    units = pc.utf8_trim_whitespace(_joined(before, after)).fill_null("")
    names, counts = commonest(units, folded)
    unit = names[0].as_py() if len(names) else ""
    if counts[1:].sum() > _MOST_OTHER_UNITS * counts.sum():
        return Amounts(cells)
    # Letters after a few of the numbers, as in 12a, are no unit.
    if unit.isalpha() and 2 * counts[0] <= count(pc.is_valid(cells)):
        unit = ""
    negative = pc.match_substring_regex(_joined(opening, sign, minus, closing), r"^(-|\(\))$")
    positive = pc.match_substring_regex(_joined(opening, sign, minus, closing), r"^\+?$")
    in_unit = pc.equal(pc.utf8_lower(units), unit.lower())
    usable = pc.and_(pc.or_(negative, positive), pc.or_(in_unit, pc.equal(units, "")))
    signed = pc.if_else(negative, pc.utf8_replace_slice(digits, 0, 0, "-"), digits)
    scale = np.where(np.asarray(in_unit), 0.01, 1.0) if unit == "%" else factors
    return Amounts(pc.if_else(usable.fill_null(False), signed, cells), unit, scale)


def _magnitudes(cells: Cells, before: Cells, after: Cells) -> tuple[np.ndarray, Cells]:
    """The factors of 5k and $1.2m, and what else follows the numbers. A bare 5m is a length."""
    places = pc.index_in(pc.utf8_lower(after), pa.array(list(_MAGNITUDES), after.type))
    meant = pc.not_equal(before, "")
    if share(cells, r"\d[kKM]$"):
        meant = pc.or_(meant, pc.match_substring_regex(cells, r"\d[kKMB]$"))
    meant = pc.and_(meant, pc.is_valid(places)).fill_null(False)
    factors = pa.array(list(_MAGNITUDES.values())).take(places)
    return np.asarray(pc.if_else(meant, factors, 1.0)), pc.if_else(meant, "", after)


def _typed(cells: Cells) -> Cells:
    """With the digits, spaces and minus sign of a keyboard."""
    return pc.replace_substring(pc.utf8_normalize(cells, "NFKC"), "\N{MINUS SIGN}", "-")


def _joined(*parts: Cells) -> Cells:
    return pc.binary_join_element_wise(*parts, pa.scalar("", pa.large_string()))

"""Stops ranks that were not given the same job, before they compute nonsense or hang."""

import json
import operator
from collections.abc import Callable, Mapping
from typing import Any

from quietgnn.comm.peers import Peers
from quietgnn.errors import QuietGNNError

_MOST_NAMED = 5
_LONGEST_VALUE = 60


def agree(
    peers: Peers,
    facts: Mapping[str, Any],
    advice: str,
    same: Callable[[Any, Any], bool] = operator.eq,
) -> None:
    """Raise on every rank unless all have the same `facts`. Collective."""
    first, *others = peers.share(facts)
    for rank, own in enumerate(others, 1):
        if found := differences(first, own, "on rank 0", f"on rank {rank}", same):
            raise QuietGNNError(f"The ranks disagree: {found}. {advice}")


def differences(
    first: Mapping[str, Any],
    second: Mapping[str, Any],
    here: str,
    there: str,
    same: Callable[[Any, Any], bool] = operator.eq,
) -> str:
    """The first few, in words. Empty if there are none."""
    found = [
        f"{name} is {_show(first, name)} {here}, but {_show(second, name)} {there}"
        for name in {**first, **second}
        if name not in first or name not in second or not same(first[name], second[name])
    ]
    return "; ".join(found[:_MOST_NAMED])


def _show(facts: Mapping[str, Any], name: str) -> str:
    text = json.dumps(facts[name], ensure_ascii=False) if name in facts else "missing"
    return text if len(text) <= _LONGEST_VALUE else text[:_LONGEST_VALUE] + "..."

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
        differences = [
            f"{name} is {_show(first, name)} on rank 0, but {_show(own, name)} on rank {rank}"
            for name in first | own
            if name not in first or name not in own or not same(first[name], own[name])
        ]
        if differences:
            raise QuietGNNError(
                f"The ranks disagree: {'; '.join(differences[:_MOST_NAMED])}. {advice}"
            )


def _show(facts: Mapping[str, Any], name: str) -> str:
    text = json.dumps(facts[name], ensure_ascii=False) if name in facts else "missing"
    return text if len(text) <= _LONGEST_VALUE else text[:_LONGEST_VALUE] + "..."

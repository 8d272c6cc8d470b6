"""Which revision of the table reader made an encoding. A later copy is read by the same rules."""

from collections.abc import Mapping
from typing import Any

REVISION = 3


def revision_of(encoding: Mapping[str, Any]) -> int:
    return int(encoding.get("revision", 2 if "names" in encoding else 1))


def has_old_rules(encoding: Mapping[str, Any]) -> bool:
    """Whether a saved run needs its files read as they were before revision 3.

    Ids and classes were then matched in any case, subtotals were nodes, times were cut to seconds,
    and every weighted edge got a reverse. What only later revisions refuse is let through.
    """
    return bool(encoding) and revision_of(encoding) < 3

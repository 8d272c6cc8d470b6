"""The error that is shown to the user as it stands, without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class QuietGNNError(Exception):
    """A fault that the user can mend. The message says what is wrong, where, and what to do."""


def suggestion(typed: str, valid: Iterable[str]) -> str:
    """A sentence that offers the valid name nearest to `typed`, or else lists them all."""
    names = sorted(valid)
    nearest = get_close_matches(typed.lower(), names, n=1)
    return f"Did you mean {nearest[0]}?" if nearest else f"Choose from: {', '.join(names)}."

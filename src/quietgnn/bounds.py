"""What a config key's value must be, beyond its type: `window: Annotated[int, POSITIVE]`."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple


class Bound(NamedTuple):
    wanted: str
    """It ends the sentence "It must be"."""
    accepts: Callable[[Any], object]


POSITIVE = Bound("above 0", lambda value: 0 < value < math.inf)
NOT_NEGATIVE = Bound("0 or more", lambda value: 0 <= value < math.inf)

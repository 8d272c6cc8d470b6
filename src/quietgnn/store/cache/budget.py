"""How many bytes a rank's cache may take."""

import re
from dataclasses import dataclass

from quietgnn.errors import QuietGNNError
from quietgnn.units import BYTE_UNITS

_UNITS = {"": 1, "kib": 2**10, "mib": 2**20, "gib": 2**30, "tib": 2**40}
_UNITS |= {name.lower(): size for name, size in BYTE_UNITS.items()}
_AUTO_SHARE = 0.2
"""The share of all row tables that `auto` takes, where the device has no memory of its own."""
_DEVICE_SHARE = 2 / 3
"""The share of free device memory that `auto` takes. The rest is for batches and activations."""


@dataclass(frozen=True)
class Budget:
    """A number of bytes, a share of all row tables, or (with neither) `auto`."""

    size: int | None = None
    share: float | None = None

    @classmethod
    def parse(cls, text: str, key: str = "cache.budget") -> "Budget":
        """Return the budget that a text such as `64MB`, `5%` or `auto` stands for."""
        if text.strip().lower() == "auto":
            return cls()
        match = re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*(%|[a-z]*)\s*", text.lower())
        if match:
            number, unit = float(match[1]), match[2]
            if unit == "%":
                return cls(share=number / 100)
            # A bare 0.05 is far more likely a share than a twentieth of a byte.
            if unit in _UNITS and (unit or number.is_integer()):
                return cls(size=round(number * _UNITS[unit]))
        raise QuietGNNError(
            f"{key}={text} is not a size. Type bytes (64MB, 2GB), a share (5%), or auto."
        )

    @property
    def automatic(self) -> bool:
        """Whether the budget is `auto`."""
        return self.size is None and self.share is None

    def resolve(self, stored_bytes: int, free_bytes: int | None = None) -> int:
        """Return the budget in bytes.

        Args:
            stored_bytes: The size of all row tables.
            free_bytes: The device's unused memory, if it has memory of its own.
        """
        if self.size is not None:
            return self.size
        if self.share is None and free_bytes is not None:
            return int(free_bytes * _DEVICE_SHARE)
        return int(stored_bytes * (_AUTO_SHARE if self.share is None else self.share))

"""Byte counts as people write them. Units are decimal: 1 MB is 10^6 bytes."""

BYTE_UNITS = {"B": 1, "kB": 10**3, "MB": 10**6, "GB": 10**9, "TB": 10**12}


def byte_unit(count: float) -> str:
    """The largest unit in which `count` bytes is at least 1."""
    return next((name for name, size in reversed(BYTE_UNITS.items()) if count >= size), "B")


def format_bytes(count: float) -> str:
    unit = byte_unit(count)
    return f"{count:.0f} B" if unit == "B" else f"{count / BYTE_UNITS[unit]:.1f} {unit}"

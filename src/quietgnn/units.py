"""Byte counts and rates as people write them. Units are decimal: 1 MB is 10^6 bytes."""

import re

BYTE_UNITS = {"B": 1, "kB": 10**3, "MB": 10**6, "GB": 10**9, "TB": 10**12}


def byte_unit(count: float) -> str:
    """The largest unit in which `count` bytes is at least 1."""
    return next((name for name, size in reversed(BYTE_UNITS.items()) if count >= size), "B")


def format_bytes(count: float) -> str:
    unit = byte_unit(count)
    return f"{count:.0f} B" if unit == "B" else f"{count / BYTE_UNITS[unit]:.1f} {unit}"


def parse_rate(text: str) -> float | None:
    """Bits a second, from 100mbit, 1gbit, 2.5 Gbit/s or 10Gbps. None if it is no rate."""
    match = re.fullmatch(r"(\d+\.?\d*) ?([kmgt])(?:bit(?:/s)?|bps)", text.strip().lower())
    return (match and float(match[1]) * 1000 ** (1 + "kmgt".index(match[2]))) or None


def format_rate(bits_per_second: float) -> str:
    unit, size = ("Gbit/s", 1e9) if bits_per_second >= 1e9 else ("Mbit/s", 1e6)
    return f"{bits_per_second / size:g} {unit}"

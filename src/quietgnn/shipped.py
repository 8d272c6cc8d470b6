"""Finds the folders that ship with the package."""

from pathlib import Path


def shipped(name: str) -> Path:
    """`conf` or `plots`: inside the package once it is installed, and beside src/ in a checkout."""
    package = Path(__file__).resolve().parent
    return package / name if (package / name).is_dir() else package.parents[1] / name

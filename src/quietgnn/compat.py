"""What keeps earlier releases' programs and stored data working."""

from typing import Any


def added_keys(rgat: bool) -> dict[str, Any]:
    """Config keys that a saved run may lack, with the values that do what it did."""
    return {
        "model.self_term": not rgat,
        "train.kernels": "auto",
        "train.precision": "float32",
    }

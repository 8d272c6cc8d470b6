"""What keeps earlier releases' programs and stored data working."""

from typing import Any


def added_keys(model: str) -> dict[str, Any]:
    """Config keys that a saved run of `model` may lack, with the values that do what it did."""
    return {
        "model.self_term": model != "rgat",
        "train.kernels": "auto",
        "train.precision": "float32",
    }

"""Sampled training. The variants differ only in where rows have their home."""

"""Runs checked jobs: on the ranks that torchrun started, on workers of our own, or alone."""

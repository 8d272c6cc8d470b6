"""Caches. A policy only chooses rows, and `fixed` holds and serves them."""

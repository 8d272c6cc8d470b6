"""Caches. A policy only chooses rows; `table` holds and serves them."""

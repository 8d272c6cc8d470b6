"""A user's own graph, from tables of nodes and edges (see docs/own-data.md)."""

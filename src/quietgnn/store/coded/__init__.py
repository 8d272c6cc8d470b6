"""Coded delivery of rows that several ranks store: a reconstruction (see docs/coded.md).

A set of ranks is a bit mask. A demand is one rank's need for one row that it does not store.
"""

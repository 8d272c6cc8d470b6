"""Batches for any model: seeds, blocks, and the input rows that the store fetches."""

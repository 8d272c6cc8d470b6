"""Which seeds form a batch, which neighbours they read, and preparing batches ahead of time."""

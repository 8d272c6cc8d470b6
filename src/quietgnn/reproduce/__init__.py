"""The `reproduce` command: runs the sweeps behind some artifacts, and reports on them."""

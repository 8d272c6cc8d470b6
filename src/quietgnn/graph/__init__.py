"""The typed graph and its on-disk form. A homogeneous graph has one type and one relation."""

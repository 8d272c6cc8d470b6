"""Ways to spread training over ranks, each behind the interface in `algorithm`."""

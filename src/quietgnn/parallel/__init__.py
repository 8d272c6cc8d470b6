"""The ways to spread a mini-batch job over ranks, and what every way is built from."""

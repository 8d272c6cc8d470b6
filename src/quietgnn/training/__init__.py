"""The one training loop, evaluation, and what a run leaves behind."""

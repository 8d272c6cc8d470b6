"""What a run tells people: the console, timers, and the W&B log."""

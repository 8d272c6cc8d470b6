"""What a run tells people: the console, timers, the W&B log, and the style of figures."""

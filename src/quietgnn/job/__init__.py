"""One job: build it from its config, run it, resume it, and predict with it."""

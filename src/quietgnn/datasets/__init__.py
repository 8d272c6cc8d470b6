"""One reader a format, and the generators. Each writes a prepared graph, once."""

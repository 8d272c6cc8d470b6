"""Makes feature rows smaller, once and ahead of training. A method only chooses widths."""

"""Parameters that `make test` leaves out."""

import pytest


def exhaustive(*values):
    """Return one case of `parametrize`, with these values, for the exhaustive suite alone."""
    return pytest.param(*values, marks=pytest.mark.exhaustive)

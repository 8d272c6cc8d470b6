"""Sets an environment variable for a library's sake, and gives the caller's back."""

import os
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def variable_set(name: str, value: str) -> Iterator[None]:
    callers = os.environ.get(name)
    os.environ[name] = value
    try:
        yield
    finally:
        if callers is None:
            del os.environ[name]
        else:
            os.environ[name] = callers

"""The peak of memory that is a process's own: not mapped files, which the system can drop."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from quietgnn.background import repeating

_INTERVAL_SECONDS = 0.002


def private_bytes() -> int:
    return 1024 * int(Path("/proc/self/status").read_text().split("RssAnon:")[1].split()[0])


@contextmanager
def watching() -> Iterator[list[int]]:
    """Readings of the private bytes above those at the start, taken until the context ends."""
    start, readings = private_bytes(), [0]
    with repeating(lambda: readings.append(private_bytes() - start), _INTERVAL_SECONDS):
        yield readings

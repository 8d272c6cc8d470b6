"""The peak of memory that is a process's own: not mapped files, which the system can drop."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_INTERVAL_SECONDS = 0.002


def private_bytes() -> int:
    return 1024 * int(Path("/proc/self/status").read_text().split("RssAnon:")[1].split()[0])


@contextmanager
def watching() -> Iterator[list[int]]:
    """Readings of the private bytes above those at the start, taken until the context ends."""
    start, readings, done = private_bytes(), [0], threading.Event()

    def watch() -> None:
        while not done.wait(_INTERVAL_SECONDS):
            readings.append(private_bytes() - start)

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield readings
    finally:
        done.set()
        thread.join()

"""Wall time by phase."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

Item = TypeVar("Item")


class Timers:
    """Any thread may time a phase, so with prefetching the phases overlap.

    A phase's time leaves out that of the phases inside it.
    """

    def __init__(self, synchronize: Callable[[], None] = lambda: None) -> None:
        """`synchronize` waits for the device, so that its work is charged to the right phase."""
        self._synchronize = synchronize
        self._seconds: defaultdict[str, float] = defaultdict(float)
        self._lock = threading.Lock()
        self._thread = threading.local()

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        self._synchronize()
        start, before = time.perf_counter(), getattr(self._thread, "timed", 0.0)
        self._thread.timed = before
        yield
        self._synchronize()
        seconds = time.perf_counter() - start
        with self._lock:
            self._seconds[name] += seconds - (self._thread.timed - before)
        self._thread.timed = before + seconds

    def each(self, name: str, items: Iterator[Item]) -> Iterator[Item]:
        """`items`, with the wait for each one charged to a phase."""
        while True:
            with self.phase(name):
                item = next(items, None)
            if item is None:
                return
            yield item

    def take(self) -> dict[str, float]:
        """The seconds since the last call."""
        with self._lock:
            seconds, self._seconds = self._seconds, defaultdict(float)
        return dict(seconds)

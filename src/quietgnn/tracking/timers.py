"""Time by phase."""

import threading
import time
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import torch

Item = TypeVar("Item")
_HOST = torch.device("cpu")
_MOST_UNREAD = 1 << 12
"""In a long epoch the oldest spans are read early. The device has long passed them."""


class _Thread(threading.local):
    def __init__(self) -> None:
        self.phases: list[str] = []
        self.since: Any = None


class Timers:
    """Any thread may time a phase, so with prefetching the phases overlap.

    A phase's time leaves out that of the phases inside it. On a GPU it is the time between two
    events of the thread's stream, so nothing waits for the device until `take`.
    """

    def __init__(self, device: torch.device = _HOST) -> None:
        self._device = device
        self._unread: deque[tuple[str, Any, Any]] = deque()
        self._seconds: defaultdict[str, float] = defaultdict(float)
        self._lock = threading.Lock()
        self._thread = _Thread()

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        self._close_span()
        self._thread.phases.append(name)
        try:
            yield
        finally:
            self._close_span()
            self._thread.phases.pop()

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
            self._read(leaving=0)
            seconds, self._seconds = self._seconds, defaultdict(float)
        return dict(seconds)

    def _close_span(self) -> None:
        """Charge the time since the thread's last mark to its innermost phase."""
        thread, now = self._thread, self._mark()
        if thread.phases:
            with self._lock:
                self._unread.append((thread.phases[-1], thread.since, now))
                self._read(leaving=_MOST_UNREAD)
        thread.since = now

    def _mark(self) -> Any:
        if self._device.type != "cuda":
            return time.perf_counter()
        event = torch.cuda.Event(enable_timing=True)
        event.record(torch.cuda.current_stream(self._device))
        return event

    def _read(self, leaving: int) -> None:
        while len(self._unread) > leaving:
            name, start, stop = self._unread.popleft()
            if isinstance(stop, float):
                self._seconds[name] += stop - start
            else:
                stop.synchronize()
                self._seconds[name] += start.elapsed_time(stop) / 1000

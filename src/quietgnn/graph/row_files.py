"""Reads scattered rows of a file: in the file's order, many at once, and off the GIL.

Reads bypass the page cache, through Linux's asynchronous I/O, and take only the sectors that hold
the rows. Where a system refuses that, the page cache is asked for the rows' pages ahead.
"""

import ctypes
import errno
import mmap
import os
import platform
import threading
import weakref
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from quietgnn.errors import QuietGNNError
from quietgnn.graph.sparse import FeatureRows
from quietgnn.kernels.jit import c_function, kernel
from quietgnn.kernels.memory import BufferPool
from quietgnn.kernels.pointers import memcpy
from quietgnn.storage.capacity import available_memory

_SECTORS = 512, 4096
"""The sizes, in bytes, that a disk's direct reads may have to be multiples of."""
_SPAN_BYTES = 1 << 16
"""Rows that lie side by side share a read, if they start in the same span of so many bytes."""
_QUEUE_DEPTH = 256
_LARGE_SHARE = 1 / 4
"""The share of the available memory from which a file is unlikely to be in the page cache."""
_CUT_SHORT = -1
"""The outcome of a read that ended before its last row. Other failures are an errno."""
_SYSTEM_CALLS = {"x86_64": (206, 209, 208), "aarch64": (0, 2, 4)}
"""The numbers of io_setup, io_submit and io_getevents, which glibc has no functions for."""
_WILL_NEED, _DONT_NEED = os.POSIX_FADV_WILLNEED, os.POSIX_FADV_DONTNEED
_queue_lock = threading.Lock()


class Reads(NamedTuple):
    """The ranges of a file that hold some rows, in ascending order."""

    starts: np.ndarray
    sizes: np.ndarray
    bounds: np.ndarray
    """Read i has the rows from `bounds[i]` up to `bounds[i + 1]` of the next two arrays."""
    row_starts: np.ndarray
    """The byte of the file at which each row starts."""
    places: np.ndarray
    """The position of each row among the ids that were asked for."""
    blanks: np.ndarray
    """The positions of the ids beyond the last row, whose rows are zeros."""
    num_ids: int


class RowLayout:
    """Where a matrix's rows lie in a file. It says what a read would take, and needs no file."""

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype, offset: int = 0) -> None:
        self.shape, self.dtype, self.offset = shape, dtype, offset
        self.row_bytes = shape[1] * dtype.itemsize
        self.sector = _SECTORS[0]
        """Every read starts and ends at a multiple of this many bytes."""

    def reads(self, ids: np.ndarray) -> Reads:
        """Return the reads for the distinct `ids`, among which -1 stands for none."""
        order = np.argsort(ids)
        first, last = np.searchsorted(ids[order], [0, self.shape[0]])
        places = order[first:last]
        row_starts = self.offset + ids[places].astype(np.int64) * self.row_bytes
        lows = row_starts // self.sector * self.sector
        highs = -(-(row_starts + self.row_bytes) // self.sector) * self.sector
        is_first = np.ones(len(places), bool)
        is_first[1:] = (lows[1:] > highs[:-1]) | (np.diff(lows // _SPAN_BYTES) > 0)
        bounds = np.append(np.flatnonzero(is_first), len(places))
        starts = lows[bounds[:-1]]
        sizes = highs[bounds[1:] - 1] - starts
        return Reads(starts, sizes, bounds, row_starts, places, order[last:], len(ids))


class RowFile(RowLayout):
    """An open file of rows. Any thread may read it."""

    def __init__(self, mapped: np.memmap) -> None:
        """Open the file of a mapped matrix. The mapping itself is never read."""
        super().__init__(mapped.shape, mapped.dtype, mapped.offset)
        self.path = Path(str(mapped.filename))
        self._version = self._current_version()
        sector = _direct_sector(self.path) if _queue(os.getpid()) else None
        self.direct = sector is not None
        """Whether reads bypass the page cache."""
        self.sector = sector or mmap.PAGESIZE
        self._descriptor = os.open(self.path, os.O_RDONLY | (os.O_DIRECT if self.direct else 0))
        weakref.finalize(self, os.close, self._descriptor)
        os.posix_fadvise(self._descriptor, 0, 0, os.POSIX_FADV_RANDOM)
        slot_bytes = _SPAN_BYTES + (self.row_bytes // self.sector + 2) * self.sector
        pages = mmap.mmap(-1, _QUEUE_DEPTH * slot_bytes, mmap.MAP_PRIVATE)
        self._slots = np.frombuffer(pages, np.uint8).reshape(_QUEUE_DEPTH, slot_bytes)
        """An aligned buffer for each read that is under way."""
        self._buffers = BufferPool()

    def read(self, reads: Reads) -> np.ndarray:
        """Return a row for each id that `reads` were made for. That of a -1 is left unset."""
        rows = self._buffers.take(reads.num_ids * self.row_bytes).reshape(-1, self.row_bytes)
        rows[reads.blanks] = 0
        with _queue_lock:
            queue = _queue(os.getpid())
            if self.direct and queue:
                outcome = _read_directly(queue, self._descriptor, reads, self._slots, rows)
            else:
                outcome = _read_through_cache(self._descriptor, reads, self._slots[0], rows)
        version = self._current_version()
        if outcome == _CUT_SHORT or version[-1] < self._version[-1]:
            raise self._error("has been cut short")
        if version != self._version:
            raise self._error("has been changed or replaced")
        if outcome:
            raise self._error(f"could not be read ({os.strerror(outcome)})")
        return rows.view(self.dtype)

    def _current_version(self) -> tuple[int, int, int]:
        """Return the inode, the time of change and the size of the file that is at the path now."""
        try:
            status = self.path.stat()
        except OSError as error:
            raise self._error(f"could not be read ({error.strerror})") from error
        return status.st_ino, status.st_mtime_ns, status.st_size

    def _error(self, fault: str) -> QuietGNNError:
        return QuietGNNError(
            f"{self.path} {fault} while its features were in use. Restore it, and continue a run "
            "from its last checkpoint with resume=true."
        )


def mapped_file(rows: object) -> np.memmap | None:
    """Return the map of the file that `rows` are all of, or None if they lie elsewhere."""
    if not isinstance(rows, np.ndarray) or not isinstance(rows.base, np.memmap):
        return None
    return rows.base if rows.base.shape == rows.shape and rows.size else None


def take_rows(table: FeatureRows, ids: np.ndarray) -> np.ndarray:
    """Return `table[ids]` for distinct ids. Of a file that rivals memory, only those are read."""
    mapped = mapped_file(table)
    if mapped is None or mapped.nbytes < _LARGE_SHARE * available_memory():
        return table[ids]
    file = RowFile(mapped)
    return file.read(file.reads(ids))


def _direct_sector(path: Path) -> int | None:
    """Return the smallest direct read that the file's system takes, or None if it takes none."""
    for sector in _SECTORS:
        with suppress(OSError), open(os.open(path, os.O_RDONLY | os.O_DIRECT), "rb", 0) as file:
            os.preadv(file.fileno(), [mmap.mmap(-1, sector)], 0)
            return sector
    return None


class _Queue(NamedTuple):
    """A context of asynchronous reads, with the arrays that the kernel is given by address."""

    context: int
    submit_call: int
    wait_call: int
    requests: np.ndarray
    """A struct iocb for each slot, as 8 words."""
    addresses: np.ndarray
    """The addresses of the requests that are being submitted."""
    events: np.ndarray
    """A struct io_event for each read that has ended, as 4 words."""


@cache
def _queue(process_id: int) -> _Queue | None:
    """Return a process's queue, or None if the kernel gives none. A forked one needs its own."""
    if platform.machine() not in _SYSTEM_CALLS:
        return None
    setup_call, submit_call, wait_call = _SYSTEM_CALLS[platform.machine()]
    context = ctypes.c_long(0)
    if ctypes.CDLL(None).syscall(setup_call, _QUEUE_DEPTH, ctypes.byref(context)):
        return None
    requests, events = (np.zeros((_QUEUE_DEPTH, words), np.int64) for words in (8, 4))
    addresses = np.zeros(_QUEUE_DEPTH, np.int64)
    return _Queue(context.value, submit_call, wait_call, requests, addresses, events)


_syscall = c_function("syscall", 6)
_pread = c_function("pread", 4)
_advise = c_function("posix_fadvise", 4)


@kernel
def _read_directly(
    queue: _Queue, descriptor: int, reads: Reads, slots: np.ndarray, rows: np.ndarray
) -> int:
    """Keep a read under way in each of the `slots`, until all are done. Return 0, or a failure."""
    context, submit_call, wait_call, requests, addresses, events = queue
    read_in_slot = np.empty(len(slots), np.int64)
    free_slots = list(range(len(slots)))
    submitted = under_way = outcome = 0
    while under_way or (submitted < len(reads.starts) and not outcome):
        count = 0 if outcome else min(len(free_slots), len(reads.starts) - submitted)
        for number in range(count):
            slot, read = free_slots[-1 - number], submitted + number
            request = requests[slot]
            request[0], request[2], request[3] = slot, descriptor << 32, slots[slot].ctypes.data
            request[4], request[5] = reads.sizes[read], reads.starts[read]
            addresses[number], read_in_slot[slot] = request.ctypes.data, read
        if count:
            taken = _syscall(submit_call, context, count, addresses.ctypes.data, 0, 0)
            if taken <= 0:
                outcome, taken = errno.EIO, 0
            del free_slots[len(free_slots) - taken :]
            submitted, under_way = submitted + taken, under_way + taken
        fewest = min(under_way, len(slots) // 4)
        # A signal makes this -1, and the loop then waits again.
        ended = _syscall(wait_call, context, fewest, len(slots), events.ctypes.data, 0)
        for event in range(ended):
            slot, size = events[event, 0], events[event, 2]
            outcome = outcome or _deliver(reads, read_in_slot[slot], slots[slot], size, rows)
            free_slots.append(slot)
            under_way -= 1
    return outcome


@kernel
def _read_through_cache(descriptor: int, reads: Reads, slot: np.ndarray, rows: np.ndarray) -> int:
    """Read one range after another, which the kernel fetches ahead. Return 0, or a failure."""
    starts, sizes = reads.starts, reads.sizes
    advised = 0
    for read in range(len(starts)):
        while advised < min(len(starts), read + _QUEUE_DEPTH):
            _advise(descriptor, starts[advised], sizes[advised], _WILL_NEED)
            advised += 1
        size = _pread(descriptor, slot.ctypes.data, sizes[read], starts[read])
        _advise(descriptor, starts[read], sizes[read], _DONT_NEED)  # The budget has no room for it.
        outcome = _deliver(reads, read, slot, -errno.EIO if size < 0 else size, rows)
        if outcome:
            return outcome
    return 0


@kernel
def _deliver(reads: Reads, read: int, slot: np.ndarray, size: int, rows: np.ndarray) -> int:
    """Copy a read's rows from its slot to their places. A negative `size` is minus an errno."""
    if size < 0:
        return -size
    row_bytes = rows.shape[1]
    for row in range(reads.bounds[read], reads.bounds[read + 1]):
        start = reads.row_starts[row] - reads.starts[read]
        if start + row_bytes > size:
            return _CUT_SHORT
        memcpy(rows[reads.places[row]].ctypes.data, slot[start:].ctypes.data, row_bytes)
    return 0

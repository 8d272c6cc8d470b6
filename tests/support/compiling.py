"""Has one process compile each kernel, while the others wait and then read numba's cache.

With a cold cache, every rank of both test processes would compile the same kernel at once.
"""

import fcntl
import os
import tempfile
from pathlib import Path

from numba.core.compiler_lock import global_compiler_lock
from numba.core.dispatcher import Dispatcher

_LOCKS = Path(tempfile.gettempdir(), f"quietgnn-test-kernels-{os.getuid()}")
_compile = Dispatcher.compile


def compile_in_turn():
    _LOCKS.mkdir(exist_ok=True)
    Dispatcher.compile = _compile_alone


def _compile_alone(dispatcher, signature):
    function = dispatcher.py_func
    if not function.__module__.startswith("quietgnn."):
        return _compile(dispatcher, signature)
    path = _LOCKS / f"{function.__module__}.{function.__name__}"
    with global_compiler_lock, path.open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            return _compile(dispatcher, signature)
        finally:
            fcntl.flock(lock, fcntl.LOCK_UN)  # A fork may hold the file open.

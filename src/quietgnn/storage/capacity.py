"""Refuses work that cannot fit in this machine's memory or on its disk, before it starts."""

import os
import resource
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from quietgnn.errors import QuietGNNError
from quietgnn.units import format_bytes

OUT_OF_MEMORY = "Out of memory."
"""The start of the message of every failure for lack of memory."""
_MEMBERSHIPS = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")
_HELD_IN_VERSION_1, _HELD_IN_VERSION_2 = ("total_rss", "total_shmem"), ("anon", "shmem")
"""The entries of a cgroup's memory.stat that cannot be dropped, as cached files can."""


def memory_limit(swap: bool = True) -> int | None:
    """Return the machine's memory in bytes, or this container's or Slurm job's smaller share.

    With `swap`, the machine's swap counts too. The result is None where nothing can be read.
    """
    limits = []
    with suppress(OSError, ValueError, KeyError):
        sizes = _meminfo()
        limits.append(sizes["MemTotal"] + (sizes["SwapTotal"] if swap else 0))
    limits += [limit for limit, _ in _cgroup_limits()]
    return min(limits, default=None)


def available_memory(swap: bool = False) -> int:
    """Return the bytes that this process could take now, if all cached files gave way.

    That is the least of what the machine has left, and what each of its cgroups has.
    """
    sizes = _meminfo()
    left = [sizes["MemAvailable"] + (sizes["SwapFree"] if swap else 0)]
    for limit, folder in _cgroup_limits():
        used = 0
        with suppress(OSError):
            words = (folder / "memory.stat").read_text().split()
            counts = dict(zip(words[::2], words[1::2], strict=True))
            names = _HELD_IN_VERSION_2 if "anon" in counts else _HELD_IN_VERSION_1
            used = sum(int(counts.get(name, 0)) for name in names)
        left.append(limit - used)
    return max(1, min(left))


def _meminfo() -> dict[str, int]:
    """Return the sizes of /proc/meminfo, in bytes."""
    lines = (line.split() for line in Path("/proc/meminfo").read_text().splitlines())
    return {name.rstrip(":"): 1024 * int(kib) for name, kib, *_ in lines}


def _cgroup_limits() -> list[tuple[int, Path]]:
    """Return the memory limit and the folder of this process's cgroup, and of each ancestor."""
    limits = []
    with suppress(OSError):
        for path in _cgroup_limit_files():
            with suppress(OSError, ValueError):  # A cgroup with no limit has no file, or "max".
                limits.append((int(path.read_text()), path.parent))
    return limits


def _cgroup_limit_files() -> Iterator[Path]:
    """Yield the file with the memory limit of this process's cgroup, and of each ancestor."""
    for line in _MEMBERSHIPS.read_text().splitlines():
        _, controllers, name = line.split(":", 2)
        cgroup = Path(name.lstrip("/"))
        for level in (cgroup, *cgroup.parents):
            if not controllers:  # Version 2 has one tree for all controllers.
                yield _CGROUPS / level / "memory.max"
            elif "memory" in controllers.split(","):
                yield _CGROUPS / controllers / level / "memory.limit_in_bytes"


def lies_in_memory(path: Path) -> bool:
    """Tell whether a file is on a file system that keeps it in memory, as /dev/shm does."""
    with suppress(OSError):
        device = path.stat().st_dev
        number = f" {os.major(device)}:{os.minor(device)} "
        mounts = Path("/proc/self/mountinfo").read_text(errors="replace").splitlines()
        return any(number in mount and " - tmpfs " in mount for mount in mounts)
    return False


def private_memory_limit() -> int | None:
    """Return the bytes that one process can still take, or None if that is not known.

    That is the machine's memory without swap, or what `ulimit -d` leaves, whichever is less.
    """
    machine_limit = memory_limit(swap=False)
    ulimit, _ = resource.getrlimit(resource.RLIMIT_DATA)
    if ulimit == resource.RLIM_INFINITY:
        return machine_limit
    used_kib = int(Path("/proc/self/status").read_text().split("VmData:")[1].split()[0])
    left = max(1, ulimit - 1024 * used_kib)  # Never 0, which callers would take for no limit.
    return min(left, machine_limit or ulimit)


def memory_kills() -> int:
    """Return how many processes the kernel has killed for lack of memory, or 0 if not known."""
    with suppress(OSError, ValueError, IndexError):
        return int(Path("/proc/vmstat").read_text().split("oom_kill ")[1].split()[0])
    return 0


def require_memory(parts: Mapping[str, int], advice: str, limit: int | None = None) -> None:
    """Raise if several things cannot fit in memory together.

    Args:
        parts: The bytes that each thing takes at least, by the name that the error gives it.
        advice: The end of the error, which says what to type instead.
        limit: The bytes that there are. By default it is `memory_limit()`.
    """
    limit = limit or memory_limit()
    total = sum(parts.values())
    if limit is not None and total > limit:
        listed = ", ".join(
            f"{format_bytes(size)} for {name}" for name, size in parts.items() if size
        )
        raise QuietGNNError(
            f"{OUT_OF_MEMORY} This needs {format_bytes(total)} of memory ({listed}), and there is "
            f"{format_bytes(limit)}. {advice}"
        )


def require_disk(path: Path, size: int, what: str) -> None:
    """Raise unless the disk of `path`, which need not exist, has `size` bytes free for `what`."""
    existing = next(folder for folder in (path, *path.absolute().parents) if folder.exists())
    free = shutil.disk_usage(existing).free
    if size > free:
        raise QuietGNNError(
            f"There is no room for {what}: that takes {format_bytes(size)}, and the disk of "
            f"{existing} has {format_bytes(free)} free. Make room, or choose another folder."
        )

"""The count of bytes moved, by link and purpose."""

import threading
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import torch
from torch import Tensor

Count = int | Tensor
"""A number, which may still lie on the device."""
_MOST_DEFERRED = 1 << 10
"""How many counts may wait on the device before they are read."""

PURPOSES = {
    "peer": ("features", "embeddings", "gradients", "ids", "control"),
    "host": ("features", "embeddings", "optimizer", "blocks", "control"),
}
"""For each link, the purposes under which its bytes are counted."""


class Ledger:
    """One rank's running totals. Any thread may record."""

    def __init__(self) -> None:
        self.purposes: dict[str, tuple[str, ...]] = dict(PURPOSES)
        self._counts: Counter[str] = Counter()
        self._deferred: list[tuple[str, Tensor, int]] = []
        self._lock = threading.Lock()

    def add_purposes(self, link: str, *purposes: str) -> None:
        """Allow further purposes on `link`, which may itself be new, as a strategy needs them."""
        self.purposes[link] = tuple(dict.fromkeys([*self.purposes.get(link, ()), *purposes]))

    def record(self, link: str, purpose: str, size: int, messages: int = 0) -> None:
        """Count bytes that this rank has moved.

        Args:
            link: What they crossed, such as `peer` or `host`.
            purpose: What they were for. It must be one of the link's purposes.
            size: The number of bytes.
            messages: The number of messages that carried them.
        """
        if purpose not in self.purposes[link]:
            raise ValueError(f"the {link} link has no purpose '{purpose}'")
        self.add(f"{link}/{purpose}", size)
        self.add("messages", messages)

    def count(self, name: str, number: Count) -> None:
        """Count requests, rows or the like, under a name such as features/rows."""
        self.add(f"fetches/{name}", number)

    def add(self, key: str, number: Count, each: int = 1) -> None:
        """Add `number * each` to the total called `key`.

        A number that lies on the device is left there until the totals are read, so nothing waits.
        """
        with self._lock:
            if isinstance(number, Tensor):
                self._deferred.append((key, number, each))
                if len(self._deferred) >= _MOST_DEFERRED:
                    self._add_deferred()
            else:
                self._counts[key] += number * each

    def merge(self, counts: Mapping[str, int]) -> None:
        """Add each of `counts` to the total that has its key."""
        for key, number in counts.items():
            self.add(key, number)

    def read(self) -> Counter[str]:
        """Return the totals so far. Readings can be subtracted, added and sent as JSON."""
        with self._lock:
            self._add_deferred()
            return self._counts.copy()

    def _add_deferred(self) -> None:
        """Read the counts that wait on the device, and add them. The caller holds the lock."""
        if not self._deferred:
            return
        keys, tensors, factors = zip(*self._deferred, strict=True)
        if tensors[0].is_cuda:  # Another stream may still be counting.
            torch.cuda.synchronize(tensors[0].device)
        numbers = torch.stack(tensors).cpu().tolist()
        for key, number, each in zip(keys, numbers, factors, strict=True):
            self._counts[key] += number * each
        self._deferred.clear()

    def total(self, readings: Iterable[Mapping[str, int]]) -> "Traffic":
        """Return the sum of several readings, such as one from each rank."""
        return Traffic(sum(map(Counter, readings), Counter[str]()), self.purposes)


@dataclass(frozen=True)
class Traffic:
    """A ledger's reading, sorted into bytes, messages, fetches and hit rates."""

    counts: Mapping[str, int]
    purposes: Mapping[str, tuple[str, ...]] = field(default_factory=PURPOSES.copy)

    @property
    def bytes(self) -> dict[str, dict[str, int]]:
        """The bytes moved, by link and purpose."""
        return {
            link: {purpose: self.counts.get(f"{link}/{purpose}", 0) for purpose in purposes}
            for link, purposes in self.purposes.items()
        }

    @property
    def totals(self) -> dict[str, int]:
        """The bytes moved on each link, for all purposes together."""
        return {link: sum(sizes.values()) for link, sizes in self.bytes.items()}

    @property
    def messages(self) -> int:
        """The number of messages sent."""
        return self.counts.get("messages", 0)

    @property
    def fetches(self) -> dict[str, int]:
        """The numbers that `Ledger.count` was given, by name."""
        keys = (key for key in sorted(self.counts) if key.startswith("fetches/"))
        return {key.removeprefix("fetches/"): self.counts[key] for key in keys}

    @property
    def hit_rates(self) -> dict[str, float]:
        """For each purpose that has a cache, the share of requested rows that the cache held.

        `memory` is the cache in front of the disk.
        """
        rates = {}
        for purpose in (*PURPOSES["host"], "memory"):
            hits = self.counts.get(f"hits/{purpose}", 0)
            misses = self.counts.get(f"misses/{purpose}", 0)
            if hits + misses:
                rates[purpose] = hits / (hits + misses)
        return rates

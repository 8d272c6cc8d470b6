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

PURPOSES = {
    "peer": ("features", "embeddings", "gradients", "ids", "control"),
    "host": ("features", "embeddings", "optimizer", "blocks", "control"),
}


class Ledger:
    """One rank's running totals. Any thread may record."""

    def __init__(self) -> None:
        self.purposes: dict[str, tuple[str, ...]] = dict(PURPOSES)
        self._counts: Counter[str] = Counter()
        self._deferred: list[tuple[str, Tensor, int]] = []
        self._lock = threading.Lock()

    def add_purposes(self, link: str, *purposes: str) -> None:
        """For a way to train that has links or purposes of its own."""
        self.purposes[link] = tuple(dict.fromkeys([*self.purposes.get(link, ()), *purposes]))

    def record(self, link: str, purpose: str, size: int, messages: int = 0) -> None:
        if purpose not in self.purposes[link]:
            raise ValueError(f"the {link} link has no purpose '{purpose}'")
        self.add(f"{link}/{purpose}", size)
        self.add("messages", messages)

    def count(self, name: str, number: Count) -> None:
        """Count requests, rows or the like, under a name such as features/rows."""
        self.add(f"fetches/{name}", number)

    def add(self, key: str, number: Count, each: int = 1) -> None:
        """Add `number * each`. A number on the device is left there until the totals are read."""
        with self._lock:
            if isinstance(number, Tensor):
                self._deferred.append((key, number, each))
                if len(self._deferred) >= _MOST_DEFERRED:
                    self._settle()
            else:
                self._counts[key] += number * each

    def merge(self, counts: Mapping[str, int]) -> None:
        for key, number in counts.items():
            self.add(key, number)

    def read(self) -> Counter[str]:
        """The totals so far. Readings can be subtracted, added and sent as JSON."""
        with self._lock:
            self._settle()
            return self._counts.copy()

    def _settle(self) -> None:
        if self._deferred:
            keys, numbers, sizes = zip(*self._deferred, strict=True)
            if numbers[0].is_cuda:  # Another stream may still be counting.
                torch.cuda.synchronize(numbers[0].device)
            for key, number, each in zip(
                keys, torch.stack(numbers).cpu().tolist(), sizes, strict=True
            ):
                self._counts[key] += number * each
            self._deferred.clear()

    def total(self, readings: Iterable[Mapping[str, int]]) -> "Traffic":
        """The sum of several ranks' readings."""
        return Traffic(sum(map(Counter, readings), Counter[str]()), self.purposes)


@dataclass(frozen=True)
class Traffic:
    """A ledger's reading, by its parts."""

    counts: Mapping[str, int]
    purposes: Mapping[str, tuple[str, ...]] = field(default_factory=PURPOSES.copy)

    @property
    def bytes(self) -> dict[str, dict[str, int]]:
        return {
            link: {purpose: self.counts.get(f"{link}/{purpose}", 0) for purpose in purposes}
            for link, purposes in self.purposes.items()
        }

    @property
    def totals(self) -> dict[str, int]:
        return {link: sum(sizes.values()) for link, sizes in self.bytes.items()}

    @property
    def messages(self) -> int:
        return self.counts.get("messages", 0)

    @property
    def fetches(self) -> dict[str, int]:
        own = (key for key in sorted(self.counts) if key.startswith("fetches/"))
        return {key.removeprefix("fetches/"): self.counts[key] for key in own}

    @property
    def hit_rates(self) -> dict[str, float]:
        rates = {}
        for purpose in PURPOSES["host"]:
            hits, misses = (self.counts.get(f"{kind}/{purpose}", 0) for kind in ("hits", "misses"))
            if hits + misses:
                rates[purpose] = hits / (hits + misses)
        return rates

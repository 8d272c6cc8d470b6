"""What ranks settle through the launcher's key-value store, when no collective can be trusted."""

import threading
import time
import uuid
from contextlib import suppress
from typing import Any

_POLL_SECONDS = 0.01


def fresh_token(store: Any, rank: int, size: int, timeout_seconds: float) -> str:
    """A word that all ranks of this attempt share, in a store that earlier attempts have used."""
    own = uuid.uuid4().hex
    if rank > 0:
        store.set(f"hello/{rank}", own)
        token: str = store.get(f"token/{own}").decode()
        store.set(f"heard/{token}/{rank}", "")
        return token
    deadline, others = time.monotonic() + timeout_seconds, range(1, size)
    while waiting := [other for other in others if not store.check([f"heard/{own}/{other}"])]:
        if time.monotonic() > deadline:
            raise RuntimeError(f"Timed out waiting for rank {waiting[0]} to start")
        for other in waiting:
            store.set(f"token/{store.get(f'hello/{other}').decode()}", own)
        time.sleep(_POLL_SECONDS)
    return own


class Liveness:
    """Each rank that notices a loss of contact answers. Those that do not are its cause."""

    def __init__(self, store: Any, rank: int, size: int) -> None:
        self._store, self._rank, self._size = store, rank, size
        self.round = 0

    def answer(self) -> None:
        with suppress(RuntimeError):
            self._store.set(f"here/{self.round}/{self._rank}", "")

    def absent(self, grace_seconds: float) -> list[int]:
        """Empty if the store is out of reach too."""
        self.answer()
        found: list[int] = []

        def call() -> None:
            deadline, missing = time.monotonic() + grace_seconds, list(range(self._size))
            with suppress(RuntimeError):
                while missing and time.monotonic() < deadline:
                    missing = [
                        r for r in missing if not self._store.check([f"here/{self.round}/{r}"])
                    ]
                    time.sleep(_POLL_SECONDS)
                found.extend(missing)

        thread = threading.Thread(target=call, daemon=True)
        thread.start()
        thread.join(2 * grace_seconds)
        return found.copy()

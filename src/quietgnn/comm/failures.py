"""Tells a lost peer from the other ways in which a collective can fail."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import torch.distributed as dist

from quietgnn.comm.liveness import Liveness
from quietgnn.errors import QuietGNNError

liveness: list[Liveness] = []
"""The process's one, while it is in a world."""

# Gloo raises plain RuntimeErrors, and NCCL one class for all its faults, so only the text tells.
_LOST = re.compile(
    r"gloo/transport|timed out|timeout|connection (closed|reset|refused)|ncclRemoteError",
    re.IGNORECASE,
)


class PeerLostError(QuietGNNError):
    """Another rank left, or did not answer in time. Its own error, if any, is the cause."""

    def __init__(self, detail: str) -> None:
        self.timed_out = bool(re.search("timed out|timeout", detail, re.IGNORECASE))
        self.detail = re.sub(r"^\[.*?\] |\. This is typically.*", "", detail).rstrip(".")
        super().__init__(self._text("another rank"))

    def explained(self) -> str:
        """With the ranks that are gone, where the others can tell. It takes a moment."""
        absent = absent_ranks()
        return self._text(f"rank {', '.join(map(str, absent))}") if absent else str(self)

    def _text(self, who: str) -> str:
        if not self.timed_out:
            return f"Lost contact with {who}, which has died or left ({self.detail})."
        return (
            f"Lost contact with {who}, which did not answer in time ({self.detail}). If it was "
            "only slow, raise train.timeout_seconds."
        )


def absent_ranks(grace_seconds: float = 1.5) -> list[int]:
    """Those that have not noticed within that time that the job has failed."""
    return [rank for record in liveness for rank in record.absent(grace_seconds)]


@contextmanager
def watching() -> Iterator[None]:
    """Surrounds a call of `torch.distributed`. A bug, or a lack of memory, passes as it is."""
    try:
        yield
    except RuntimeError as error:
        # NCCL gives the cause in its last lines. After those, torch may add its C++ frames.
        text = " ".join(str(error).partition("Exception raised from")[0].split())
        lost = isinstance(error, dist.DistNetworkError | dist.DistStoreError) or _LOST.search(text)
        if not lost and not isinstance(error, dist.DistError):
            raise
        # The traceback's frames hold the group, and would keep its sockets open.
        error.__traceback__ = None
        if not lost:
            raise QuietGNNError(f"A collective failed: {text}") from None
        for record in liveness:
            record.answer()
        raise PeerLostError(text) from None

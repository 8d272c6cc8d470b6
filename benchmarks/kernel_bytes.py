"""The ledger's peer bytes beside the kernel's count, for a job alone in a network namespace.

python -m benchmarks.kernel_bytes ranks=3 cache=miss_penalty
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from quietgnn.launch.shaping import namespace_command
from quietgnn.units import parse_rate


def isolated(rate: str | None = None) -> list[str]:
    """Runs the command that follows on a loopback of its own, and then prints its counters."""
    return namespace_command(parse_rate(rate or ""), '"$@" >&2 && cat /proc/net/dev')


class Comparison(NamedTuple):
    ledger: int
    messages: int
    kernel: int

    @property
    def agrees(self) -> bool:
        """Within 5%, beyond what start-up and the framing of Gloo and TCP may add."""
        framing = 2_000_000 + 400 * self.messages
        return 0.95 * self.ledger <= self.kernel <= 1.05 * self.ledger + framing


def run_alone(overrides: Sequence[str], rate: str | None = None) -> tuple[dict[str, Any], int]:
    """A job's summary, and the bytes that the kernel carried for it."""
    with tempfile.TemporaryDirectory() as folder:
        job = [sys.executable, "-m", "quietgnn", "train", *overrides, f"run_dir={folder}"]
        counters = subprocess.run(
            [*isolated(rate), *job], check=True, stdout=subprocess.PIPE, text=True
        )
        summary = json.loads((Path(folder) / "summary.json").read_text())
    return summary, int(counters.stdout.split("lo:")[1].split()[0])


def compare(overrides: Sequence[str]) -> Comparison:
    summary, received = run_alone(overrides)
    return Comparison(summary["bytes"]["peer"], summary["messages"], received)


if __name__ == "__main__":
    result = compare(sys.argv[1:])
    print(
        f"{result}: kernel / ledger = {result.kernel / result.ledger:.4f}, agrees: {result.agrees}"
    )

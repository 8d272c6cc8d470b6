"""A real slow link on one machine: a private network namespace whose loopback is throttled."""

import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from quietgnn.comm.interface import SHAPED


def namespace_command(bits_per_second: float | None, then: str) -> list[str]:
    """Runs the shell command `then` on a loopback of its own, which all its processes share."""
    steps = ["ip link set lo up", then]
    if bits_per_second:
        rate = f"rate {bits_per_second:.0f}bit burst 256kb latency 100ms"
        steps.insert(1, f"tc qdisc add dev lo root tbf {rate}")
    return ["unshare", "-rn", "sh", "-c", "PATH=$PATH:/usr/sbin:/sbin; " + " && ".join(steps), "sh"]


@contextmanager
def shaped_link(bits_per_second: float) -> Iterator[list[str]]:
    """What to put before a rank's command. Empty if the system does not allow it."""
    command = namespace_command(bits_per_second, "command -v nsenter && exec cat")
    with ExitStack() as stack:
        prefix = []
        with suppress(OSError):
            pipe = subprocess.PIPE
            # It holds the namespace until its input closes, which our death does too.
            holder = stack.enter_context(
                subprocess.Popen(
                    command,
                    stdin=pipe,
                    stdout=pipe,
                    stderr=subprocess.DEVNULL,
                    start_new_session=True,
                )
            )
            if holder.stdout and holder.stdout.readline():
                prefix = ["nsenter", f"--target={holder.pid}", "-U", "-n", "--preserve-credentials"]
                # The launcher's store is outside, so rank 0 hosts one.
                prefix += ["env", "TORCHELASTIC_USE_AGENT_STORE=False", "MASTER_ADDR=127.0.0.1"]
                prefix += [
                    "GLOO_SOCKET_IFNAME=lo",
                    "TORCH_CPP_LOG_LEVEL=ERROR",
                    f"{SHAPED}={bits_per_second}",
                ]
        yield prefix

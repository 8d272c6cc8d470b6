"""One rank's surroundings during one job."""

from dataclasses import dataclass
from pathlib import Path

from quietgnn.comm.bus import Bus
from quietgnn.comm.peers import Peers
from quietgnn.tracking.console import Console
from quietgnn.tracking.timers import Timers


@dataclass(frozen=True)
class Runtime:
    peers: Peers
    bus: Bus
    timers: Timers
    console: Console
    work_dir: Path

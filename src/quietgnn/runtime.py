"""One rank's surroundings during one job."""

from dataclasses import dataclass, field
from pathlib import Path

from quietgnn.comm.bus import Bus
from quietgnn.comm.peers import Peers
from quietgnn.tracking.console import Console
from quietgnn.tracking.timers import Timers
from quietgnn.wire.wire import Wire


@dataclass(frozen=True)
class Runtime:
    peers: Peers
    bus: Bus
    timers: Timers
    console: Console
    work_dir: Path
    wire: Wire = field(default_factory=Wire)

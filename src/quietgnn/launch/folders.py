"""Where each job's files go. One process decides, so that all ranks agree."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from itertools import count
from pathlib import Path

from quietgnn.config.compose import Job
from quietgnn.errors import QuietGNNError

_RUNS = Path("runs")


def choose_folders(jobs: Sequence[Job]) -> list[Path]:
    default = _new_folder() if any(job.config.run_dir is None for job in jobs) else None
    folders = []
    for job in jobs:
        root = Path(job.config.run_dir or default or "").expanduser()
        folders.append(root if job.number is None else root / str(job.number))
        for folder in (root, folders[-1]):
            if (folder / "config.yaml").exists():
                raise QuietGNNError(f"{folder} holds a run already. Choose another run_dir.")
            if folder.exists() and not folder.is_dir():
                raise QuietGNNError(f"{folder} is a file. Choose another run_dir.")
    return folders


def remove_if_unused(jobs: Sequence[Job], folders: Sequence[Path]) -> None:
    """Take back the default folder, if every job failed before it wrote anything."""
    if jobs[0].config.run_dir is None:
        with suppress(OSError):
            (folders[0] if jobs[0].number is None else folders[0].parent).rmdir()


def _new_folder() -> Path:
    """Made at once, so that two commands started in the same second get one each."""
    stamp = datetime.now().strftime("%Y-%m-%d_%H-%M-%S")
    _RUNS.mkdir(exist_ok=True)
    attempts = count(1)
    folder = _RUNS / stamp
    while True:
        try:
            folder.mkdir()
        except FileExistsError:
            folder = _RUNS / f"{stamp}_{next(attempts)}"
        else:
            return folder

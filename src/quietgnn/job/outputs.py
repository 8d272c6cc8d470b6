"""Where `predict` may write. It replaces a file only if the same request wrote it, and it is as left.

A folder's record names, for each file that `predict` has written there, the request and a checksum.
"""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path

from quietgnn.comm.peers import Peers
from quietgnn.errors import QuietGNNError
from quietgnn.graph.artifacts import Manifest, checksum, remove, replacing
from quietgnn.graph.locks import exclusive
from quietgnn.job.representations import paths_in
from quietgnn.tasks.predictions import TABLE_FILES

FORMAT = 1
RECORD = ".quietgnn_outputs.json"


@dataclass(frozen=True)
class Request:
    """What a `predict` command asks of a run."""

    run: Path
    files: dict[str, Manifest]
    """By the name of each file that it writes, all that the file's contents depend on."""

    def choose_folder(self, output: Path | None, defaults: Sequence[Path], peers: Peers) -> Path:
        """Return `output`, or else the first of `defaults` in which nothing would be lost.

        The last default is numbered as far as need be. Collective.
        """
        folder, taken = None, []
        if peers.rank == 0 and output:
            folder, taken = output, self._taken(output)
        elif peers.rank == 0:
            numbered = (Path(f"{defaults[-1]}-{number}") for number in count(2))
            folder = next(place for place in chain(defaults, numbered) if not self._taken(place))
        name, taken = peers.share([str(folder), taken])[0]
        if taken:
            raise QuietGNNError(
                f"{name} has {', '.join(taken)} already, which this request did not write, or "
                "which has been changed since. Move that away, or choose another --output."
            )
        return Path(name)

    @contextmanager
    def writing(self, folder: Path, peers: Peers) -> Iterator[None]:
        """Claim the files before they are written, so that a request that is killed can be rerun."""
        if peers.rank > 0:
            yield
            return
        folder.mkdir(parents=True, exist_ok=True)
        self._note(folder, finished=False)
        try:
            yield
        finally:
            self._note(folder, finished=True)

    def _taken(self, folder: Path) -> list[str]:
        if folder.exists() and not folder.is_dir():
            return [folder.name]
        record = _read_record(folder)

        def replaceable(name: str) -> bool:
            entry = record.get(name, {})
            same_request = entry.get("request") == self._described(folder, name)
            return same_request and entry["checksum"] in (None, _checksum(folder / name))

        return [name for name in self.files if (folder / name).exists() and not replaceable(name)]

    def _described(self, folder: Path, name: str) -> Manifest:
        """The run is named from the folder, so that both can be moved together."""
        return {"run": os.path.relpath(self.run.resolve(), folder.resolve()), **self.files[name]}

    def _note(self, folder: Path, finished: bool) -> None:
        with exclusive(folder / RECORD):
            if not finished and (taken := self._taken(folder)):
                raise QuietGNNError(f"Another command has just written {taken[0]} in {folder}.")
            record = _read_record(folder)
            for name in self.files:
                found = _checksum(folder / name) if finished else None
                record[name] = {"request": self._described(folder, name), "checksum": found}
            with replacing(folder / RECORD) as draft:
                draft.write_text(json.dumps({"format": FORMAT, "files": record}, indent=1))


def remove_stale_outputs(run: Path, node_types: Iterable[str]) -> None:
    """Delete the summary and the answers of the model that a resumed run is about to change."""
    representations = (path for name in (None, *node_types) for path in paths_in(run, name))
    for path in (run / "summary.json", *map(run.joinpath, TABLE_FILES), *representations):
        remove(path)


def _read_record(folder: Path) -> Manifest:
    try:
        return dict(json.loads((folder / RECORD).read_text())["files"])
    except (FileNotFoundError, ValueError, KeyError):
        return {}  # Then no file is known to be replaceable.


def _checksum(path: Path) -> str:
    """Return the checksum of a file, or of all the files in a folder. Of nothing, it is empty."""
    if path.is_dir():
        parts = sorted(part for part in path.rglob("*") if part.is_file())
        return f"{len(parts)} files, {checksum(*parts)}"
    return checksum(path) if path.exists() else ""

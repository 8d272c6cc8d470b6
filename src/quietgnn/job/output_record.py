"""Writes into a folder of the user's, and replaces only what the same request left there.

A record in the folder has, for each file written, the request that wrote it and its checksum.
"""

import json
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from quietgnn.errors import QuietGNNError
from quietgnn.graph.artifacts import Manifest, checksum, replacing
from quietgnn.graph.locks import exclusive

FORMAT = 1
RECORD = ".quietgnn_outputs.json"


def require_replaceable(folder: Path, names: Iterable[str], request: Manifest, advice: str) -> None:
    """Raise if one of these files is there, unless `request` wrote it and it is unchanged."""
    record = read_record(folder)

    def is_replaceable(name: str) -> bool:
        path = folder / name
        if not path.is_file():
            return not path.exists()
        return record.get(name) == {"request": request, "checksum": checksum(path)}

    taken = [name for name in names if not is_replaceable(name)]
    if taken:
        more = f" and {len(taken) - 1} more" if len(taken) > 1 else ""
        raise QuietGNNError(
            f"{folder} has {taken[0]}{more} already, which this request did not write, or which "
            f"has been changed since. Move that away, or {advice}."
        )


@contextmanager
def publishing(folder: Path, request: Manifest, advice: str) -> Iterator[Path]:
    """Yield a draft folder. Its files then move to `folder`, or none does if any would be lost."""
    with tempfile.TemporaryDirectory() as name:
        draft = Path(name)
        yield draft
        files = sorted(str(path.relative_to(draft)) for path in draft.rglob("*") if path.is_file())
        with exclusive(folder / RECORD):
            require_replaceable(folder, files, request, advice)
            copied = []
            try:
                for file in files:
                    (folder / file).parent.mkdir(exist_ok=True)
                    with replacing(folder / file) as copy:
                        copy.write_bytes((draft / file).read_bytes())
                    copied.append(file)
            finally:
                add_to_record(folder, copied, request)


def add_to_record(folder: Path, names: Collection[str], request: Manifest) -> None:
    """Note that `request` wrote these files, as they are now."""
    entries = {name: {"request": request, "checksum": checksum(folder / name)} for name in names}
    record = {"format": FORMAT, "files": read_record(folder) | entries}
    with replacing(folder / RECORD) as draft:
        draft.write_text(json.dumps(record, indent=1))


def read_record(folder: Path) -> Manifest:
    try:
        return dict(json.loads((folder / RECORD).read_text())["files"])
    except (FileNotFoundError, ValueError, KeyError):
        return {}  # Then no file is known to be replaceable.

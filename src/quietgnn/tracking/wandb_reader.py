"""Reads the W&B logs in run folders into one table, with no server and no account.

A `.wandb` file is a LevelDB-style log of `wandb.proto` records: a header, then 32 KiB blocks of
checksummed fragments. W&B ships no reader for it.
"""

import json
import struct
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd
from wandb.proto.wandb_internal_pb2 import Record

from quietgnn.errors import QuietGNNError
from quietgnn.tracking.wandb_writer import FORMAT, flatten

_MAGIC = b":W&B"
_HEADER_BYTES = 7
_BLOCK_BYTES = 32768
_FRAGMENT = struct.Struct("<IHB")  # Checksum, length, kind.
_WHOLE, _LAST = 1, 4


def read_epochs(folder: Path) -> pd.DataFrame:
    """A row for each epoch of each run under `folder`.

    The columns are the epoch's record (`bytes/host/features`), the run's config (`cache.name`)
    and result (`result/test_accuracy`), `run`, and `finished`.
    """
    logs = sorted(folder.glob("**/wandb/*run-*/*.wandb"))
    rows = [row for path in logs if not path.parent.is_symlink() for row in _read_run(path)]
    if not rows:
        raise QuietGNNError(f"There is no W&B log of a QuietGNN epoch under {folder}.")
    return pd.DataFrame(rows)


def _read_run(path: Path) -> list[dict[str, Any]]:
    config: dict[str, Any] = {}
    result: dict[str, Any] = {}
    epochs = []
    finished = False
    for record in _records(path):
        match record.WhichOneof("record_type"):
            case "run":
                config.update(_values(record.run.config.update))
            case "history":
                epochs.append(_values(record.history.item))
            case "summary":
                result.update(_values(record.summary.update))
            case "exit":
                finished = record.exit.exit_code == 0
    if "format" not in config:
        return []  # Some other program's run.
    if config["format"] != FORMAT:
        raise QuietGNNError(f"{path} has format {config['format']}. Upgrade QuietGNN to read it.")
    run = {"run": path.stem.removeprefix("run-"), "finished": finished}
    return [{**run, **flatten(config, "."), **result, **epoch} for epoch in epochs]


def _values(items: Iterable[Any]) -> dict[str, Any]:
    named = ((item.key or "/".join(item.nested_key), item.value_json) for item in items)
    return {name: json.loads(text) for name, text in named if not name.startswith("_")}


def _records(path: Path) -> Iterator[Any]:
    """The records up to the first that is cut short or damaged, as after a kill."""
    data = path.read_bytes()
    if not _MAGIC.startswith(data[: len(_MAGIC)]):
        raise QuietGNNError(f"{path} is not a W&B log.")
    position, pending = _HEADER_BYTES, b""
    while True:
        if (left := -position % _BLOCK_BYTES) < _FRAGMENT.size:
            position += left
        if position + _FRAGMENT.size > len(data):
            return
        checksum, length, kind = _FRAGMENT.unpack_from(data, position)
        position += _FRAGMENT.size + length
        fragment = data[position - length : position]
        if zlib.crc32(bytes([kind]) + fragment) != checksum:
            return
        pending += fragment
        if kind in (_WHOLE, _LAST):
            yield Record.FromString(pending)
            pending = b""

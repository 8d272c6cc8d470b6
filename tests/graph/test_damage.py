"""Stored arrays that have changed, and disks that are full."""

import errno
import json
from contextvars import copy_context

import numpy as np
import pytest

from quietgnn.cli import main
from quietgnn.errors import QuietGNNError
from quietgnn.storage.artifacts import verified_bytes
from tests.support.graphs import Awkward, Directed, load_graph


def flip_last_byte(path):
    data = path.read_bytes()
    path.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))


@pytest.mark.parametrize("name", ["features_1.npy", "indices_2.npy", "labels.npy", "test.npy"])
@pytest.mark.parametrize("released", [False, True])
def test_a_changed_array_is_named_at_each_start(tmp_path, name, released):
    folder = tmp_path / "graphs" / load_graph(Awkward(), tmp_path).key
    if released:  # It had the checksums of the parts alone, and no padding before its features.
        for path in folder.glob("features_?.npy"):
            np.save(path, np.load(path))
        manifest = json.loads((folder / "manifest.json").read_text())
        del manifest["files"]
        (folder / "manifest.json").write_text(json.dumps(manifest))
    load_graph(Awkward(), tmp_path)
    flip_last_byte(folder / name)
    with pytest.raises(QuietGNNError, match=f"{name} is damaged"):
        load_graph(Awkward(), tmp_path)


def test_prepare_checks_a_graph_of_any_size(tmp_path, capsys):
    job = ["prepare", "dataset.scale=0.01", f"work_dir={tmp_path}"]
    assert main(job) == 0
    flip_last_byte(next(tmp_path.glob("graphs/*/labels.npy")))
    (context := copy_context()).run(verified_bytes.set, 0)
    assert context.run(main, job) == 1 and "labels.npy is damaged" in capsys.readouterr().err


def test_a_full_disk_is_named_and_nothing_is_kept(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("numpy.save", full)
    with pytest.raises(QuietGNNError, match=f"{tmp_path}/graphs/directed-.* No space left"):
        load_graph(Directed(), tmp_path)
    assert not [path for path in tmp_path.glob("graphs/*") if path.is_dir()]

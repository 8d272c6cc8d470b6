"""Downloads, from a server on the loopback."""

import http.server
import io
import shutil
import tarfile
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from quietgnn.datasets import downloads
from quietgnn.datasets.base import load_graph
from quietgnn.datasets.igbh import IGBH
from quietgnn.datasets.ogb import Arxiv
from quietgnn.datasets.planetoid import Planetoid
from quietgnn.errors import QuietGNNError
from quietgnn.tracking.console import Console
from tests.support import layouts


@pytest.fixture
def server(tmp_path, monkeypatch):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(self.path)
            if (data := server.files.get(self.path[1:])) is None:
                return self.send_error(404)
            self.send_response(200)
            self.send_header("Content-Length", str(len(data) + server.withheld))
            self.end_headers()
            return self.wfile.write(data)

        def log_message(self, *_):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.asked, server.withheld = {}, [], 0
        server.place = {
            "mirror": f"http://127.0.0.1:{server.server_port}",
            "path": str(tmp_path / "data/set"),
        }
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def arxiv(tmp_path):
    layouts.ogb(tmp_path / "source/arxiv")
    shutil.make_archive(tmp_path / "arxiv", "zip", tmp_path / "source")
    return (tmp_path / "arxiv.zip").read_bytes()


def test_of_several_ranks_one_downloads(server, arxiv, tmp_path):
    server.files["arxiv.zip"] = arxiv
    with ThreadPoolExecutor(3) as pool:
        graphs = pool.map(
            load_graph, [Arxiv(name="a", **server.place)] * 3, [tmp_path / "work"] * 3
        )
    assert [graph.num_nodes["paper"] for graph in graphs] == [20] * 3 and len(server.asked) == 1


def test_published_files_pass_their_checksums(server, data_root, tmp_path):
    server.files |= {path.name: path.read_bytes() for path in (data_root / "cora").iterdir()}
    graph = load_graph(Planetoid(name="cora", **server.place), tmp_path / "work")
    assert graph.num_nodes["paper"] == 2708


def test_an_archive_put_there_by_hand_is_used(server, arxiv, tmp_path):
    dataset = Arxiv(name="a", **server.place)
    with pytest.raises(QuietGNNError) as caught:
        load_graph(dataset, tmp_path / "work")
    assert all(part in str(caught.value) for part in ("/arxiv.zip", *server.place.values()))
    (tmp_path / "data/set").mkdir()
    (tmp_path / "data/set/arxiv.zip").write_bytes(arxiv)
    assert load_graph(dataset, tmp_path / "work").num_nodes["paper"] == 20


def zipped(name, data):
    with zipfile.ZipFile(out := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("arxiv/fine", "fine")
        archive.writestr(name, data)
    return out.getvalue()


@pytest.mark.parametrize(
    "cause",
    ["cut short", "points outside", "expands to over", "dataset.download=true", "not a zip"],
)
def test_a_bad_download_is_refused_and_nothing_is_kept(server, arxiv, tmp_path, monkeypatch, cause):
    monkeypatch.setattr(downloads, "_ALWAYS_UNPACKED", 10**5)
    server.withheld = {"cut short": 10, "dataset.download=true": 6 * 10**9}.get(cause, 0)
    server.files["arxiv.zip"] = {
        "points outside": zipped("../../escaped", "x"),
        "expands to over": zipped("arxiv/zeros", bytes(10**7)),
        "not a zip": b"<html>Sign in</html>",
    }.get(cause, arxiv)
    with pytest.raises(QuietGNNError, match=cause):
        load_graph(Arxiv(name="a", **server.place), tmp_path / "work")
    assert not list(tmp_path.glob("data/*")) and not list(tmp_path.rglob("escaped"))


def test_a_wrong_checksum_and_a_large_set_are_refused(server, tmp_path):
    server.files["igb_heterogeneous_tiny.tar.gz"] = b"something else"
    for size, cause in (("tiny", "checksum"), ("medium", "dataset.download=true")):
        with pytest.raises(QuietGNNError, match=cause):
            load_graph(IGBH(name=f"igbh_{size}", **server.place), tmp_path / "work")
    assert len(server.asked) == 1


def test_a_link_in_an_archive_is_refused(tmp_path):
    link = tarfile.TarInfo("tiny/processed")
    link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path)
    with tarfile.open(tmp_path / "a.tar.gz", "w:gz") as archive:
        archive.addfile(link)
    with pytest.raises(QuietGNNError, match="is a link"):
        downloads.unpack(tmp_path / "a.tar.gz", tmp_path / "out", Console(enabled=False))

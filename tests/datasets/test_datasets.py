"""The downloader is tested against a server on loopback, and never against UCI."""

import socket
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from threading import Thread

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from cvms.datasets import UCI_TAGS, fetch_uci, load_fisher


class Handler(SimpleHTTPRequestHandler):
    def copyfile(self, source, outputfile):
        outputfile.write(self.server.spoil(source.read()))

    def log_message(self, *args):
        self.server.requests.append(self.path)


@pytest.fixture
def mirror(shared, monkeypatch, tmp_path):
    """Serve the raw files, and point both defaults away from the real world."""
    handler = partial(Handler, directory=shared / "data/uci-raw")
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        server.requests, server.spoil = [], bytes
        server.url = f"http://127.0.0.1:{server.server_port}/"
        monkeypatch.setenv("CVMS_UCI_URL", server.url)
        monkeypatch.setenv("CVMS_DATA", str(tmp_path))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("tag", UCI_TAGS)
def test_each_set_equals_its_cleaned_file(mirror, shared, tag):
    found = pd.concat(fetch_uci(tag), axis=1)
    expected = pd.read_csv(shared / f"data/uci/{tag}.csv")
    if tag == "bc":  # the cleaned file lists the same rows in another order
        found, expected = (
            frame.sort_values(list(frame), ignore_index=True)
            for frame in (found, expected)
        )
    assert_frame_equal(found, expected, check_exact=True)


def test_the_tags_are_the_papers(shared):
    tags = pd.read_csv(shared / "data/uci/paper_table2.csv").tag
    assert set(UCI_TAGS) == set(tags) - {"AVG"}


def test_a_set_is_downloaded_once(mirror, tmp_path):
    home = tmp_path / "new" / "folder"
    first, _ = fetch_uci("echo", data_home=home, base_url=mirror.url)
    second, _ = fetch_uci("echo", data_home=home, base_url=mirror.url)
    assert_frame_equal(first, second)
    assert mirror.requests == ["/echocardiogram/echocardiogram.data"]
    assert [path.name for path in home.iterdir()] == ["echo.csv"]


@pytest.mark.parametrize("kept", [0, 500, -4])
def test_a_changed_copy_is_neither_used_nor_overwritten(mirror, tmp_path, kept):
    fetch_uci("voting")
    whole = (tmp_path / "voting.csv").read_bytes()
    (tmp_path / "voting.csv").write_bytes(whole[:kept])
    with pytest.raises(OSError, match=r"voting\.csv is not UCI's.*Delete it"):
        fetch_uci("voting")
    assert (tmp_path / "voting.csv").read_bytes() == whole[:kept]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda raw: raw[:-9], "middle of a line"),
        (lambda raw: raw.split(b"\n", 1)[1], r"found \(207, 0, 2\)"),
        (lambda raw: b"<html>Moved</html>\n", r"found \(0, 0, 0\)"),
    ],
)
def test_a_bad_download_is_refused_and_not_kept(mirror, tmp_path, spoil, message):
    mirror.spoil = spoil
    with pytest.raises(OSError, match=message):
        fetch_uci("sonar")
    assert list(tmp_path.iterdir()) == []


def test_a_file_that_is_not_there(mirror):
    with pytest.raises(OSError, match=r"'ion' from .*/moved \(HTTP Error 404"):
        fetch_uci("ion", base_url=mirror.url + "moved")


def test_offline(mirror):
    with socket.socket() as silent:  # ours, and not listening
        silent.bind(("127.0.0.1", 0))
        with pytest.raises(OSError, match=r"Check the connection.*ion\.csv"):
            fetch_uci("ion", base_url=f"http://127.0.0.1:{silent.getsockname()[1]}")


def test_unknown_tag(mirror):
    with pytest.raises(ValueError, match="tag='iris' is unknown; use one of bc, bcw"):
        fetch_uci("iris")
    assert mirror.requests == []


def test_fisher_equals_the_table_in_r(shared):
    expected = pd.read_csv(
        shared / "data/proximity/caithness_eye_hair.csv", index_col=0
    )
    assert_frame_equal(load_fisher(), expected, check_names=False)

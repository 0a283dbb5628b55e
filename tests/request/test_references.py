import asyncio
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

from tests.support import data_url
from vllm_omni_chatterbox.errors import InvalidRequest
from vllm_omni_chatterbox.request.references import References


class Clips(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        self.send_response({"/moved": 302, "/missing": 404}.get(self.path, 200))
        self.send_header("Location", "/clip")
        self.end_headers()
        self.wfile.write(bytes(26 * 2**20) if self.path == "/huge" else b"clip")

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Clips) as server:
        server.asked, server.url, server.handle_error = [], f"http://127.0.0.1:{server.server_port}", lambda *_: None
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def fetch(url, hosts=None, folder=""):
    return asyncio.run(References(hosts or (), folder).fetch(url))


def test_what_is_allowed_is_fetched(server, tmp_path):
    (clip := tmp_path / "my clip #1.wav").write_bytes(b"clip")
    urls = [f"{server.url}/clip", str(clip), clip.as_uri(), data_url(b"clip"), "DATA:audio/wav;base64,Y2xp\ncA=="]
    assert [fetch(url, ["127.0.0.1"], tmp_path) for url in urls] == [b"clip"] * 5


@pytest.mark.parametrize(("path", "cause"), [("/moved", "302"), ("/missing", "404"), ("/huge", "25")])
def test_a_redirect_an_error_and_a_huge_clip_are_refused(server, path, cause):
    with pytest.raises(InvalidRequest, match=f"ref_audio.*{cause}"):
        fetch(server.url + path, ["127.0.0.1"])
    assert server.asked == [path]


@pytest.mark.parametrize("hosts", [None, [], ["localhost"]])
def test_a_host_that_is_not_listed_is_never_asked(server, hosts):
    with pytest.raises(InvalidRequest, match="--allowed-media-domains"):
        fetch(f"{server.url}/clip", hosts)
    assert server.asked == []


def test_no_file_is_read_unless_a_folder_is_allowed(tmp_path):
    (clip := tmp_path / "clip.wav").write_bytes(b"clip")
    with pytest.raises(InvalidRequest, match="--allowed-local-media-path"):
        fetch(clip.as_uri())


def test_a_file_must_lie_in_the_allowed_folder(tmp_path):
    (allowed := tmp_path / "allowed").mkdir()
    (outside := tmp_path / "outside.wav").write_bytes(b"clip")
    (allowed / "link.wav").symlink_to(outside)
    for path in (outside, allowed / "../outside.wav", allowed / "link.wav", allowed / "missing.wav", allowed):
        with pytest.raises(InvalidRequest, match="--allowed-local-media-path"):
            fetch(str(path), folder=allowed)

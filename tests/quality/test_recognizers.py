import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

from benchmarks.harness import free_port
from tests.support import RATE, tone
from vllm_omni_chatterbox.audio.decode import Clip
from vllm_omni_chatterbox.errors import SynthesisError
from vllm_omni_chatterbox.quality.recognizers import open_recognizer


class Transcriber(BaseHTTPRequestHandler):
    """Says which model it was asked for, and how many seconds it was given."""

    def do_GET(self):
        self.answer({"data": [{"id": "listed"}]})

    def do_POST(self):
        assert self.path == "/v1/audio/transcriptions"
        body = self.rfile.read(int(self.headers["Content-Length"]))
        model = re.search(rb'name="model"\r\n\r\n(\w+)', body)[1].decode()
        self.answer({"text": f"{model} {len(body) / 32000:.1f}"})

    def answer(self, value):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())


@pytest.mark.parametrize(("ending", "model"), [("", "listed"), ("/v1/audio/transcriptions#named", "named")])
def test_a_server_is_given_long_audio_in_parts(ending, model):
    with ThreadingHTTPServer(("127.0.0.1", 0), Transcriber) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        recognizer = open_recognizer(f"http://127.0.0.1:{server.server_port}{ending}")
        words = recognizer.transcribe(Clip(tone(70), RATE), "en").split()
        server.shutdown()
    seconds = list(map(float, words[1::2]))
    assert set(words[::2]) == {model}
    assert max(seconds) < 30
    assert sum(seconds) == pytest.approx(70, abs=0.2)


def test_a_server_that_is_not_there_is_named():
    with pytest.raises(SynthesisError, match="is it running"):
        open_recognizer(f"http://127.0.0.1:{free_port()}")

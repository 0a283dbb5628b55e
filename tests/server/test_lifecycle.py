"""These tests bring a server down: one with other flags, and at the very end the shared one."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import httpx
import pytest

from benchmarks.harness import serving
from tests import support
from tests.support import KEY, SENTENCES, SPEECH, assert_same_audio, chunk_files, eventually, is_gone, metric, speak

ENDLESS = {"input": "[pause:60s]" * 30 + " ".join(SENTENCES * 20), "response_format": "pcm"}


def test_operator_flags_then_a_drain_and_a_second_signal(seeded, clips, tmp_path):
    (lexicon := tmp_path / "words.csv").write_text("SQL,sequel\n")
    flags = ["--api-key", KEY, "--open-listings", "--cors-origin", "http://app.test", "--drain-seconds", "300"]
    flags += [
        "--allowed-local-media-path",
        clips[0].parent,
        "--allowed-media-domains",
        "127.0.0.1",
        "--lexicon",
        lexicon,
    ]
    with serving(["--model", seeded("turbo"), *flags]) as server, ThreadPoolExecutor() as pool:
        http, stranger, processes = support.client(server), support.client(server, None), server.processes()
        check_open_listings_and_cors(stranger)
        check_allowed_references(http, clips)
        check_turbos_idle_controls(http)
        assert http.post(f"{SPEECH}/preview", json={"input": "Use SQL."}).json()["text"] == "Use sequel."

        with http.stream("POST", SPEECH, json=ENDLESS):
            pending = pool.submit(speak, http, SENTENCES[0], stream=False, max_new_tokens=300)
            too_long = pool.submit(http.post, SPEECH, json=ENDLESS | {"stream": False})
            eventually(lambda: metric(http, "chatterbox_queue_depth") == 3)
            server.process.send_signal(signal.SIGTERM)
            eventually(lambda: http.get("/health").status_code == 503)
            assert http.post(SPEECH, json={"input": "Hello."}).status_code == 503
            assert len(pending.result()) == 960 * 303
            assert server.process.poll() is None
            server.process.send_signal(signal.SIGTERM)
            assert (too_long.result().status_code, too_long.result().json()["error"]["code"]) == (503, "shutting_down")
            assert server.process.wait(60) == 0
    eventually(lambda: all(map(is_gone, processes)))


def check_open_listings_and_cors(stranger):
    assert stranger.get("/v1/audio/voices").json()["voices"][0]["id"] == "default"
    assert stranger.post("/v1/audio/voices").status_code == 401
    for origin, allowed in (("http://app.test", "http://app.test"), ("http://other.test", None)):
        asked = stranger.options(SPEECH, headers={"Origin": origin, "Access-Control-Request-Method": "POST"})
        assert asked.headers.get("access-control-allow-origin") == allowed


def check_allowed_references(http, clips):
    def say(reference):
        return speak(http, "Hello.", ref_audio=reference, max_new_tokens=5)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=clips[0].parent)) as files:
        Thread(target=files.serve_forever, daemon=True).start()
        fetched = say(f"http://127.0.0.1:{files.server_port}/{clips[0].name}")
        files.shutdown()
    assert_same_audio(say(clips[0].as_uri()), fetched)
    assert not (say(str(clips[1])) == fetched).all()
    assert http.post(SPEECH, json={"input": "a", "ref_audio": f"{clips[0].parent}/../x.wav"}).status_code == 400


def check_turbos_idle_controls(http):
    body = {"input": "Ha [laugh].", "exaggeration": 0.7, "cfg_weight": 0.5, "max_new_tokens": 3, "stream": False}
    told = json.loads(http.post(SPEECH, json=body).raise_for_status().headers["x-warnings"])
    assert told[:2] == [f"{name} has no effect on the turbo model" for name in ("cfg_weight", "exaggeration")]
    model = http.get("/v1/audio/models").json()["models"][0]
    assert "[laugh]" in model["tags"]
    assert "exaggeration" not in model["controls"]


@pytest.mark.last
def test_a_stage_that_hangs_is_killed_which_breaks_the_stream_and_ends_the_server(demo_server, http):
    before, processes = chunk_files(), demo_server.processes()
    with http.stream("POST", SPEECH, json={"input": " ".join(SENTENCES * 5), "stream_format": "sse"}) as response:
        lines = response.iter_lines()
        next(lines)
        next(process for process in processes if "stage1" in " ".join(process.cmdline())).suspend()
        seen = []
        with pytest.raises(httpx.RemoteProtocolError):
            seen.extend(filter(None, lines))
    assert "hangs" in seen[-1]
    with suppress(httpx.TransportError):  # it may have gone already
        assert "hangs" in http.get("/health").json()["reason"]
    assert demo_server.process.wait(60) == 1
    eventually(lambda: all(map(is_gone, processes)))
    assert chunk_files() <= before

"""What the flags of `serve` open up, and that it is all closed without them."""

import json
import os
import re
import shutil
import subprocess
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import pytest

from benchmarks.harness import free_port
from tests import support
from tests.server.stand_in import standing_in
from tests.support import KEY, SPEECH, assert_same_audio, speak
from vllm_omni_chatterbox.cli import serve
from vllm_omni_chatterbox.cli.parser import build_parser
from vllm_omni_chatterbox.server.config import ServerConfig


@pytest.fixture
def start(monkeypatch):
    """Runs `serve` up to the start of the engine, and gives what it would pass to vLLM-Omni."""

    def run(*flags):
        args, args.host_arguments = build_parser().parse_known_args(
            ["serve", "--model", "demo", "--port", str(free_port()), *map(str, flags)]
        )
        serve.run(args)
        return given

    given = []
    monkeypatch.setattr(os, "environ", dict(os.environ))
    monkeypatch.setattr(serve.launch, "prepare_environment", lambda **_: None)
    monkeypatch.setattr(serve, "_serve", lambda args, folder, arguments: given.extend(arguments))
    return run


@pytest.mark.parametrize("flags", [[], ["--open-listings"]])
def test_cors_media_and_listings_are_closed_by_default(start, flags):
    given = start(*flags)
    assert given[given.index("--allowed-origins") + 1] == "[]"  # vLLM's own default is every origin
    assert [word for word in given if "media" in word] == []
    assert ServerConfig.from_environment().open_listings == bool(flags)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--unload-after 0", "more than 0"),
        ("--unload-after nan", "more than 0"),
        ("--unload-after 60 --stage-id=0", "both stages on this machine"),
        ("--drain-seconds -1", "0 or more"),
        ("--wyoming-port 10200 --uds socket", "--uds"),
        ("--wyoming-port 10200 --port 10200", "must differ"),
        ("--wyoming-port 10200 --api-key k --host 0.0.0.0", "--wyoming-without-key"),
    ],
)
def test_flags_that_cannot_work_are_refused_before_the_model_loads(start, monkeypatch, flags, cause):
    monkeypatch.setattr(serve, "_check_port", lambda *_: None)
    monkeypatch.setattr(serve, "open_model", None)
    with pytest.raises(ValueError, match=cause):
        start(*flags.split())


def test_the_systemd_unit_is_valid_and_its_flags_are_ours():
    unit = Path(__file__).parents[2] / "chatterbox-omni.service"
    args = build_parser().parse_args(["serve", *re.search(r'"FLAGS=(.*)"', unit.read_text())[1].split()])
    assert args.drain_seconds < int(re.search(r"TimeoutStopSec=(\d+)", unit.read_text())[1])
    if not shutil.which("systemd-analyze"):
        pytest.skip("systemd is not installed")
    verdict = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert (verdict.returncode, unit.name in verdict.stderr) == (0, False)  # an unknown key is only a warning


def test_open_listings_need_no_key_but_changes_do():
    with standing_in(api_keys=(KEY,), open_listings=True) as rig, support.client(rig, None) as stranger:
        assert stranger.get("/v1/audio/voices").json()["voices"][0]["id"] == "default"
        assert stranger.post("/v1/audio/voices").status_code == 401


def test_references_come_from_the_allowed_folder_and_host(demo_server, http, clips):
    def say(reference):
        return speak(http, "Hello.", ref_audio=reference, max_new_tokens=5)

    (clip := demo_server.media / "hum.wav").write_bytes(clips[0].read_bytes())
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=clip.parent)) as files:
        Thread(target=files.serve_forever, daemon=True).start()
        fetched = say(f"http://localhost:{files.server_port}/{clip.name}")
        files.shutdown()
    for reference in (clip.as_uri(), str(clip)):
        assert_same_audio(say(reference), fetched)
    assert not (say(None) == fetched).all()
    outside = f"{clip.parent}/../{clips[0].parent.name}/{clips[0].name}"
    assert http.post(SPEECH, json={"input": "a", "ref_audio": outside}).status_code == 400


def test_the_servers_lexicon_is_read(http):
    assert http.post(f"{SPEECH}/preview", json={"input": "Your ETA."}).json()["text"] == "Your arrival."


def test_turbo_says_which_controls_are_idle(seeded):
    body = {"input": "Ha [laugh].", "exaggeration": 0.7, "cfg_weight": 0.5, "stream": False}
    with standing_in(model=seeded("turbo")) as rig:
        told = json.loads(rig.http.post(SPEECH, json=body).raise_for_status().headers["x-warnings"])
        model = rig.http.get("/v1/audio/models").json()["models"][0]
    assert told == [f"{name} has no effect on the turbo model" for name in ("cfg_weight", "exaggeration")]
    assert "[laugh]" in model["tags"]
    assert "exaggeration" not in model["controls"]
